"""JSON and JSON Lines files that are checked against a pydantic model."""

import functools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError, model_validator

from vwjax.utils.errors import InputError, MissingFieldError, describe, located
from vwjax.utils.files import parse_json, read_json, read_text, write_text

Record = TypeVar("Record", bound=BaseModel)
Value = TypeVar("Value")
OnError = Callable[[InputError], None] | None


class Lenient(BaseModel):
    """An object in JSON that others wrote. Unknown keys are ignored, and null counts as absent."""

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, written: object) -> object:
        if not isinstance(written, dict):
            return written
        return {key: value for key, value in written.items() if value is not None}


_adapter_for = functools.cache(TypeAdapter)


def validated(expected: type[Value], written: object) -> Value:
    """Converts JSON to any type that pydantic knows, or raises an error that names the field."""
    try:
        return _adapter_for(expected).validate_python(written)  # type: ignore[arg-type]
    except ValidationError as error:
        kind = MissingFieldError if error.errors()[0]["type"] == "missing" else InputError
        raise kind(describe(error)) from None


def read_model(path: Path, expected: type[Value]) -> Value:
    written = read_json(path)
    with located(path):
        return validated(expected, written)


def read_lines(
    path: Path, read: Callable[[Any], Value], on_error: OnError = None
) -> Iterator[Value]:
    """Yields what `read` makes of each line. With `on_error`, a bad line is reported and left
    out."""
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        try:
            with located(f"{path}:{number}"):
                if line.strip():
                    yield read(parse_json(line))
        except InputError as error:
            if on_error is None:
                raise
            on_error(error)


def read_records(path: Path, model: type[Record], on_error: OnError = None) -> dict[str, Record]:
    records: dict[str, Record] = {}

    def read(written: Any) -> Any:
        record: Any = validated(model, written)
        if record.id in records:
            raise InputError(f"id: {record.id} is listed twice")
        return record

    for record in read_lines(path, read, on_error):
        records[record.id] = record
    return records


def write_records(path: Path, records: Iterable[BaseModel]) -> None:
    write_text(
        path, "".join(f"{each.model_dump_json(exclude_defaults=True)}\n" for each in records)
    )
