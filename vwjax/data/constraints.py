"""Reads the `constraints` of an open-ended query. They name assets by their cards' entities."""

import functools
from typing import Any

import numpy as np

from vwjax.data import fields
from vwjax.data.library import Library
from vwjax.data.tasks.queries import MAX_CRITERIA
from vwjax.utils.errors import InputError, located
from vwjax.verifier.constraints import (
    ANY,
    MAX_ENTITIES,
    NONE,
    Constraints,
    Rule,
    Traits,
    constraints_from_rows,
)

_RULES = {
    **dict.fromkeys(("present", "absent", "count"), Rule.COUNT),
    "near": Rule.NEAR,
    "inside": Rule.INSIDE,
    "untouched": Rule.UNTOUCHED,
}


@functools.lru_cache(maxsize=4)
def _numbers(library: Library) -> tuple[dict[str, int], dict[str, int]]:
    """Of its entities, and of its colours."""
    entities, colours = ({getattr(c, key) for c in library.cards} for key in ("entity", "colour"))
    return (
        {name: number for number, name in enumerate(sorted(entities))},
        {name: number for number, name in enumerate(sorted(colours - {None}))},
    )


@functools.lru_cache(maxsize=4)
def traits_of(library: Library) -> Traits:
    (entities, colours), cards = _numbers(library), library.cards
    columns: dict[str, Any] = {
        "entity": np.array([*(entities[card.entity] for card in cards), NONE], np.int32),
        "colour": np.array([*(colours.get(card.colour or "", NONE) for card in cards), NONE], "i4"),
        "size": np.array([*(asset.size for asset in library.assets), (0, 0, 0)], np.float32),
    }
    return Traits(**columns)


def read_constraints(query: dict[str, Any], library: Library) -> Constraints | None:
    listed = fields.get(query, "constraints", fields.sequence, [])
    if len(listed) > MAX_CRITERIA:
        raise InputError(f"constraints: {len(listed)} given; the limit is {MAX_CRITERIA}")
    rows = []
    for index, constraint in enumerate(listed):
        with located(f"constraints[{index}]"):
            rows.append(_read_constraint(fields.mapping(constraint), library))
    return constraints_from_rows(rows) if rows else None


def _read_constraint(written: dict[str, Any], library: Library) -> dict[str, Any]:
    entities, colours = _numbers(library)
    get = functools.partial(fields.get, written)

    def known(numbers: dict[str, int], name: Any) -> int:
        if fields.text(name) not in numbers:
            raise InputError(f"no asset's card has {name!r}")
        return numbers[name]

    def several(names: Any) -> list[int]:
        if len(fields.sequence(names)) > MAX_ENTITIES:
            raise InputError(f"{len(names)} given; the limit is {MAX_ENTITIES}")
        return [known(entities, name) for name in names] + [NONE] * (MAX_ENTITIES - len(names))

    kind = get("type", fields.text)
    if kind not in _RULES:
        raise InputError(f"type: expected one of {', '.join(_RULES)}, not {kind!r}")
    if kind == "untouched":
        return {"rule": Rule.UNTOUCHED, "entities": get("except", several, several([]))}
    row: dict[str, Any] = {
        "rule": _RULES[kind],
        "entities": get("entities", several),
        "colour": get("colour", functools.partial(known, colours), ANY),
        "least": 0 if kind == "absent" else get("least", fields.count, int(kind != "count")),
        "most": 0 if kind == "absent" else get("most", fields.count, 2**31 - 1),
    }
    if kind == "near":
        row["anchor"] = get("to", functools.partial(known, entities))
        row["gap"] = get("within", fields.number)
    if kind == "inside":
        row["zone"] = get("zone", _rectangle)
    return row


def _rectangle(corners: Any) -> np.ndarray:
    if [len(fields.sequence(corner)) for corner in fields.sequence(corners)] != [2, 2]:
        raise InputError("expected two corners, each of x and y")
    return np.sort([[fields.number(n) for n in corner] for corner in corners], axis=0)
