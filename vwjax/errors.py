"""The error that users can mend themselves."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A file, flag or setting is wrong. The message names it and the cause."""


@contextmanager
def located(place: object) -> Iterator[None]:
    """Prefixes any `InputError` raised inside with the file or field that was being read."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{place}: {error}") from None
