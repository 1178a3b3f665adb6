"""Reads a query's `place` constraint, which says what makes its kind of place."""

from typing import Any, Literal

import numpy as np
from pydantic import Field

from vwjax.data.constraints import card_numbers, constraint_of_type
from vwjax.data.library import Library
from vwjax.data.value_types import Count
from vwjax.utils.errors import InputError, located
from vwjax.utils.files import JsonObject
from vwjax.utils.records import Lenient, validated
from vwjax.verifier.places import CHECKS, MAX_PARTS, Place, Role

_ROLES = {
    "floors": Role.GROUND,
    "ways": Role.GROUND | Role.WAY,
    "squares": Role.GROUND | Role.SQUARE,
    "waters": Role.WATER,
    "afloat": Role.AFLOAT,
    "crossing": Role.CROSSING,
    "fronts": Role.FRONT,
    "may_front": Role.MAY_FRONT,
    "foreign": Role.FOREIGN,
}


class _WrittenPlace(Lenient):
    parts: list[list[str]] = Field(default=[], max_length=MAX_PARTS)
    roles: dict[Literal[tuple(_ROLES)], list[str]] = {}  # type: ignore[valid-type]
    kinds: Count = Field(default=8, ge=1)
    checks: list[Literal[CHECKS]] = list(CHECKS)  # type: ignore[valid-type]


def read_place(query: JsonObject, library: Library) -> Place | None:
    if not (found := constraint_of_type(query, "place")):
        return None
    with located(found[0]):
        return _place_of(validated(_WrittenPlace, found[1]), library)


def no_place(library: Library) -> Place:
    """Returns padding for a batch in which other cases have a place."""
    return _place_of(_WrittenPlace(checks=[]), library)


def _place_of(written: _WrittenPlace, library: Library) -> Place:
    numbers, _ = card_numbers(library)

    def numbered(names: list[str], field: str) -> list[int]:
        if unknown := [name for name in names if name not in numbers]:
            raise InputError(f"{field}: no asset's card has {unknown[0]!r}")
        return [numbers[name] for name in names]

    roles: Any = np.zeros(len(numbers) + 1, np.int32)
    for key, names in written.roles.items():
        roles[numbered(names, f"roles.{key}")] |= int(_ROLES[key])
    parts: Any = np.zeros((MAX_PARTS, len(roles)), bool)
    for row, names in zip(parts, written.parts, strict=False):
        row[numbered(names, "parts")] = True
    checked: Any = np.isin(CHECKS, written.checks)
    kinds: Any = np.int32(written.kinds)
    return Place(roles=roles, parts=parts, kinds=kinds, checked=checked)
