"""The lines of a built dataset's files, and the cases that they stand for."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from vwjax.data import maps
from vwjax.data.case import Case, Step
from vwjax.data.case_files import build_case
from vwjax.data.catalog import Offer, read_offers
from vwjax.data.library import Library
from vwjax.errors import InputError

_EXTRA_CATEGORY, _EXTRA_GROUP = "more", "objects"


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    id: str = Field(min_length=1)


class WorldRecord(_Record):
    split: Literal["sft", "rl", "test"]
    theme: str
    offers: dict[str, str]  # the names that may be added, and the asset id of each
    map: dict[str, Any]

    def components(self, library: Library) -> dict[str, Any]:
        """As `component_info.json` has them."""
        components = {}
        for name, asset_id in self.offers.items():
            if asset_id not in library.index_of_id:
                raise InputError(f"offers: {name}: the library has no asset {asset_id}")
            box = [
                round(100 * side, 2) for side in library.assets[library.index_of_id[asset_id]].size
            ]
            components[name] = {"name": name, "typeId": asset_id, "box": box, "rot": [0, 0, 0, 1]}
        return components

    def whitelist(self, library: Library) -> dict[str, Offer]:
        return read_offers(self.components(library))


class QueryRecord(_Record):
    world: str
    query: dict[str, Any]
    plot: int | None = Field(default=None, gt=0)  # the side of the empty ground, for construction
    without: list[int] = []  # the seed's elements, in map order from 0, that this case lacks
    extra: list[dict[str, Any]] = []  # and those that it has besides
    solution: list[Step] = []  # of an open-ended query; a verified one's follows from its criteria
    closing: str | None = None


def refinement_case(
    case_id: str,
    query: dict[str, Any],
    world: WorldRecord,
    without: Sequence[int],
    extra: list[maps.Element],
    library: Library,
) -> Case:
    source = {
        key: dict(each) if isinstance(each, dict) else each for key, each in world.map.items()
    }
    numbers = itertools.count()
    for category, groups in source.items():
        if category != maps.MAP_INFO and isinstance(groups, dict):
            for group, members in groups.items():
                if isinstance(members, list):
                    elements = (each for each in members if isinstance(each, dict))
                    groups[group] = [each for each in elements if next(numbers) not in without]
    if extra:
        category = next(name for n in range(1, 99) if (name := _EXTRA_CATEGORY * n) not in source)
        source[category] = {_EXTRA_GROUP: extra}
    places = ("query", f"the map of world {world.id}", "offers")
    case = build_case(case_id, query, source, world.components(library), library, places)
    return replace(case, focus=_ground_and_sky(case.world))


def _ground_and_sky(world: Any) -> np.ndarray | None:
    """The whole map, since a request may send an object to any part of it."""
    if not np.isfinite(world.bounds[:, :2]).all():
        return None
    top = (world.position + world.size)[:, 2].max(initial=0)
    return np.column_stack([world.bounds[:, :2], (0, top)])
