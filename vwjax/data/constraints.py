"""Reads the `constraints` of an open-ended query. They name assets by their cards' entities."""

from typing import Literal

import numpy as np
from pydantic import Field

from vwjax.data.library import Library
from vwjax.data.queries import MAX_CRITERIA
from vwjax.data.traits import card_numbers
from vwjax.data.value_types import Count, Number
from vwjax.sim.world import unstack
from vwjax.utils.errors import InputError, located
from vwjax.utils.files import JsonObject
from vwjax.utils.records import Lenient, validated
from vwjax.verifier.constraints import (
    ANY,
    MAX_ENTITIES,
    NONE,
    Constraints,
    Rule,
    constraints_from_rows,
)

_NO_LIMIT = 2**31 - 1
_RULES = {
    **dict.fromkeys(("present", "absent", "count"), Rule.COUNT),
    "near": Rule.NEAR,
    "inside": Rule.INSIDE,
    "untouched": Rule.UNTOUCHED,
}


class _Constraint(Lenient):
    type: Literal[
        "present", "absent", "count", "near", "inside", "untouched", "place", "match", "goal"
    ]
    entities: list[str] | None = Field(default=None, max_length=MAX_ENTITIES)
    spared: list[str] = Field(default=[], alias="except", max_length=MAX_ENTITIES)
    colour: str | None = None
    least: Count | None = None
    most: Count = _NO_LIMIT
    to: str | None = None
    within: Number | None = None
    zone: tuple[tuple[Number, Number], tuple[Number, Number]] | None = None
    companions: list[str] = Field(default=[], max_length=MAX_ENTITIES)
    loose: bool = False
    evident: bool = False


class _ConstrainedQuery(Lenient):
    constraints: list[_Constraint] = Field(default=[], max_length=MAX_CRITERIA)


def constraint_of_type(query: JsonObject, kind: str) -> tuple[str, JsonObject] | None:
    """Returns a query's only constraint of this type, and its place for error messages."""
    listed = query.get("constraints")
    found = [
        (f"constraints[{index}]", each)
        for index, each in enumerate(listed if isinstance(listed, list) else ())
        if isinstance(each, dict) and each.get("type") == kind
    ]
    if len(found) > 1:
        raise InputError(f"{found[1][0]}: a query may have only one constraint of type {kind}")
    return next(iter(found), None)


def read_constraints(query: JsonObject, library: Library) -> Constraints | None:
    rows = []
    for index, constraint in enumerate(validated(_ConstrainedQuery, query).constraints):
        with located(f"constraints[{index}]"):
            rows.append(_row_of(constraint, library))
    return constraints_from_rows(rows) if rows else None


def _row_of(read: _Constraint, library: Library) -> dict[str, object]:
    entities, colours = card_numbers(library)

    def known(numbers: dict[str, int], name: str, field: str) -> int:
        if name not in numbers:
            raise InputError(f"{field}: no asset's card has {name!r}")
        return numbers[name]

    def several(names: list[str], field: str) -> list[int]:
        return [known(entities, name, field) for name in names] + [NONE] * (
            MAX_ENTITIES - len(names)
        )

    if read.type in ("place", "match", "goal"):
        return {"rule": Rule.PADDING}
    if read.type == "untouched":
        return {"rule": Rule.UNTOUCHED, "entities": several(read.spared, "except")}
    for key in ("entities", *{"near": ("to", "within"), "inside": ("zone",)}.get(read.type, ())):
        if getattr(read, key) is None:
            raise InputError(f"{key} is missing")
    least = int(read.type != "count") if read.least is None else read.least
    return {
        "rule": _RULES[read.type],
        "entities": several(read.entities or [], "entities"),
        "colour": ANY if read.colour is None else known(colours, read.colour, "colour"),
        "least": 0 if read.type == "absent" else least,
        "most": 0 if read.type == "absent" else read.most,
        "anchor": known(entities, read.to or "", "to") if read.type == "near" else NONE,
        "gap": read.within or 0,
        "zone": np.sort(read.zone or np.zeros((2, 2)), axis=0),
        "companions": several(read.companions, "companions"),
        "loose": read.loose,
        "evident": read.evident,
    }


def written_constraints(constraints: Constraints, library: Library) -> list[JsonObject]:
    """Returns one query's constraints, which are on the host, as `read_constraints` takes them."""
    entities, colours = map(list, card_numbers(library))
    written: list[JsonObject] = []
    for row in (each for each in unstack(constraints) if each.rule != Rule.PADDING):
        names = [entities[number] for number in row.entities if number != NONE]
        if row.rule == Rule.UNTOUCHED:
            written.append({"type": "untouched", "except": names})
            continue
        entry: JsonObject = {"type": Rule(int(row.rule)).name.lower(), "entities": names}
        entry |= {"least": int(row.least)}
        entry |= {"most": int(row.most)} if row.most < _NO_LIMIT else {}
        entry |= {"colour": colours[row.colour]} if row.colour != ANY else {}
        if row.rule == Rule.NEAR:
            entry |= {"to": entities[row.anchor], "within": float(row.gap)}
        written.append(entry | ({"zone": row.zone.tolist()} if row.rule == Rule.INSIDE else {}))
    return written
