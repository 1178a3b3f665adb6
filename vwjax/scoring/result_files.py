"""Reads finished cases from JSON: an initial map, a query and a final map."""

from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import Field

from vwjax.data import maps
from vwjax.data.case import Case
from vwjax.data.case_files import build_case
from vwjax.data.datasets.parquet import case_of_row
from vwjax.data.library import Library
from vwjax.data.tasks.queries import IncompleteCriterionError, route_of
from vwjax.data.value_types import Count
from vwjax.sim.world import World
from vwjax.utils.errors import InputError, located
from vwjax.utils.files import JsonObject, parse_json
from vwjax.utils.records import Lenient, validated


@dataclass(frozen=True)
class FinishedCase:
    id: object
    case: Case
    final: World


@dataclass(frozen=True)
class Unreadable:
    id: object
    error: InputError

    @property
    def incomplete_criterion(self) -> bool:
        return isinstance(self.error, IncompleteCriterionError)


class CaseRecord(Lenient):
    """A line of a results file, or a case that is sent to the reward service."""

    query: JsonObject | None = None
    route: str | None = None  # stands for the query, where only the physical checks are wanted
    init_map: JsonObject | None = None
    component_info: JsonObject | None = None
    instance_ids: list[Annotated[Count, Field(lt=2**30)]] = []
    final_map: JsonObject | None = None
    replies: list[str] | None = None
    response: str | None = None  # a whole episode's text, as another trainer decodes it
    extra_info: JsonObject | str | None = None  # of a released RL row, which holds the case

    def case(self, case_id: object, library: Library) -> Case:
        if self.extra_info and not self.query:
            with located("extra_info"):
                return case_of_row(str(case_id), self.extra_info, library)
        route = self.route or ("generate" if self.init_map is None else "refine")
        if not self.query and route not in ("generate", "refine"):
            raise InputError(f"route: expected generate or refine, or else a query, not {route!r}")
        query, source, ids = self.query or {"task_setting": route}, self.init_map, self.instance_ids
        if source is None and route_of(query) != "generate":
            raise InputError("init_map is missing")
        places = ("query", "init_map", "component_info")
        case = build_case(str(case_id), query, source or {}, self.component_info, library, places)
        if not ids:
            return case
        if not len(ids) == len(set(ids)) == case.world.capacity:
            raise InputError("instance_ids: expected a different id for each element of init_map")
        return replace(
            case, world=maps.read_world(case.source, case.catalog, case.extend_scale, ids)
        )


def read_line(line: str, number: int, place: str, library: Library) -> FinishedCase | Unreadable:
    case_id = number
    try:
        with located(place):
            written = validated(JsonObject, parse_json(line))
            case_id, record = written.get("id", number), validated(CaseRecord, written)
            return with_final(case_id, record.case(case_id, library), record.final_map, "final_map")
    except InputError as error:
        return Unreadable(case_id, error)


def with_final(
    case_id: object, case: Case, final_map: maps.Map | None, place: object
) -> FinishedCase:
    if final_map is None:
        raise InputError(f"{place} is missing")
    with located(place):
        return FinishedCase(
            case_id, case, maps.read_world(final_map, case.catalog, case.extend_scale)
        )
