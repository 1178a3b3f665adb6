"""Seeded worlds: a theme's assets on whole-metre coordinates, clear of one another."""

import functools
import math
import random
from dataclasses import dataclass

from vwjax.data.library import Asset, Library, builtin_library

_THEMES = {
    "forest": "pine oak birch stump bush mushroom boulder rock pond signpost",
    "village": "cottage tower well oak barrel crate bench lamp cart statue",
    "farm": "barn windmill cottage fence cart sunflower well crate birch pond",
    "camp": "tent campfire pine stump table barrel signpost rock bush lamp",
    "oasis": "palm cactus pond tent boulder rock statue tower crate table",
}
_AREA_PER_OBJECT = 24.0  # m², which leaves room to move any of them
_GROWTH = 1.2  # of a side, when the chosen assets do not fit
_HEIGHT = 100
_FIRST_ID = 10


@dataclass(frozen=True)
class Placed:
    asset: Asset
    instance_id: int
    x: int
    y: int
    yaw: int


@dataclass(frozen=True)
class SeedWorld:
    theme: str
    assets: tuple[Asset, ...]  # the theme's
    side: int
    objects: tuple[Placed, ...]

    def as_map(self) -> dict[str, dict[str, object]]:
        info = {"size": {"x": self.side, "y": self.side, "z": _HEIGHT}, "ground": "grass"}
        listed = [
            {
                "name": placed.asset.name,
                "typeId": placed.asset.id,
                "pos": [float(placed.x), float(placed.y), 0.0],
                "Extend": list(placed.asset.size),
                "rotate": [0, 0, placed.yaw],
            }
            for placed in self.objects
        ]
        return {"地图信息": {**info, "unit": "meter"}, self.theme: {"objects": listed}}


@functools.lru_cache(maxsize=8)
def themes_of(library: Library) -> dict[str, tuple[Asset, ...]]:
    """A library other than the built-in one is a single theme, with one asset of each name."""
    names = {theme: members.split() for theme, members in _THEMES.items()}
    if library is not builtin_library():
        names = {"library": sorted(library.index_of_name)}
    return {
        theme: tuple(library.assets[library.index_of_name[name]] for name in members)
        for theme, members in names.items()
    }


def _radius(asset: Asset) -> float:
    return math.hypot(*asset.size[:2]) / 2


def _is_free(asset: Asset, x: int, y: int, side: int, others: list[Placed]) -> bool:
    """Whether the asset stands on the map there, touching nothing however it is turned."""
    radius = _radius(asset)
    return min(x, y, side - x, side - y) >= max(asset.size[:2]) / 2 and all(
        math.hypot(x - o.x, y - o.y) >= radius + _radius(o.asset) for o in others
    )


def _free_spot(
    asset: Asset, side: int, others: list[Placed], draw: random.Random
) -> tuple[int, int] | None:
    spots = ((draw.randrange(side + 1), draw.randrange(side + 1)) for _ in range(200))
    return next((spot for spot in spots if _is_free(asset, *spot, side, others)), None)


def draw_ids(objects: int, draw: random.Random) -> list[int]:
    return draw.sample(range(_FIRST_ID, _FIRST_ID + max(40, 2 * objects)), objects)


def seed_world(library: Library, objects: int, draw: random.Random) -> SeedWorld:
    """Names repeat only once a theme runs out of them. Ids say nothing about the map's order."""
    theme, assets = draw.choice(list(themes_of(library).items()))
    side = max(10, round(math.sqrt(objects * _AREA_PER_OBJECT)))
    while True:
        chosen = draw.sample(assets * -(-objects // len(assets)), objects)
        ids = draw_ids(objects, draw)
        placed: list[Placed] = []
        for asset in sorted(chosen, key=_radius, reverse=True):
            if spot := _free_spot(asset, side, placed, draw):
                placed.append(Placed(asset, ids[len(placed)], *spot, draw.randrange(0, 360, 45)))
        if len(placed) == objects:
            return SeedWorld(theme, assets, side, tuple(draw.sample(placed, objects)))
        side = math.ceil(side * _GROWTH)
