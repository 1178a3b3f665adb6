"""Seeded worlds: a theme's assets on whole-metre coordinates, clear of one another."""

import functools
import math
import random
from dataclasses import dataclass, replace

from vwjax.data import maps
from vwjax.data.worlds.site import Thing, map_of
from vwjax.data.library import Asset, Library, builtin_library

_THEMES = {
    "forest": "pine oak birch stump bush mushroom boulder rock pond signpost",
    "village": "cottage tower well oak barrel crate bench lamp cart statue",
    "farm": "barn windmill cottage fence cart sunflower well crate birch pond",
    "camp": "tent campfire pine stump table barrel signpost rock bush lamp",
    "oasis": "palm cactus pond tent boulder rock statue tower crate table",
}
AREA_PER_OBJECT = 24.0  # m², which leaves room to move any of them
_GROWTH = 1.2  # of a side, when the chosen assets do not fit
_FIRST_ID = 10


@dataclass(frozen=True)
class SeedWorld:
    theme: str
    assets: tuple[Asset, ...]  # the theme's
    side: int
    objects: tuple[Thing, ...]

    def as_map(self) -> maps.Map:
        listed = [thing.element() for thing in self.objects]
        return map_of(self.side, "grass") | {self.theme: {"objects": listed}}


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


def _at_a_free_spot(
    thing: Thing, side: int, others: list[Thing], draw: random.Random
) -> Thing | None:
    """Finds a spot on the map where the thing touches nothing, however it is turned."""
    for _ in range(200):
        x, y = draw.randrange(side + 1), draw.randrange(side + 1)
        if min(x, y, side - x, side - y) >= max(thing.size[:2]) / 2 and all(
            math.hypot(x - other.x, y - other.y) >= thing.radius + other.radius for other in others
        ):
            return thing.at(x, y)
    return None


def draw_ids(objects: int, draw: random.Random) -> list[int]:
    return draw.sample(range(_FIRST_ID, _FIRST_ID + max(40, 2 * objects)), objects)


def seed_world(library: Library, objects: int, draw: random.Random) -> SeedWorld:
    """Lays out a random world. Names repeat only when the theme runs out of them, and ids say
    nothing about the map's order."""
    theme, assets = draw.choice(list(themes_of(library).items()))
    side = max(10, round(math.sqrt(objects * AREA_PER_OBJECT)))
    while True:
        chosen = draw.sample(assets * -(-objects // len(assets)), objects)
        ids = draw_ids(objects, draw)
        placed: list[Thing] = []
        things = (Thing.of(asset.name, asset) for asset in chosen)
        for thing in sorted(things, key=lambda each: each.radius, reverse=True):
            if spot := _at_a_free_spot(thing, side, placed, draw):
                yaw = draw.randrange(0, 360, 45)
                placed.append(replace(spot, yaw=yaw, instance_id=ids[len(placed)]))
        if len(placed) == objects:
            return SeedWorld(theme, assets, side, tuple(draw.sample(placed, objects)))
        side = math.ceil(side * _GROWTH)
