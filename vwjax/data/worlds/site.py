"""A world's objects and the free ground between them, while it is laid out or a request is
written."""

import copy
import functools
import math
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from vwjax.data import maps
from vwjax.data.library import Asset
from vwjax.sim.world import Exempt
from vwjax.utils.files import JsonObject

Point = tuple[float, float]
Rectangle = tuple[Point, Point]  # lowest and highest corner

_CLEARANCE = 0.15
_GROUND_LEVEL = 0.25
_TRIES = 60


@dataclass(frozen=True, eq=False)
class Thing:
    name: str
    asset: Asset | None
    x: float
    y: float
    size: tuple[float, ...]
    yaw: float = 0
    z: float = 0
    index: int = -1  # in its seed world's map order
    instance_id: int = 0  # only in a generated case
    is_visible: bool = True  # in its seed world's views

    @classmethod
    def of(cls, name: str, asset: Asset, x: float = 0, y: float = 0, yaw: float = 0) -> "Thing":
        return cls(name, asset, x, y, asset.size, yaw)

    @property
    def exempt(self) -> int:
        return self.asset.exempt if self.asset else 0

    @property
    def radius(self) -> float:
        return math.hypot(*self.size[:2]) / 2

    @property
    def place(self) -> list[float]:
        return [float(self.x), float(self.y), float(self.z)]

    @functools.cached_property
    def reach(self) -> Point:
        """The half-extent of its footprint along x and along y."""
        cos, sin = (abs(part(math.radians(self.yaw))) / 2 for part in (math.cos, math.sin))
        return cos * self.size[0] + sin * self.size[1], sin * self.size[0] + cos * self.size[1]

    def at(self, x: float, y: float) -> "Thing":
        return replace(self, x=round(x, 4) + 0, y=round(y, 4) + 0)

    def distance(self, other: "Thing") -> float:
        return math.hypot(self.x - other.x, self.y - other.y)

    def gap(self, other: "Thing") -> float:
        return self.distance(other) - self.radius - other.radius

    def element(self) -> maps.Element:
        assert self.asset is not None
        pose = {"pos": self.place, "Extend": list(self.size), "rotate": [0, 0, self.yaw % 360]}
        return {"name": self.name, "typeId": self.asset.id, **pose}


def snapped(value: float, step: float = 0.5) -> float:
    return round(value / step) * step


