"""The `strict` rules for two objects that have shapes, with one pair and one shift at a time."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from vwjax.sim.shapes import COLUMNS, PROBES, TOP
from vwjax.verifier.reference.records import Item
from vwjax.verifier.rules import StrictRules
from vwjax.verifier.strict import shape_constants as fixed

_CELLS = np.array([COLUMNS, COLUMNS, TOP])


class Solid:
    """An object's shape, at its place in the world."""

    def __init__(self, item: Item) -> None:
        assert item.shape is not None
        self.shape, self.position = item.shape, np.array(item.position)
        self.size = np.maximum(np.abs(item.size), fixed.THINNEST)
        self.axes = _rotation(2, item) @ _rotation(1, item) @ _rotation(0, item)
        self.is_tilted = self.axes[2, 2] < fixed.UPRIGHT
        self.cell = self.size / _CELLS
        self.low, self.high = item.shape.probes[:, 2:].T * self.cell[2]  # [P] metres

    def probes_at(self, heights: np.ndarray) -> np.ndarray:
        """Returns the point [P, 3] of each probe that is so many metres above the object's base."""
        places = (self.shape.probes[:, :2] + 0.5 - COLUMNS / 2) * self.cell[:2]
        return self.position + np.column_stack([places, heights]) @ self.axes.T

    def steps_at(self, points: np.ndarray) -> np.ndarray:
        """Returns the heights [P, 1] of points above its base, in the steps of its spans."""
        return (points - self.position) @ self.axes[:, 2:] / self.cell[2]

    def spans_at(self, points: np.ndarray, prober: "Solid") -> tuple[np.ndarray, np.ndarray]:
        """Returns the bottoms and tops [P, SPANS] of the columns that another's probes are in."""
        width = np.abs(self.axes.T @ prober.axes)[:2, :2] @ prober.cell[:2]
        across = ((points - self.position) @ self.axes)[:, :2] / (self.size[:2] + width)
        place = (across + 0.5) * COLUMNS + fixed.NUDGE
        is_within = ((place >= 0) & (place <= COLUMNS)).all(-1)
        spans = self.shape.columns[*place.clip(0, COLUMNS - 1).astype(int).T].astype(float)
        return np.where(is_within[:, None], spans[..., 0], np.inf), spans[..., 1]

    @property
    def lowest(self) -> float:
        return min(self.probes_at(ends)[:, 2].min() for ends in (self.low, self.high))


def _rotation(axis: int, item: Item) -> np.ndarray:
    angle, first, second = math.radians(item.rotation[axis]), (axis + 1) % 3, (axis + 2) % 3
    matrix = np.eye(3)
    matrix[first, first] = matrix[second, second] = math.cos(angle)
    matrix[second, first], matrix[first, second] = math.sin(angle), -math.sin(angle)
    return matrix


def _fractions(own: Solid, other: Solid) -> Iterator[np.ndarray]:
    """Yields how far along each probe [P] it is sampled, for each sample."""
    for sample in range(fixed.TILTED_SAMPLES if own.is_tilted or other.is_tilted else 1):
        yield ((sample - 1 + fixed.PHASES) / (fixed.TILTED_SAMPLES - 2)).clip(0, 1)


def _look_up(
    own: Solid, other: Solid, shift: np.ndarray, depth: float
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields, for each sample of the shifted probes, which [P] meet the other shape, and which lie
    wholly in it."""
    up = own.axes[:, 2]
    reach = fixed.SAMPLE_RUN / max(math.hypot(*(up @ other.axes)[:2]), 1e-6)
    half, rise = (own.high - own.low) / 2, shift @ up
    for fraction in _fractions(own, other):
        middle = own.low + fraction * (own.high - own.low)
        above_base = (own.probes_at(middle) - other.position) @ other.axes[:, 2]
        is_aloft = np.minimum(middle, above_base) > depth + fixed.NUDGE
        held_back = is_aloft * (np.clip(rise, -half, half) - rise)
        ends = np.maximum(own.low, middle - reach), np.minimum(own.high, middle + reach)
        z = [other.steps_at(own.probes_at(end + held_back) + shift) for end in ends]
        low, high = np.minimum(*z) + fixed.NUDGE, np.maximum(*z) + fixed.NUDGE
        bottoms, tops = other.spans_at(own.probes_at(middle + held_back) + shift, own)
        meets = np.maximum(low, bottoms) <= np.minimum(high, tops)
        yield meets.any(-1), (meets & (low >= bottoms - 1) & (high <= tops - 0.5)).any(-1)


def collide(first: Item, second: Item, rules: StrictRules) -> bool:
    small, large = sorted(map(Solid, (first, second)), key=_rank)
    depth, still = rules.collision_depth, np.zeros(3)
    covered = [covered for _, covered in _look_up(small, large, still, depth)]
    if np.mean(covered) >= fixed.HIDDEN_SHARE:
        return True
    extent = np.maximum(large.size, np.abs(large.axes.T @ small.axes) @ small.size)
    lengths = np.maximum(np.minimum(depth, extent / 2), extent * fixed.RESOLUTION)
    for way in fixed.WAYS:
        shift = large.axes @ (way * lengths)
        both = _look_up(small, large, shift, depth), _look_up(large, small, -shift, depth)
        if not any(meets.any() for meets, _ in itertools.chain(*both)):
            return False
    return True


def _rank(solid: Solid) -> tuple[float, float]:
    return solid.size.sum(), solid.position @ fixed.TIE_BREAK


def _swept(own: Solid, other: Solid, length: float) -> Iterator[np.ndarray]:
    """Yields the points [K, 3] of one shape that meet the other on moving up by `length`. They are
    its tops, or its feet if `length` is negative."""
    for sample, fraction in enumerate(_fractions(own, other)):
        fraction = fraction if length < 0 else 1 - fraction
        points = own.probes_at(own.low + fraction * (own.high - own.low))
        first, last = np.zeros(PROBES), np.ones(PROBES)
        if other.is_tilted:
            first = last = np.minimum(2 * ((fixed.PHASES + sample * fixed.STAGGER) % 1), 1)
        start, end = (points + np.outer(share * length, (0, 0, 1)) for share in (first, last))
        z = [other.steps_at(each) + fixed.NUDGE for each in (start, end)]
        bottoms, tops = other.spans_at(start, own)
        meets = np.maximum(np.minimum(*z), bottoms) <= np.minimum(np.maximum(*z), tops)
        yield points[meets.any(-1)]


def is_balanced(item: Item, bearers: list[Item], gap: float) -> bool:
    """Whether the object's centre is over its contacts with what lies within `gap` beneath it."""
    own, contacts = Solid(item), [np.zeros((0, 3))]
    for other in map(Solid, bearers):
        contacts += [*_swept(own, other, -gap), *_swept(other, own, gap)]
    centre = own.position + own.axes @ (own.shape.centre * own.size)
    offsets = (np.concatenate(contacts) - centre)[:, :2]
    margin = fixed.BALANCE_MARGIN * own.size[:2].max()
    return bool(((offsets @ fixed.COMPASS.T).max(0, initial=-np.inf) >= -margin).all())
