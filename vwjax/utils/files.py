"""Reading users' text and JSON files, and writing ours so that a kill leaves no half file."""

import itertools
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from vwjax.utils.errors import InputError, located

JsonObject = dict[str, Any]

MAX_FILE_BYTES = 256 * 2**20
MAX_NESTING = 100
_TOO_DEEP = f"JSON is nested too deeply; the limit is {MAX_NESTING} levels"


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_FILE_BYTES // 2**20} MiB")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None


def parse_json(text: str) -> Any:
    try:
        value = json.loads(text)
    except ValueError as error:
        raise InputError(f"not valid JSON: {error}") from None
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    if text.count("[") + text.count("{") > MAX_NESTING:
        check_nesting(value)
    return value


def check_nesting(value: object) -> None:
    level: list[Any] = [value]
    for _ in range(MAX_NESTING + 1):
        inner = (v.values() if type(v) is dict else v for v in level if type(v) in (dict, list))
        if not (level := list(itertools.chain.from_iterable(inner))):
            return
    raise InputError(_TOO_DEEP)


def read_json(path: Path) -> Any:
    text = read_text(path)
    with located(path):
        return parse_json(text)


def write_bytes(path: Path, data: bytes) -> None:
    if path.is_dir():
        raise InputError(f"{path}: is a folder; give the name of a file")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, ensure_ascii=False, indent=2) + "\n")


def check_unused(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path}: already exists and is not empty; choose another folder")


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Gives a folder to fill, which takes the name of `path` only once it is whole."""
    check_unused(path)
    path = path.resolve()
    workplace = path.with_name(f".{path.name}.partial")
    with exclusive(workplace, "command"):
        try:
            shutil.rmtree(partial := workplace / "new", ignore_errors=True)  # a killed one's
            partial.mkdir()
            yield partial
            partial.replace(path)
        finally:
            shutil.rmtree(workplace, ignore_errors=True)


@contextmanager
def exclusive(folder: Path, job: str) -> Iterator[None]:
    """Makes the folder, and keeps other processes of ours out of it."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(folder / ".lock", blocking=False).acquire()
    except filelock.Timeout:
        raise InputError(f"{folder}: another {job} is using this folder") from None
    with held:
        yield