class Site:
    def __init__(self, bounds: Rectangle, things: Iterable[Thing] = ()) -> None:
        self.bounds = bounds
        self.things: list[Thing] = []
        self._owners: list[Thing | None] = []
        self._taken = np.empty((0, 4))  # left, back, right and front of each piece of ground
        for thing in things:
            self.put(thing)

    def copy(self) -> "Site":
        twin = copy.copy(self)
        twin.things, twin._owners = list(self.things), list(self._owners)
        return twin

    def put(self, thing: Thing) -> Thing:
        self.things.append(thing)
        if not self._is_floor(thing) and not thing.exempt & Exempt.SUPPORT:
            self.reserve(thing, thing)
        return thing

    def reserve(self, shape: Thing, owner: Thing | None = None) -> None:
        """Marks an object's ground as taken. A long object that lies at an angle is marked in short
        pieces."""
        length, width = shape.size[:2]
        count = min(int(length / max(width, 1)), 64) if shape.yaw % 90 else 1
        if count > 1:
            shape = replace(shape, size=(length / count, *shape.size[1:]))
        along = (np.arange(max(count, 1)) + 0.5) * shape.size[0] - length / 2
        turn = math.radians(shape.yaw)
        centres = np.outer(along, (math.cos(turn), math.sin(turn))) + np.array([shape.x, shape.y])
        pieces = np.hstack([centres - shape.reach, centres + shape.reach])
        self._taken = np.vstack([self._taken, pieces])
        self._owners += [owner] * len(pieces)

    def remove(self, thing: Thing) -> None:
        self.things.remove(thing)
        self._taken = self._taken[np.array([owner is not thing for owner in self._owners], bool)]
        self._owners = [owner for owner in self._owners if owner is not thing]

    def without(self, thing: Thing) -> "Site":
        (rest := self.copy()).remove(thing)
        return rest

    def named(self, name: str) -> list[Thing]:
        return [thing for thing in self.things if thing.name == name]

    def touching(self, thing: Thing, clearance: float = _CLEARANCE) -> list[Thing | None]:
        (reach_x, reach_y), (left, back, right, front) = thing.reach, self._taken.T
        reach_x, reach_y = reach_x + clearance, reach_y + clearance
        across = (left < thing.x + reach_x) & (right > thing.x - reach_x)
        hits = across & (back < thing.y + reach_y) & (front > thing.y - reach_y)
        return [self._owners[row] for row in np.flatnonzero(hits)]

    def holds(self, thing: Thing) -> bool:
        """Whether all of an object is within the bounds."""
        (left, back), (right, front) = self.bounds
        reach_x, reach_y = thing.reach
        inside = left + reach_x <= thing.x <= right - reach_x
        return inside and back + reach_y <= thing.y <= front - reach_y

    def fits(self, thing: Thing, instead_of: Thing | None = None) -> bool:
        return self.holds(thing) and all(
            each and each is instead_of for each in self.touching(thing)
        )

    def is_loose(self, thing: Thing) -> bool:
        """Whether an object is visible and stands on the ground by itself, so that a request may be
        about it."""
        grounded = abs(thing.z) <= _GROUND_LEVEL and not thing.exempt and thing.is_visible
        others = (each for each in self.touching(thing, 0) if each and each is not thing)
        return grounded and all(each.z <= _GROUND_LEVEL for each in others)

    def spot(
        self, thing: Thing, draw: random.Random, within: Rectangle | None = None, step: float = 1
    ) -> Thing | None:
        """Returns the object moved to a free point of a grid, or None if none is found."""
        (left, back), (right, front) = within or self.bounds
        (low, high), reach = self.bounds, np.array(thing.reach)
        (x0, y0), (x1, y1) = (low + reach).tolist(), (high - reach).tolist()
        # Most spots are taken, so each is tried as two numbers before an object is made for it.
        starts, ends = self._taken[:, :2] - reach, self._taken[:, 2:] + reach
        for _ in range(_TRIES):
            x, y = (
                snapped(draw.uniform(left, right), step),
                snapped(draw.uniform(back, front), step),
            )
            is_within = left < x < right and back < y < front
            is_within &= (
                x0 - _CLEARANCE < x < x1 + _CLEARANCE and y0 - _CLEARANCE < y < y1 + _CLEARANCE
            )
            is_clear = is_within and not ((starts < (x, y)) & ((x, y) < ends)).all(-1).any()
            if is_clear and self.fits(placed := thing.at(x, y)):
                return placed
        return None

    def planted(self, thing: Thing, draw: random.Random) -> Thing | None:
        """Returns the object at a free spot, with the yaw and decimals of objects that are already
        there, so that no number in the map reveals it as added."""
        models = [each for each in self.things if not each.exempt] or [thing]
        (left, back), (right, front) = self.bounds
        for _ in range(_TRIES):
            x = math.floor(draw.uniform(left, right)) + draw.choice(models).x % 1
            y = math.floor(draw.uniform(back, front)) + draw.choice(models).y % 1
            if self.fits(placed := replace(thing.at(x, y), yaw=draw.choice(models).yaw)):
                return placed
        return None

    def _is_floor(self, thing: Thing) -> bool:
        (left, back), (right, front) = self.bounds
        vast = thing.size[0] * thing.size[1] > (right - left) * (front - back) / 2
        return thing.name == "plaza" or (vast and thing.size[2] + thing.z <= _GROUND_LEVEL)


def around(thing: Thing, gap: float) -> Rectangle:
    reach = thing.radius + gap
    return (thing.x - reach, thing.y - reach), (thing.x + reach, thing.y + reach)


def map_of(side: float, ground: str, groups: Sequence[tuple[str, Thing]] = ()) -> JsonObject:
    """Writes a map in which each thing is listed under its zone and its category."""
    size = {"x": side, "y": side, "z": 100}
    source: JsonObject = {maps.MAP_INFO: {"size": size, "ground": ground, "unit": "meter"}}
    for zone, thing in groups:
        category = thing.asset.category if thing.asset else ""
        source.setdefault(zone, {}).setdefault(category, []).append(thing.element())
    return source
