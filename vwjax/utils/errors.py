"""The errors that reach users as a message."""

import reprlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

_PROBLEMS_SHOWN = 5


class InputError(ValueError):
    """A file, flag or setting is wrong. The message names it, and says why."""


class MissingFieldError(InputError):
    """A JSON object lacks a required field."""


class ServiceError(RuntimeError):
    """A server has failed past its retries, or gives answers that cannot be trusted."""


@contextmanager
def located(place: object) -> Iterator[None]:
    """Prefixes any `InputError` raised inside with the file or field that was being read."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{place}: {error}") from None


def describe(error: "ValidationError") -> str:
    """Names each field that failed validation, and says why."""
    problems = []
    for each in error.errors()[:_PROBLEMS_SHOWN]:
        parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in each["loc"])
        field, cause = "".join(parts).removeprefix("."), each["msg"].removeprefix("Value error, ")
        if each["type"] in ("model_type", "dict_type"):  # pydantic would name a class of ours
            cause = "Input should be an object"
        cause = cause.replace(" after validation", "")
        if each["type"].endswith(("_type", "_number")):
            cause += f", not {reprlib.repr(each['input'])}"
        is_missing = each["type"] == "missing"
        problems.append(
            f"{field} is missing" if is_missing else ": ".join(filter(None, [field, cause]))
        )
    return "; ".join(problems)
