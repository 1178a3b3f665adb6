"""The lines of a built dataset's files, and the cases that they stand for."""

import hashlib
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
from vwjax.data.queries import read_criteria, route_of
from vwjax.data.solutions import with_solution
from vwjax.utils.errors import InputError
from vwjax.utils.files import JsonObject

StoredSplit = Literal["sft", "rl", "test", "val", "test-large"]

_SKYLINE_M = 10  # up to which the views show an empty plot
_CATEGORY, _GROUP = "scene", "objects"


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    id: str = Field(min_length=1)


class WorldRecord(Record):
    split: StoredSplit
    theme: str
    offers: dict[str, str]  # the names that may be added, and the asset id of each
    map: JsonObject
    plan: list[Step] = []  # by which the oracle builds it, if a construction is written from it

    def components(self, library: Library) -> JsonObject:
        """Returns the world's offers in the form of `component_info.json`."""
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


class QueryRecord(Record):
    world: str
    query: JsonObject
    plot: int | None = Field(default=None, gt=0)  # the side of the empty ground, for construction
    without: list[int] = []  # the seed's elements, in map order from 0, that this case lacks
    extra: list[JsonObject] = []  # and those that it has besides
    # Of an open-ended query; a verified one's follows from its criteria. Its ids count from 1
    # through the seed's elements that the case keeps, and then the extra ones.
    solution: list[Step] = []
    reasons: list[str] = []  # for each criterion, any working that the oracle shows before an add
    closing: str | None = None
    follows_plan: bool = False  # its solution is its world's plan
    searches: list[str] = []  # the names in that plan which the oracle looks up

    @property
    def has_seeds_map(self) -> bool:
        return self.plot is None and not (self.without or self.extra)


def case_from_record(
    record: QueryRecord, world: WorldRecord, library: Library, like: Case | None = None
) -> Case:
    """Builds a record's case. If the record leaves its world as it is, it may take the map of a
    case that is `like` it in that, so that the two list their objects in the same order."""
    for step in record.solution:
        if step.search and step.asset_id not in library.index_of_id:
            raise InputError(f"solution: the library has no asset {step.asset_id}")
    if record.plot is not None:
        return _construction(record, world, library, record.plot)
    if like and record.has_seeds_map and route_of(record.query) == "verified":
        criteria = read_criteria(record.query, like.catalog)
        case = replace(like, id=record.id, query=record.query, criteria=criteria)
    else:
        case, new_ids = _refinement(record, world, library)
    if case.route == "verified":
        case = with_solution(case)
        steps = [
            replace(step, manner=f"{reason}: {step.manner}") if reason else step
            for step, reason in zip(case.solution, record.reasons, strict=False)
        ]
        return replace(case, solution=(*steps, *case.solution[len(steps) :]))
    steps = [
        replace(step, instance_id=new_ids.get(step.instance_id, step.instance_id))
        for step in record.solution
    ]
    return replace(case, solution=tuple(steps), closing=record.closing)


def _construction(record: QueryRecord, world: WorldRecord, library: Library, side: int) -> Case:
    source = maps.with_size({}, side, side) | (
        {_CATEGORY: {_GROUP: record.extra}} if record.extra else {}
    )
    case = build_case(record.id, record.query, source, None, library, ("query", "plot", ""))
    steps = [
        replace(step, search=step.name) if step.asset_id and step.name in record.searches else step
        for step in (world.plan if record.follows_plan else record.solution)
    ]
    case = replace(case, seed_world=world.id, solution=tuple(steps), closing=record.closing)
    if record.follows_plan:
        return replace(case, focus=np.array([[0, 0, 0], [side, side, _SKYLINE_M]]))
    return with_solution(case) if case.query_type == "reconstruction" else case


def _refinement(
    record: QueryRecord, world: WorldRecord, library: Library
) -> tuple[Case, dict[int | None, int]]:
    """Returns a refinement's case, and the new instance id for each stored one.

    Whatever a query plants in its seed world is the answer, or part of it. So the map becomes one
    list in an order of the case's own, and a planted name is on offer like every other.
    """
    listed = kept_and_extra(world, record.without, record.extra)
    order = sorted(
        range(len(listed)), key=lambda n: hashlib.sha256(f"{record.id} {n}".encode()).digest()
    )
    written = ((each.get("name"), maps.written_id(each)) for each in record.extra)
    planted = {name: key for name, key in written if isinstance(name, str) and key}
    world = world.model_copy(update={"offers": dict(sorted((planted | world.offers).items()))})
    source = flat_map(world, [listed[number] for number in order])
    case = case_on(source, record.id, record.query, world, library)
    return case, {stored + 1: new + 1 for new, stored in enumerate(order)}


def kept_and_extra(
    world: WorldRecord, without: Sequence[int], extra: Sequence[maps.Element]
) -> list[maps.Element]:
    seeded = enumerate(maps.elements(world.map))
    return [*(element for number, (_, element) in seeded if number not in without), *extra]


def flat_map(world: WorldRecord, listed: list[maps.Element]) -> maps.Map:
    """Returns a map with the world's ground and size, and these elements in one list."""
    info = {key: each for key, each in world.map.items() if key == maps.MAP_INFO}
    return info | {_CATEGORY: {_GROUP: listed}}


def case_on(
    source: maps.Map, case_id: str, query: JsonObject, world: WorldRecord, library: Library
) -> Case:
    """Builds a case from a map and the world's offers."""
    places = ("query", f"the map of world {world.id}", "offers")
    case = build_case(case_id, query, source, world.components(library), library, places)
    return replace(case, focus=ground_and_sky(case.world), seed_world=world.id)


def ground_and_sky(world: Any) -> np.ndarray | None:
    """Returns a box around the whole map, since a request may send an object to any part of it."""
    if not np.isfinite(world.bounds[:, :2]).all():
        return None
    top = (world.position + world.size)[:, 2].max(initial=0)
    return np.column_stack([world.bounds[:, :2], (0, top)])
