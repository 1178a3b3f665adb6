"""VWE-Bench's two kinds of parquet file: RL prompts, and SFT trajectories."""

import functools
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from PIL import Image
from pydantic import BeforeValidator

from vwjax.data.case import Case
from vwjax.data.case_files import CAMERAS, SCATTER, build_case, with_side_file
from vwjax.data.library import Library
from vwjax.utils.errors import InputError, located
from vwjax.utils.extras import require
from vwjax.utils.files import JsonObject, parse_json
from vwjax.utils.pictures import as_rgba
from vwjax.utils.records import Lenient, validated

IMAGE_MARK = "<image>"


class Table:
    """Some columns of a file, read a row group at a time."""

    def __init__(self, path: Path, columns: list[str]) -> None:
        self.path, self._columns = path, columns
        parquet = require("pyarrow.parquet", "parquet")
        with self._reporting():
            self._file = parquet.ParquetFile(path)
        if missing := [name for name in columns if name not in self._file.schema_arrow.names]:
            raise InputError(f"{path}: has no column {missing[0]}")
        groups = map(self._file.metadata.row_group, range(self._file.num_row_groups))
        self._starts = np.cumsum([0, *(group.num_rows for group in groups)])
        self._group = functools.lru_cache(maxsize=2)(self._file.read_row_group)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def row(self, number: int) -> JsonObject:
        group = int(np.searchsorted(self._starts, number, "right")) - 1
        with self._reporting():
            rows = self._group(group, tuple(self._columns))
            return rows.slice(number - self._starts[group], 1).to_pylist()[0]

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            raise InputError(f"{self.path}: not a readable parquet file: {error}") from None


def _value(stored: object) -> Any:
    """Decodes a field, which may be JSON text. Otherwise it drops the nulls that parquet fills in
    for other rows' keys."""
    if isinstance(stored, str) and stored.lstrip().startswith(("{", "[")):
        return parse_json(stored)
    return _without_nulls(stored) if stored != "" else None


def _field(record: JsonObject, key: str) -> Any:
    with located(key):
        return _value(record.get(key))


def _without_nulls(value: object) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


class _ExtraInfo(Lenient):
    user_query: Annotated[JsonObject | str, BeforeValidator(_value)]
    verifier_type: str = "unverified"


class RlPromptFile:
    """The rows of an RL file. Only `extra_info` is read, since vwjax draws its own views."""

    def __init__(self, path: Path) -> None:
        self._table = Table(path, ["extra_info"])
        self.rows = {f"{number:04}": number for number in range(len(self._table))}

    def query(self, number: int) -> JsonObject:
        with self._reading(number) as info:
            return _query_of(info)

    def case(self, number: int, library: Library) -> Case:
        with self._reading(number) as info:
            return case_of_row(f"{number:04}", info, library)

    @contextmanager
    def _reading(self, number: int) -> Iterator[JsonObject]:
        row = self._table.row(number)
        with located(f"{self._table.path}: row {number}"):
            yield validated(JsonObject, _field(row, "extra_info"))


def case_of_row(case_id: str, extra_info: object, library: Library) -> Case:
    """Reads the `extra_info` of an RL row, as an object or as JSON text."""
    info = validated(JsonObject, _value(extra_info))
    source, components = _field(info, "init_map") or {}, _field(info, "component_info")
    places = ("user_query", "init_map", "component_info")
    case = build_case(case_id, _query_of(info), source, components, library, places)
    for name in (CAMERAS, SCATTER):
        if written := _field(info, key := name.removesuffix(".json")):
            with located(key):
                case = with_side_file(case, name, written)
    return case


def _query_of(info: JsonObject) -> JsonObject:
    """Builds a row's query. Its own route and criteria take precedence, as in the released
    trainer."""
    read = validated(_ExtraInfo, info)
    asked, route = read.user_query, read.verifier_type
    query = {"user_query": asked, "description": asked} if isinstance(asked, str) else asked
    query = query | {k: info[k] for k in ("query_tag", "query_type") if info.get(k)}
    if criteria := _field(info, "verification_criteria"):
        query["verification_criteria"] = criteria
    setting = "generate" if route == "onestep_scene" else "refine"
    return query | {"task_setting": setting, "verifier_type": route}


@dataclass(frozen=True)
class TrajectoryTurn:
    seen: str
    images: list[Image.Image]
    images_at: int  # where in `seen` they stand
    reply: str


class _Message(Lenient):
    role: str
    content: str = ""


class _Conversation(Lenient):
    messages: Annotated[list[_Message], BeforeValidator(_value)]
    images: list[object] = []


class Trajectories:
    """The rows of an SFT file."""

    def __init__(self, path: Path) -> None:
        self._table = Table(path, ["messages", "images"])
        if not len(self._table):
            raise InputError(f"{path}: has no rows")

    def __len__(self) -> int:
        return len(self._table)

    def read(self, number: int) -> tuple[str, list[TrajectoryTurn]]:
        """Returns a row's system prompt and turns."""
        row = self._table.row(number)
        with located(f"{self._table.path}: row {number}"):
            read = validated(_Conversation, row)
            images = list(map(_image, read.images))
            system, seen, turns = "", [], []
            for message in read.messages:
                role, content = message.role, message.content
                if role == "system":
                    system = content
                elif role != "assistant":
                    seen.append(content)
                else:
                    before, *after = "\n".join(seen).split(IMAGE_MARK)
                    if len(after) > len(images):
                        raise InputError(f"images: fewer than the messages' {IMAGE_MARK} marks")
                    shown, images, seen = images[: len(after)], images[len(after) :], []
                    turns.append(
                        TrajectoryTurn(before + "".join(after), shown, len(before), content)
                    )
            if len(images) != "".join(seen).count(IMAGE_MARK):
                raise InputError(f"images: more than the messages' {IMAGE_MARK} marks")
            if not turns:
                raise InputError("messages: none of them is from the assistant")
            return system, turns


@contextmanager
def trajectory_writer(path: Path) -> Iterator[Callable[[list[JsonObject]], object]]:
    """Gives a function that appends rows. The file appears only when it is whole."""
    arrow, parquet = require("pyarrow", "parquet"), require("pyarrow.parquet", "parquet")
    text = arrow.string()
    schema = arrow.schema(
        {
            "messages": arrow.list_(arrow.struct({"role": text, "content": text})),
            "images": arrow.list_(arrow.struct({"bytes": arrow.binary()})),
            **dict.fromkeys(("tools", "case", "calls_by", "written_by"), text),
        }
    )
    partial = path.with_suffix(".partial")
    with parquet.ParquetWriter(partial, schema) as file:
        # A row is a group of its own, as training reads them in a random order.
        yield lambda rows: rows and file.write_table(arrow.Table.from_pylist(rows, schema), 1)
    partial.replace(path)


def _image(stored: Any) -> Image.Image:
    try:
        data = stored["bytes"] if isinstance(stored, dict) else stored
        return as_rgba(Image.open(io.BytesIO(data))).convert("RGB")
    except (OSError, KeyError, TypeError, Image.DecompressionBombError):
        raise InputError("images: an entry is not the bytes of a picture") from None
