"""Seeded worlds: a theme's assets on whole-metre coordinates, clear of one another."""

import functools
import math
import random
from dataclasses import dataclass, replace

import numpy as np

from vwjax.data import maps
from vwjax.data.case import Case, Step, catalog_for
from vwjax.data.library import Asset, Library, builtin_library
from vwjax.data.queries import read_criteria
from vwjax.data.worlds.site import Thing, map_of
from vwjax.utils.files import JsonObject

# The cases of stored runs and evaluations depend on these lists and on their order.
_ASSET_SETS = {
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
def _asset_sets_of(library: Library) -> dict[str, tuple[Asset, ...]]:
    """Returns the sets of assets that a small world is drawn from, by name. Any library but the
    built-in one is a single set, with one asset of each name."""
    names = {theme: members.split() for theme, members in _ASSET_SETS.items()}
    if library is not builtin_library():
        names = {"library": sorted(library.index_of_name)}
    return {
        theme: tuple(library.assets[library.index_of_name[name]] for name in members)
        for theme, members in names.items()
    }


def _at_a_free_spot(
    thing: Thing, side: int, others: list[Thing], draw: random.Random
) -> Thing | None:
    """Finds a spot on the map where the object touches nothing, however it is turned."""
    for _ in range(200):
        x, y = draw.randrange(side + 1), draw.randrange(side + 1)
        if min(x, y, side - x, side - y) >= max(thing.size[:2]) / 2 and all(
            math.hypot(x - other.x, y - other.y) >= thing.radius + other.radius for other in others
        ):
            return thing.at(x, y)
    return None


def draw_ids(objects: int, draw: random.Random) -> list[int]:
    return draw.sample(range(_FIRST_ID, _FIRST_ID + max(40, 2 * objects)), objects)


def seed_world(
    library: Library, objects: int, draw: random.Random, namesakes: int = 1
) -> SeedWorld:
    """Lays out a random world, in which `namesakes` objects are of one asset. Other names repeat
    only when the theme runs out of them, and ids say nothing about the map's order."""
    theme, assets = draw.choice(list(_asset_sets_of(library).items()))
    side = max(10, round(math.sqrt(objects * AREA_PER_OBJECT)))
    distinct = objects - namesakes + 1
    while True:
        chosen = draw.sample(assets * -(-distinct // len(assets)), distinct)
        chosen += chosen[:1] * (namesakes - 1)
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


def case_of(
    case_id: str,
    world: SeedWorld,
    library: Library,
    request: str,
    criteria: list[JsonObject],
    solution: list[Step],
) -> Case:
    query = {
        "task_setting": "refine",
        "verifier_type": "verified",
        "theme": world.theme,
        "description": request,
        "verification_criteria": criteria,
    }
    source = world.as_map()
    catalog = catalog_for(source, library, {})
    tallest = max(each.size[2] for each in world.objects)
    return Case(
        id=case_id,
        world=maps.read_world(source, catalog, 1.0, [each.instance_id for each in world.objects]),
        criteria=read_criteria(query, catalog),
        query=query,
        source=source,
        catalog=catalog,
        solution=tuple(solution),
        focus=np.array([[0, 0, 0], [world.side, world.side, tallest]]),
    )
