"""Lays a theme out as a place: paths, what lines them, and zones in the ground between."""

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from vwjax.data.building.site import Point, Rectangle, Site, Thing, map_of, snapped
from vwjax.data.building.themes import Theme, Wardrobe, tables, variants_of
from vwjax.data.library import Library
from vwjax.utils.files import JsonObject

_AREA_AN_OBJECT = 2.4  # times the mean footprint, with its elbow room
_FRONTAGE_SHARE, _VERGE_SHARE, _ZONES_END = 0.16, 0.14, 0.8
_ZONE_SIDE = 13
_SEA_SHARE = 0.28
_SKY = ("cloud", "bird", "cloud", "balloon", "rainbow")
_GROUNDS = {"sand flat": "sand", "snowfield": "snow"}


def lay_out(theme: Theme, library: Library, objects: int, draw: random.Random) -> JsonObject:
    """A map of exactly that many objects."""
    wardrobe = Wardrobe(library, theme.style, draw)
    footprints = [(x + 1) * (y + 1) for x, y, _ in (wardrobe.first(e).size for e in theme.entities)]
    side = math.ceil(math.sqrt(objects * _AREA_AN_OBJECT * np.mean(footprints)) + 3)
    while len((place := _Place(theme, library, wardrobe, side, objects, draw)).groups) < objects:
        side = math.ceil(side * 1.15)
    return map_of(side, _GROUNDS.get(theme.floor, "grass"), place.groups)


def _facing(way: np.ndarray, step: int = 15) -> int:
    """The yaw that turns a front, which is +y, that way."""
    return int(snapped(math.degrees(math.atan2(-way[0], way[1])), step)) % 360


