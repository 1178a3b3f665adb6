"""The errors that reach users as a message."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

_PROBLEMS_SHOWN = 5


class InputError(ValueError):
    """A file, flag or setting is wrong. The message names it and the cause."""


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
    return "; ".join(
        ": ".join(filter(None, [".".join(map(str, each["loc"])), each["msg"]]))
        for each in error.errors()[:_PROBLEMS_SHOWN]
    ).replace("Value error, ", "")
