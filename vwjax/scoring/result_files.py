"""Reads finished cases from JSON: an initial map, a query and a final map."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from vwjax.data import fields, maps
from vwjax.data.case import Case
from vwjax.data.case_files import build_case
from vwjax.data.library import Library
from vwjax.data.tasks.queries import IncompleteCriterionError, route_of
from vwjax.sim.world import World
from vwjax.utils.errors import InputError, located
from vwjax.utils.files import parse_json


@dataclass(frozen=True)
class Result:
    id: Any
    case: Case
    final: World


@dataclass(frozen=True)
class Unreadable:
    id: Any
    error: InputError

    @property
    def incomplete_criterion(self) -> bool:
        return isinstance(self.error, IncompleteCriterionError)


def read_line(line: str, number: int, place: str, library: Library) -> Result | Unreadable:
    case_id: Any = number
    try:
        with located(place):
            record = fields.mapping(parse_json(line))
            case_id = record.get("id", number)
            case = case_of_record(record, case_id, library)
            final = fields.get(record, "final_map", fields.mapping)
            return with_final(case_id, case, final, "final_map")
    except InputError as error:
        return Unreadable(case_id, error)


def case_of_record(record: dict[str, Any], case_id: Any, library: Library) -> Case:
    def get(key: str, *default: Any, check: Callable[[Any], Any] = fields.mapping) -> Any:
        return fields.get(record, key, check, *default)

    query = get("query", None) or _query_of(get("route", None, check=fields.text), record)
    source = get("init_map", {}) if route_of(query) == "generate" else get("init_map")
    places = ("query", "init_map", "component_info")
    case = build_case(str(case_id), query, source, get("component_info", None), library, places)
    ids = get("instance_ids", None, check=lambda each: [*map(fields.count, fields.sequence(each))])
    if not ids:
        return case
    if not len(ids) == len(set(ids)) == case.world.capacity or max(ids) >= 2**30:
        raise InputError("instance_ids: expected a different one for each element of init_map")
    return replace(case, world=maps.read_world(source, case.catalog, case.extend_scale, ids))


def _query_of(route: str | None, record: dict[str, Any]) -> dict[str, Any]:
    """A line for the physical checks alone gives a route in place of a query."""
    if route is None:
        route = "generate" if record.get("init_map") is None else "refine"
    if route not in ("generate", "refine"):
        raise InputError(f"route: expected generate or refine, or else a query, not {route!r}")
    return {"task_setting": route}


def with_final(case_id: Any, case: Case, final_map: Any, place: object) -> Result:
    with located(place):
        return Result(case_id, case, maps.read_world(final_map, case.catalog, case.extend_scale))
