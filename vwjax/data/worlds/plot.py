"""A square of ground that a theme's objects are being put on."""

import math
import random
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vwjax.data.library import Asset
from vwjax.data.themes import SQUARE, Theme
from vwjax.data.worlds.settling import settled
from vwjax.data.worlds.site import Point, Site, Thing, snapped
from vwjax.data.worlds.wardrobe import Wardrobe

_LANE = 0.18  # of a path's width, from its middle to that of a lane


def facing(way: Sequence[float] | np.ndarray, step: int = 15) -> int:
    """Returns the yaw that turns an object's front, which is +y, toward a direction."""
    return int(snapped(math.degrees(math.atan2(-way[0], way[1])), step)) % 360


def lengthwise(asset: Asset) -> int:
    """Returns the yaw that lays an asset's longer side along x."""
    return 90 * (asset.size[1] > asset.size[0])


class Plot:
    """A plot that is being filled. It takes objects until it has `limit`, and lists each under its
    zone."""

    def __init__(
        self, theme: Theme, wardrobe: Wardrobe, side: float, objects: int, draw: random.Random
    ) -> None:
        self.theme, self.wardrobe, self.side, self.draw = theme, wardrobe, side, draw
        self.objects = self.limit = objects
        self.groups: list[tuple[str, Thing]] = []
        self.site = Site(((0, 0), (side, side)))
        self.paths: list[tuple[Point, Point]] = []
        self.path_width = 3.5 if theme.path == "road" else 2.0
        if theme.tiled:
            self.path_width = wardrobe.first(theme.path).size[theme.path_along == "x"]

    @property
    def is_full(self) -> bool:
        return len(self.groups) >= self.limit

    def put(self, zone: str, thing: Thing) -> None:
        if not self.is_full:
            self.groups.append((zone, self.site.put(thing)))

    def stand(
        self,
        zone: str,
        stack: str,
        place: Sequence[float],
        yaw: float,
        asset: Asset | None = None,
        grid: float = 0.5,
    ) -> Thing | None:
        """Puts an object, and any that stand on it, where there is room."""
        name, *above = stack.split(" + ")
        if self.is_full or (name in self.theme.one_of_a_kind and self.site.named(name)):
            return None
        x, y = (round(snapped(each, grid), 2) for each in place)
        if not self.site.fits(thing := Thing.of(name, asset or self.wardrobe.any(name), x, y, yaw)):
            return None
        self.put(zone, thing)
        for name in above:
            asset = self.wardrobe.any(name)
            shrink = min(1, *(a / b for a, b in zip(thing.size[:2], asset.size[:2], strict=True)))
            size = tuple(round(length * shrink, 2) for length in asset.size)
            self._rest(zone, replace(thing, name=name, asset=asset, size=size, z=thing.size[2]))
        return thing

    def _rest(self, zone: str, thing: Thing) -> None:
        if rested := settled(thing, self.site.things, self.wardrobe.library):
            self.put(zone, rested)

    def cover(self, name: str, centre: Point, lengths: Point, yaw: float = 0) -> None:
        """Lays a flat asset, stretched. Without one, the ground is only kept clear."""
        asset, theme = self.wardrobe.first(name) if name else None, self.theme
        # Each lies above those that it may cross.
        heights = {theme.water: 0.06, theme.path: 0.08, "road": 0.1, SQUARE: 0.12}
        size = (round(lengths[0], 1), round(lengths[1], 1), heights.get(name, 0.02))
        thing = Thing(name, asset, round(centre[0], 2), round(centre[1], 2), size, round(yaw, 1))
        self.put("ground", thing) if asset else self.site.reserve(thing)

    def path(self, start: Point, end: Point) -> None:
        self.paths.append((start, end))
        (x, y), (dx, dy) = np.mean([start, end], 0).tolist(), np.subtract(end, start).tolist()
        lengths, yaw = (math.hypot(dx, dy), self.path_width), math.degrees(math.atan2(dy, dx))
        if self.theme.path_along == "y":
            lengths, yaw = lengths[::-1], yaw + 90
        self.cover(self.theme.path, (x, y), lengths, yaw)

    def tiled_streets(self, rows: Sequence[float], columns: Sequence[float]) -> None:
        """Lays streets from edge to edge at these y and x, in pieces of their own size."""
        theme, side = self.theme, self.side
        length = self.wardrobe.first(theme.path).size[theme.path_along == "y"]
        steps = np.linspace(length / 2, side - length / 2, math.ceil(side / length - 0.01)).tolist()
        turn = 90 * (theme.path_along == "y")
        pieces = [(theme.path, round(x, 2), y, turn) for y in rows for x in steps]
        pieces += [(theme.path, x, round(y, 2), 90 - turn) for x in columns for y in steps]
        if theme.junction:
            pieces = [each for each in pieces if not (each[1] in columns and each[2] in rows)]
            pieces += [(theme.junction, x, y, 0) for x in columns for y in rows]
        for name, *place in pieces:
            self.put("ground", Thing.of(name, self.wardrobe.first(name), *place))
        self.paths += [((0, y), (side, y)) for y in rows] + [((x, 0), (x, side)) for x in columns]

    def drive(self, name: str, path: tuple[Point, Point], share: float, hand: int) -> None:
        """Puts a vehicle in a path's lane, this share of the way along it."""
        asset, span = self.wardrobe.any(name), np.subtract(path[1], path[0])
        along = span / np.hypot(*span)
        has_lanes = self.path_width > 3 * min(asset.size[:2])
        aside = hand * has_lanes * _LANE * self.path_width * np.array([-along[1], along[0]])
        x, y = (snapped(each) for each in path[0] + share * span + aside)
        height = self.wardrobe.first(self.theme.path).size[2] if self.theme.tiled else 0
        yaw = (facing(hand * along) + 90 - lengthwise(asset)) % 360
        thing = replace(Thing.of(name, asset, x, y, yaw), z=round(height, 2))
        is_clear = all(each is None or each.exempt for each in self.site.touching(thing))
        if is_clear and self.site.holds(thing):
            self._rest("traffic", thing)
