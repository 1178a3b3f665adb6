"""Checks on single values in users' JSON. Each returns the value or says what is wrong."""

import reprlib
from collections.abc import Callable
from typing import Any, TypeVar

from vwjax.sim.world import MAX_MAGNITUDE
from vwjax.utils.errors import InputError

Value = TypeVar("Value")

_REQUIRED: Any = object()


class MissingFieldError(InputError):
    pass


def get(
    record: dict[str, Any], key: str, check: Callable[[Any], Value], default: Any = _REQUIRED
) -> Value:
    """The checked field. A null one counts as absent."""
    if record.get(key) is None:
        if default is _REQUIRED:
            raise MissingFieldError(f"{key} is missing")
        return default
    try:
        return check(record[key])
    except InputError as error:
        raise InputError(f"{key}: {error}") from None


def _wrong(expected: str, value: Any) -> InputError:
    return InputError(f"expected {expected}, not {reprlib.repr(value)}")


def mapping(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise _wrong("an object", value)
    return value


def sequence(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise _wrong("a list", value)
    return value


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise _wrong("text", value)
    return value


def number(value: Any) -> float:
    if type(value) not in (int, float) or not abs(value) <= MAX_MAGNITUDE:
        raise _wrong(f"a number within ±{MAX_MAGNITUDE:g}", value)
    return value


def count(value: Any) -> int:
    if number(value) != int(value) or not 0 <= value < 2**31:
        raise _wrong("a whole number from 0 to 2147483647", value)
    return int(value)


def point(value: Any) -> list[float]:
    if len(sequence(value)) != 3:
        raise _wrong("three numbers", value)
    return [number(entry) for entry in value]


def padded_point(value: Any) -> list[float]:
    """The first three numbers, with 0 for any that are missing."""
    return [*map(number, sequence(value)), 0, 0, 0][:3]


def angles(value: Any) -> list[float]:
    """[rx, ry, rz], or a bare yaw."""
    return padded_point(value) if isinstance(value, list) else [0, 0, number(value)]


def asset_id(value: Any) -> str:
    """VWE-Bench's ids have five digits, and spreadsheets strip their leading zeros."""
    written = value.strip() if isinstance(value, str) else str(count(value))
    return written.zfill(5) if written.isdecimal() else written
