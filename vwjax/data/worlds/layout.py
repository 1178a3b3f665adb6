"""Lays a theme out as a place: paths, what lines them, and zones in the ground between."""

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from vwjax.data.library import Library
from vwjax.data.themes import SQUARE, Theme
from vwjax.data.worlds.plot import Plot, facing
from vwjax.data.worlds.site import Point, Thing, map_of, snapped
from vwjax.data.worlds.wardrobe import Wardrobe
from vwjax.data.worlds.zones import ARRANGEMENTS
from vwjax.utils.files import JsonObject

_AREA_AN_OBJECT = 2.4  # times the mean footprint, with its elbow room
_MOST_ELBOW_ROOM = 16  # square metres
_TILED_AREA_AN_OBJECT = 0.75  # of a tile
_VERGE_SHARE, _TRAFFIC_SHARE, _ZONES_END = 0.14, 0.08, 0.8
_ZONE_SIDE = 13
_SEA_SHARE = 0.28
_TRIES, _MOST_GROWTHS = 60, 20
_GROUNDS = {"sand flat": "sand", "snowfield": "snow"}


def lay_out(theme: Theme, library: Library, objects: int, draw: random.Random) -> JsonObject:
    """Returns a map with that many objects and the theme's defining parts, or the nearest to it
    that the theme allows."""
    wardrobe = Wardrobe(library, theme.style, draw)
    sizes = (wardrobe.first(entity).size for entity in theme.entities)
    footprint = np.mean([(x + 1) * (y + 1) for x, y, _ in sizes])
    area = min(_AREA_AN_OBJECT * footprint, footprint + _MOST_ELBOW_ROOM)
    side, unit, growths = math.sqrt(objects * area) + 3, 1.0, 0
    if theme.tiled:
        unit = max(wardrobe.first(theme.path).size[:2])
        side = unit * max(3, round(math.sqrt(objects * _TILED_AREA_AN_OBJECT)))
    for tried in range(_TRIES + _MOST_GROWTHS // 2):
        plot = Plot(theme, wardrobe, unit * math.ceil(side / unit - 1e-6), objects, draw)
        _fill(plot)
        present = {thing.name for _, thing in plot.groups}
        if not plot.is_full and (growths := growths + 1) < _MOST_GROWTHS:
            side = plot.side * 1.15
        elif all(present.intersection(part) for part in theme.defining_parts):
            break
        elif tried >= _TRIES:  # a part may be too large for the plot
            side = plot.side * 1.1
    side = int(plot.side) if plot.side % 1 == 0 else round(plot.side, 2)
    return map_of(side, _GROUNDS.get(theme.floor, "grass"), plot.groups)


def _fill(plot: Plot) -> None:
    theme, draw, side, objects = plot.theme, plot.draw, plot.side, plot.objects
    if theme.floor:
        plot.cover(theme.floor, (side / 2, side / 2), (side, side))
    _PLANS[theme.plan](plot)
    _line_paths(plot, "frontage", theme.frontage, theme.frontage_share, setback=1.5, spacing=1.5)
    _line_paths(plot, "verge", theme.verge, _VERGE_SHARE, setback=0.4, spacing=4)
    plot.limit = objects
    for _ in range(math.ceil(_TRAFFIC_SHARE * objects) if theme.traffic and plot.paths else 0):
        lane = draw.choice(plot.paths), draw.uniform(0.1, 0.9), draw.choice((-1, 1))
        plot.drive(draw.choice(theme.traffic), *lane)
    plot.limit = math.ceil(_ZONES_END * objects)
    _fill_zones(plot)
    plot.limit = objects
    for name in theme.sky[: objects // 50]:
        x, y = (snapped(draw.uniform(0.2, 0.8) * side) for _ in "xy")
        plot.put("sky", replace(Thing.of(name, plot.wardrobe.first(name), x, y), z=10))
    for _ in range(20 * objects):
        if plot.is_full:
            break
        place = draw.uniform(0, side), draw.uniform(0, side)
        name = draw.choice(theme.wild or theme.entities)
        plot.stand("wild", name, place, draw.randrange(0, 360, 45))


def _shares(plot: Plot, count: int) -> list[float]:
    """Returns `count` coordinates that are spread roughly evenly across the map."""
    return [snapped(plot.side * (n + plot.draw.uniform(0.4, 0.6)) / count) for n in range(count)]


def _street(plot: Plot) -> None:
    side = plot.side
    if plot.theme.tiled:
        tile = max(plot.wardrobe.first(plot.theme.path).size[:2])
        cells = round(side / tile)
        rows, columns = (
            [round(tile * (cells * (2 * n + 1) // (2 * count) + 0.5), 2) for n in range(count)]
            for count in (max(cells // 4, 1), cells // 5 if cells < 10 else cells // 6)
        )
        plot.tiled_streets(rows, columns)
        return
    for y in _shares(plot, 1 + int(side // 60)):
        plot.path((0, y), (side, y))
    for x in _shares(plot, min(int(side // 30), plot.objects // 20)):
        plot.path((x, 0), (x, side))


def _square(plot: Plot) -> None:
    side, middle, theme = plot.side, snapped(plot.side / 2), plot.theme
    radius = max(3, side // 9)
    if theme.centre:
        plot.stand("centre", plot.draw.choice(theme.centre), (middle, middle), 0)
    if theme.path:
        plot.cover(SQUARE, (middle, middle), (2 * radius + 1, 2 * radius + 1))
    for dx, dy in ((0, 1), (-1, 0), (1, 0), (0, -1))[: 1 + plot.objects // 12]:
        end = (min(middle + dx * middle, side), min(middle + dy * middle, side))
        plot.path((middle + dx * radius, middle + dy * radius), end)


def _trail(plot: Plot) -> None:
    side, bends = plot.side, max(min(1 + int(plot.side // 14), plot.objects // 5), 1)
    ys = [side * (0.5 + (-1) ** n * plot.draw.uniform(0.2, 0.5) / bends) for n in range(bends + 1)]
    points = zip(np.linspace(0.5, side - 0.5, bends + 1).tolist(), ys, strict=True)
    for start, end in itertools.pairwise(points):
        plot.path(start, end)


def _shore(plot: Plot) -> None:
    side, draw, theme, objects = plot.side, plot.draw, plot.theme, plot.objects
    coast = max(5, round(_SEA_SHARE * side))
    for x in _shares(plot, objects // 30 + (objects > 11)) if theme.pier else ():
        plot.stand("water", theme.pier, (x, coast - 2), 0)
    afloat = len(plot.groups) + 1 + objects // 14
    for _ in range(objects * 4 if theme.centre else 0):
        if len(plot.groups) < afloat:
            place = draw.uniform(0, side), draw.uniform(1, coast - 2)
            plot.stand("water", draw.choice(theme.centre), place, draw.choice((0, 15, 180)))
    plot.cover(theme.water, (side / 2, coast / 2), (side, coast))
    y = snapped(coast + (side - coast) * draw.uniform(0.45, 0.6))
    plot.path((0, y), (side, y))


_PLANS = {"street": _street, "square": _square, "trail": _trail, "shore": _shore}


def _line_paths(
    plot: Plot, zone: str, names: Sequence[str], share: float, setback: float, spacing: float
) -> None:
    """Walks out from the middle of each side of each path, all of them in step."""
    plot.limit = min(plot.objects, len(plot.groups) + max(1, round(share * plot.objects)))
    upcoming = itertools.cycle(plot.draw.sample(names, len(names)))
    walks = [
        _walk(plot, zone, upcoming, path, (hand, way), setback, spacing)
        for way in (1, -1)
        for path in plot.paths
        for hand in (-1, 1)
    ]
    for _ in itertools.zip_longest(*walks):
        if plot.is_full:
            return


def _walk(
    plot: Plot,
    zone: str,
    names: Iterator[str],
    path: tuple[Point, Point],
    hand_and_way: tuple[int, int],
    setback: float,
    spacing: float,
) -> Iterator[None]:
    (hand, way), middle, half = hand_and_way, np.mean(path, 0), math.dist(*path) / 2
    along = np.subtract(path[1], path[0]) / (2 * half)
    outward, gone = hand * np.array([-along[1], along[0]]), spacing / 2
    for name in names:
        asset = plot.wardrobe.any(name.split(" + ")[0])
        width, depth, _ = asset.size
        if gone + width / 2 > half:
            return
        for slack in (0, 0.5, 1, 2):  # the path may lie aslant
            away = plot.path_width / 2 + setback + slack + depth / 2
            place = middle + way * (gone + width / 2) * along + away * outward
            if plot.stand(zone, name, place.tolist(), facing(-outward), asset):
                gone += width + spacing
                break
        else:
            gone += min(width, 2)
        yield


def _fill_zones(plot: Plot) -> None:
    cells, draw, zones = max(2, round(plot.side / _ZONE_SIDE)), plot.draw, plot.theme.zones
    edge = plot.side / cells
    corners = draw.sample(list(itertools.product(range(cells), repeat=2)), cells**2)
    recipes = itertools.cycle(draw.sample(list(zones.items()), len(zones)))
    for low in edge * np.array(corners) if zones else ():
        for side in (10, 8, 6, 4):  # the roomiest spot in the cell
            room = Thing("", None, 0, 0, (side, side, 0))
            if found := plot.site.spot(room, draw, (tuple(low), tuple(low + edge))):
                name, zone = next(recipes)
                centre, reach = np.array([found.x, found.y]), min(edge, _ZONE_SIDE) / 2
                ARRANGEMENTS[zone.arrangement](plot, name, zone.names, centre, reach)
                break
