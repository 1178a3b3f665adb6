"""Reads finished cases from JSON: an initial map, a query and a final map."""

from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import Field

from vwjax.data import maps
from vwjax.data.case import Case
from vwjax.data.case_files import build_case
from vwjax.data.datasets.parquet import case_of_row
from vwjax.data.library import Library, builtin_library
from vwjax.data.places import theme_named
from vwjax.data.queries import IncompleteCriterionError, route_of
from vwjax.data.value_types import Count
from vwjax.data.variants import benchmark_library
from vwjax.sim.world import World
from vwjax.utils.errors import InputError, located
from vwjax.utils.files import JsonObject, parse_json
from vwjax.utils.records import Lenient, validated


@dataclass(frozen=True)
class FinishedCase:
    id: object
    case: Case
    final: World
    is_place: bool = False  # its theme's checks give its `total_reward`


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
    theme: str | None = None  # the kind of place that it is scored as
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


def read_line(
    line: str, number: int, place: str, library: Library | None, theme: str | None = None
) -> FinishedCase | Unreadable:
    """Reads one result from a line of JSON. A theme in the line overrides `theme`."""
    case_id = number
    try:
        with located(place):
            written = validated(JsonObject, parse_json(line))
            case_id, record = written.get("id", number), validated(CaseRecord, written)
            is_verified = route_of(record.query or {}) == "verified"
            theme = (None if is_verified else record.theme) or theme
            case = record.case(case_id, library or _default_library(record.final_map, theme))
            return as_place(with_final(case_id, case, record.final_map, "final_map"), theme)
    except InputError as error:
        return Unreadable(case_id, error)


def _default_library(final_map: maps.Map | None, theme: str | None) -> Library:
    """Chooses a library for a result that names none. The built-in themes are made of the built-in
    benchmark's assets."""
    ids = {maps.written_id(each) for _, each in maps.elements(final_map or {})} if theme else None
    is_generated = ids is None or ids & builtin_library().index_of_id.keys()
    return builtin_library() if is_generated else benchmark_library()


def as_place(result: FinishedCase, theme: str | None) -> FinishedCase:
    """Returns the case with a theme's checks as its only constraint, if there is a theme."""
    if theme is None:
        return result
    case, assets = result.case, result.final.asset
    if len(assets) and not ((assets >= 0) & (assets < len(case.library.assets))).any():
        raise InputError("none of its objects is in the library; name the right one with --data")
    asked = {"theme": theme_named(theme, case.library).name, "constraints": [{"type": "place"}]}
    query = case.query | asked | {"verifier_type": "unverified"}
    return replace(result, case=replace(case, query=query), is_place=True)


def with_final(
    case_id: object, case: Case, final_map: maps.Map | None, place: object
) -> FinishedCase:
    if final_map is None:
        raise InputError(f"{place} is missing")
    with located(place):
        return FinishedCase(
            case_id, case, maps.read_world(final_map, case.catalog, case.extend_scale)
        )
