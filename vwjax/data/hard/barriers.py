"""Lays out objects so that they bar a way, and finds the fewest to move.

Two objects are linked if the way is too wide to pass between them. The way is shut just when a
chain of links joins the edges of the plot on its two sides, so opening it is cutting a graph. The
way runs along x here.
"""

import itertools
from collections.abc import Iterable

import numpy as np

from vwjax.data.hard.forms import Forms
from vwjax.data.worlds.site import Thing

NARROWER = 0.35  # metres by which a gap that shuts the way is too narrow, at least
_APART = 0.05


class Barriers:
    """Objects on a square plot, and the links between them. Sets of objects are bit masks."""

    def __init__(
        self, forms: Forms, side: float, ends: np.ndarray, width: float, height: float, spare: float
    ) -> None:
        """Starts with no object. A gap is open if it is wider than the way by `spare`."""
        self.things: list[Thing] = []
        self.side, self.width, self.spare = side, width, spare
        self._forms, self._ends, self._height = forms, ends, height
        self._links: list[int] = []
        self._back = self._front = 0  # the objects that are linked to each of those edges

    def gap(self, first: Thing, second: Thing) -> float:
        return self._forms.gap(first, second, self._height)

    def edge_gaps(self, thing: Thing) -> tuple[float, float]:
        """Returns the gaps to the edges on each side of the way. The edge behind one of its ends
        counts for the side that the object is on."""
        points = self._forms.outline(thing, self._height)
        (left, back), (right, front) = points.min(0), self.side - points.max(0)
        gaps = [back, front]
        for gap, (_, y) in zip((left, right), self._ends, strict=True):
            gaps[int(thing.y > y)] = min(gaps[int(thing.y > y)], gap)
        return gaps[0], gaps[1]

    def put(self, thing: Thing, without: int = 0, is_exact: bool = True) -> bool:
        """Adds an object, unless it would collide, crowd an end or be off the plot. With
        `is_exact` it must leave no gap near the way's width, and otherwise such a gap is a link."""
        points = self._forms.outline(thing, self._height)
        room = np.linalg.norm(points[:, None] - self._ends, axis=-1).min()
        is_on_plot = (points.min() >= 0) & (points.max() <= self.side)
        covers_end = np.isfinite(self._forms.spans_at(thing, self._ends)[0]).any()
        if not is_on_plot or room < self.width / 2 + self.spare or covers_end:
            return False
        limit, links = self.width + self.spare, 0
        gaps = list(self.edge_gaps(thing))
        for number, other in enumerate(self.things):
            if not without >> number & 1 and thing.gap(other) < limit:
                if thing.gap(other) < _APART and self._forms.gap(thing, other) < _APART:
                    return False
                gaps.append(self.gap(thing, other))
                links |= (gaps[-1] < limit) << number
        if is_exact and any(self.width - NARROWER < gap < limit for gap in gaps):
            return False
        own = 1 << len(self.things)
        self._links = [each | own * (links >> n & 1) for n, each in enumerate(self._links)] + [
            links
        ]
        self._back |= own * bool(gaps[0] < limit)
        self._front |= own * bool(gaps[1] < limit)
        self.things.append(thing)
        return True

    def pop(self) -> None:
        """Takes back the last object."""
        self.things.pop()
        kept = (1 << len(self.things)) - 1
        self._links = [each & kept for each in self._links[:-1]]
        self._back, self._front = self._back & kept, self._front & kept

    def is_open(self, without: int = 0) -> bool:
        """Whether the way is open once these objects are gone."""
        reached, new = without, self._back & ~without
        while new:
            if new & self._front:
                return False
            reached |= (lowest := new & -new)
            new = (new | self._links[lowest.bit_length() - 1]) & ~reached
        return True

    def cuts(self, count: int) -> list[tuple[int, ...]]:
        """Returns every set of so many objects whose removal opens the way."""
        sets = itertools.combinations(range(len(self.things)), count)
        return [each for each in sets if self.is_open(mask_of(each))]


def mask_of(numbers: Iterable[int]) -> int:
    return sum(1 << number for number in numbers)
