"""Reads a query's `match` constraint: the hidden world that its pictures show."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field

from vwjax.data import maps
from vwjax.data.catalog import Catalog
from vwjax.data.constraints import constraint_of_type
from vwjax.data.traits import traits_of
from vwjax.data.value_types import Count, Number
from vwjax.render.cameras import VIEWS, ViewName
from vwjax.sim.world import World
from vwjax.utils.errors import InputError, located
from vwjax.utils.files import JsonObject
from vwjax.utils.records import Lenient, validated
from vwjax.verifier.matching import Hidden

MAX_HIDDEN = 256


class _Symmetric(Lenient):
    symmetry: Count = 1


class _WrittenMatch(Lenient):
    objects: list[JsonObject] = Field(min_length=1, max_length=MAX_HIDDEN)
    ground: list[JsonObject] = Field(default=[], max_length=MAX_HIDDEN)  # shown, and not asked for
    views: list[ViewName] = Field(min_length=1, max_length=len(VIEWS))
    within: Number = Field(default=1, gt=0)


@dataclass(frozen=True, eq=False)
class HiddenWorld:
    world: World  # its ground, and then the objects that are asked for
    objects: Hidden
    views: tuple[str, ...]  # that are the request, of which the first shows every hidden object


def read_hidden_world(
    query: JsonObject, source: maps.Map, catalog: Catalog, extend_scale: float
) -> HiddenWorld | None:
    if not (found := constraint_of_type(query, "match")):
        return None
    with located(found[0]):
        written = validated(_WrittenMatch, found[1])
        info = {key: each for key, each in source.items() if key == maps.MAP_INFO}
        whole = info | {"hidden": {"ground": written.ground, "objects": written.objects}}
        world: Any = maps.read_world(whole, catalog, extend_scale)
        own, known = np.s_[-len(written.objects) :], len(catalog.library.assets)
        if not ((world.asset[own] >= 0) & (world.asset[own] < known)).all():
            raise InputError("objects: one of them is not an asset of the library")
        symmetries = [each.symmetry for each in validated(list[_Symmetric], written.objects)]
    columns: dict[str, Any] = {
        "active": world.active[own],
        "entity": traits_of(catalog.library).entity[world.asset[own]],
        "position": world.position[own],
        "yaw": world.rotation[own, 2],
        "symmetry": np.array(symmetries, np.int32),
        "within": np.full(len(symmetries), written.within),
    }
    return HiddenWorld(world, Hidden(**columns), tuple(written.views))