class _Place:
    def __init__(
        self,
        theme: Theme,
        library: Library,
        wardrobe: Wardrobe,
        side: int,
        objects: int,
        draw: random.Random,
    ) -> None:
        self.groups: list[tuple[str, Thing]] = []
        self._theme, self._wardrobe, self._draw, self._side = theme, wardrobe, draw, side
        self._site, self._objects, self._limit = Site(((0, 0), (side, side))), objects, objects
        self._paths: list[tuple[Point, Point]] = []
        self._width = 3.5 if theme.path == "road" else 2

        if theme.floor:
            self._cover(theme.floor, (side / 2, side / 2), (side, side))
        getattr(self, f"_plan_{theme.plan}")()
        self._line_paths("frontage", theme.frontage, _FRONTAGE_SHARE, setback=1.5, spacing=1.5)
        self._line_paths("verge", theme.verge, _VERGE_SHARE, setback=0.4, spacing=4)
        self._limit = math.ceil(_ZONES_END * objects)
        self._fill_zones()
        self._limit = objects
        for name in _SKY[: objects // 50] if theme.path and "cloud" in variants_of(library) else ():
            x, y = (snapped(draw.uniform(0.2, 0.8) * side) for _ in "xy")
            self._put("sky", replace(Thing.of(name, wardrobe.first(name), x, y), z=10))
        for _ in range(20 * objects):
            place = draw.uniform(0, side), draw.uniform(0, side)
            self._stand("wild", draw.choice(theme.wild), place, draw.randrange(0, 360, 45))

    def _put(self, zone: str, thing: Thing) -> None:
        if len(self.groups) < self._limit:
            self.groups.append((zone, self._site.put(thing)))

    def _stand(self, zone: str, stack: str, place: Sequence[float], yaw: int) -> Thing | None:
        """Puts a thing, and any that stand on it, where there is room."""
        name, *above = stack.split(" + ")
        is_spent = name in tables()["one_of_a_kind"] and self._site.named(name)
        if len(self.groups) >= self._limit or is_spent:
            return None
        thing = Thing.of(name, self._wardrobe.any(name), snapped(place[0]), snapped(place[1]), yaw)
        if not self._site.fits(thing):
            return None
        self._put(zone, thing)
        for name in above:
            asset = self._wardrobe.any(name)
            shrink = min(1, *(a / b for a, b in zip(thing.size[:2], asset.size[:2], strict=True)))
            size = tuple(round(length * shrink, 2) for length in asset.size)
            self._put(zone, replace(thing, name=name, asset=asset, size=size, z=thing.size[2]))
        return thing

    def _cover(self, name: str, centre: Point, lengths: Point, yaw: float = 0) -> None:
        """A flat asset, stretched. Without one, the ground is only kept clear."""
        asset = self._wardrobe.first(name) if name else None
        height = {"plaza": 0.12, "road": 0.1, "footpath": 0.08, "sea": 0.06}.get(name, 0.02)
        size = (round(lengths[0], 1), round(lengths[1], 1), height)
        thing = Thing(name, asset, round(centre[0], 2), round(centre[1], 2), size, round(yaw, 1))
        self._put("ground", thing) if asset else self._site.reserve(thing)

    def _path(self, start: Point, end: Point) -> None:
        self._paths.append((start, end))
        (x, y), (dx, dy) = np.mean([start, end], 0).tolist(), np.subtract(end, start).tolist()
        lengths = math.hypot(dx, dy), self._width
        self._cover(self._theme.path, (x, y), lengths, math.degrees(math.atan2(dy, dx)))

    def _shares(self, count: int) -> Iterator[float]:
        """Roughly even places across the map."""
        for number in range(count):
            yield snapped(self._side * (number + self._draw.uniform(0.4, 0.6)) / count)

    def _plan_street(self) -> None:
        for y in self._shares(1 + self._side // 60):
            self._path((0, y), (self._side, y))
        for x in self._shares(min(self._side // 30, self._objects // 20)):
            self._path((x, 0), (x, self._side))

    def _plan_square(self) -> None:
        side, middle = self._side, snapped(self._side / 2)
        radius = max(3, side // 9)
        self._stand("centre", self._draw.choice(self._theme.centre), (middle, middle), 0)
        if self._theme.path:
            self._cover("plaza", (middle, middle), (2 * radius + 1, 2 * radius + 1))
        for dx, dy in ((0, 1), (-1, 0), (1, 0), (0, -1))[: 1 + self._objects // 12]:
            end = (min(middle + dx * middle, side), min(middle + dy * middle, side))
            self._path((middle + dx * radius, middle + dy * radius), end)

    def _plan_trail(self) -> None:
        bends = min(1 + self._side // 14, self._objects // 5)
        ys = [
            self._side * (0.5 + (-1) ** n * self._draw.uniform(0.2, 0.5) / bends)
            for n in range(bends + 1)
        ]
        points = list(zip(np.linspace(0.5, self._side - 0.5, bends + 1).tolist(), ys, strict=True))
        for start, end in itertools.pairwise(points):
            self._path(start, end)

    def _plan_shore(self) -> None:
        side, draw, coast = self._side, self._draw, max(5, round(_SEA_SHARE * self._side))
        for x in self._shares(self._objects // 30 + (self._objects > 11)):
            self._stand("water", "pier", (x, coast - 2), 0)
        afloat = len(self.groups) + 1 + self._objects // 14
        for _ in range(self._objects * 4):
            if len(self.groups) < afloat:
                place = draw.uniform(0, side), draw.uniform(1, coast - 2)
                self._stand(
                    "water", draw.choice(self._theme.centre), place, draw.choice((0, 15, 180))
                )
        self._cover("sea", (side / 2, coast / 2), (side, coast))
        y = snapped(coast + (side - coast) * draw.uniform(0.45, 0.6))
        self._path((0, y), (side, y))

    def _line_paths(
        self, zone: str, names: Sequence[str], share: float, setback: float, spacing: float
    ) -> None:
        """Walks out from the middle of each side of each path, all of them in step."""
        self._limit = min(self._objects, len(self.groups) + max(1, round(share * self._objects)))
        upcoming = itertools.cycle(self._draw.sample(names, len(names)))
        walks = [
            self._walk(zone, upcoming, path, hand, way, setback, spacing)
            for way in (1, -1)
            for path in self._paths
            for hand in (-1, 1)
        ]
        for _ in itertools.zip_longest(*walks):
            if len(self.groups) >= self._limit:
                return

    def _walk(
        self,
        zone: str,
        names: Iterator[str],
        path: tuple[Point, Point],
        hand: int,
        way: int,
        setback: float,
        spacing: float,
    ) -> Iterator[None]:
        middle, half = np.mean(path, 0), math.dist(*path) / 2
        along = np.subtract(path[1], path[0]) / (2 * half)
        outward, gone = hand * np.array([-along[1], along[0]]), spacing / 2
        for name in names:
            width, depth, _ = self._wardrobe.first(name).size
            if (gone := gone + width / 2) > half:
                return
            for slack in (0, 0.5, 1, 2):  # another variant may be larger, or the path aslant
                away = self._width / 2 + setback + slack + depth / 2
                place = middle + way * gone * along + away * outward
                if self._stand(zone, name, place.tolist(), _facing(-outward)):
                    break
            gone += width / 2 + spacing
            yield

    def _fill_zones(self) -> None:
        cells, draw = max(2, round(self._side / _ZONE_SIDE)), self._draw
        edge = self._side / cells
        corners = draw.sample(list(itertools.product(range(cells), repeat=2)), cells**2)
        recipes = itertools.cycle(
            draw.sample(list(self._theme.zones.items()), len(self._theme.zones))
        )
        for corner in corners:
            centre = self._roomiest((np.multiply(corner, edge), np.multiply(corner, edge) + edge))
            if centre is not None:
                zone, (arrangement, names) = next(recipes)
                getattr(self, f"_zone_{arrangement}")(
                    zone, names, centre, min(edge, _ZONE_SIDE) / 2
                )

    def _roomiest(self, cell: Any) -> np.ndarray | None:
        within: Rectangle = (tuple(cell[0]), tuple(cell[1]))
        for side in (10, 8, 6, 4):
            if found := self._site.spot(Thing("", None, 0, 0, (side, side, 0)), self._draw, within):
                return np.array([found.x, found.y])
        return None

    def _zone_around(self, zone: str, names: Sequence[str], centre: np.ndarray, _: float) -> None:
        if host := self._stand(zone, names[0], centre.tolist(), 0):
            count = self._draw.randint(len(names) - 1, len(names) + 1)
            for number, name in zip(range(count), itertools.cycle(names[1:]), strict=False):
                way = np.array([f(2 * math.pi * number / count) for f in (math.cos, math.sin)])
                places = (centre + way * (host.radius + gap) for gap in (1, 1.7, 2.5))
                any(self._stand(zone, name, each.tolist(), _facing(-way, 45)) for each in places)

    def _zone_rows(self, zone: str, names: Sequence[str], centre: np.ndarray, reach: float) -> None:
        sizes = [self._wardrobe.first(name.split(" + ")[0]).size[:2] for name in names]
        pitch = np.ceil(np.max(sizes, 0) * 1.2 + 0.3)
        counts = np.clip(1.6 * reach // pitch, 2, 2 + self._objects // 60).astype(int) + np.array(
            [1, 0]
        )
        for row, column in np.ndindex(*counts[::-1]):
            place = centre + ((column, row) - counts // 2) * pitch
            self._stand(zone, self._draw.choice(names), place.tolist(), 0)

    def _zone_grove(
        self, zone: str, names: Sequence[str], centre: np.ndarray, reach: float
    ) -> None:
        for _ in range(min(24, 4 + self._objects // 4)):
            place = [self._draw.gauss(mean, reach / 2) for mean in centre]
            self._stand(zone, self._draw.choice(names), place, self._draw.randrange(0, 360, 45))

    def _zone_pen(self, zone: str, names: Sequence[str], centre: np.ndarray, _: float) -> None:
        for dx, dy in ((-1.5, -1), (1.5, 1), (1.5, -1.5), (-1.5, 1.5)):
            place = (centre + np.array([dx, dy])).tolist()
            self._stand(zone, self._draw.choice(names[1:]), place, self._draw.choice((0, 180)))
        pitch = math.ceil(2 * self._wardrobe.first(names[0]).size[0] + 0.4) / 2
        count = max(2, round(7 / pitch))
        half = count * pitch / 2 + 0.5
        for hand, number in itertools.product((-1, 1), range(count)):
            along = (number - (count - 1) / 2) * pitch
            for offset, yaw in (((along, hand * half), 0), ((hand * half, along), 90)):
                self._stand(zone, names[0], (centre + np.array(offset)).tolist(), yaw)
