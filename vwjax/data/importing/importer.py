"""Imports a folder into a library. A model that has not changed is not converted again."""

import multiprocessing
import os
import signal
import threading
import time
import unicodedata
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from vwjax.data.importing.asset_table import AssetRow
from vwjax.data.importing.conversion import (
    IMPORTER,
    convert_model,
    is_made_from,
    place_of,
    stamp_of,
)
from vwjax.data.importing.identities import known_ids, new_ids, second_formats
from vwjax.data.importing.model_file import SUFFIXES, Up
from vwjax.data.library_files import Entry, Source, has_mesh, read_index, write_index
from vwjax.data.names import is_generic
from vwjax.data.value_types import padded_id
from vwjax.native import usable_cores
from vwjax.utils.errors import InputError

_OTHER_FORMATS = (
    ".3ds",
    ".blend",
    ".dae",
    ".fbx",
    ".ply",
    ".stl",
    ".usd",
    ".usda",
    ".usdc",
    ".usdz",
)
_SAVE_EVERY_S = 2.0
_BYTES_WORTH_A_PROCESS = 8 * 2**20
_NO_CATEGORY = "imported"


@dataclass(frozen=True)
class FileImport:
    path: Path
    converted: bool = False  # false if the library had it already, or it failed
    error: str | None = None
    warnings: tuple[str, ...] = ()


class Import:
    def __init__(
        self, source: Path, out: Path, table: dict[str, AssetRow], scale: float, up: Up
    ) -> None:
        """Plans an import. `source` is a folder or one file. Assets that `out` has from elsewhere
        are kept."""
        source = source.resolve()
        self._root = source if source.is_dir() else source.parent
        self._out, self._table, self._scale, self._up = out, table, scale, up
        self._entries = {entry.id: entry for entry in read_index(out, missing_ok=True)}
        found, entries = _model_files(source), self._entries.values()
        self._ids = known_ids(found, self._root, entries)
        new = [path for path in found if path not in self._ids]
        self.second_formats = second_formats(new, self._root, entries, up)
        self.paths = [path for path in found if path not in self.second_formats]
        new = [path for path in new if path not in self.second_formats and _is_readable(path)]
        self._ids |= new_ids(new, self._root, self._entries.keys())

    @property
    def unused_rows(self) -> list[str]:
        return sorted(self._table.keys() - set(map(padded_id, self._ids.values())))

    def run(self) -> Iterator[FileImport]:
        saved_at, stale = time.monotonic(), []
        try:
            for path in self.paths:
                entry = self._entries.get(self._ids.get(path, ""))
                if entry and self._is_current(entry.source, path):
                    source = entry.source.model_copy(update={"place": place_of(path)})
                    yield self._record(path, source, converted=False)
                else:
                    stale.append(path)
            for path, result in zip(stale, self._convert_all(stale), strict=True):
                if isinstance(result, str):
                    yield FileImport(path, error=result)
                else:
                    yield self._record(path, result, converted=True)
                if time.monotonic() - saved_at > _SAVE_EVERY_S:
                    write_index(self._out, self._entries.values())
                    saved_at = time.monotonic()
        finally:
            write_index(self._out, self._entries.values())

    def _is_current(self, source: Source, path: Path) -> bool:
        is_made_alike = (source.importer, source.up) == (IMPORTER, self._up)
        is_stored = has_mesh(self._out, source)
        return is_made_alike and is_stored and is_made_from(source, path, self._root)

    def _convert_all(self, paths: list[Path]) -> Iterator[Source | str]:
        convert = partial(convert_model, root=self._root, out=self._out, up=self._up)
        size = sum(stamp_of(file)[0] for path in paths for file in (path, path.with_suffix(".bin")))
        workers = min(usable_cores(), len(paths), size // _BYTES_WORTH_A_PROCESS)
        if workers < 2:
            yield from map(convert, paths)
            return
        context = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(workers, context, _follow_parent) as pool:
            yield from pool.map(convert, paths)

    def _record(self, path: Path, source: Source, converted: bool) -> FileImport:
        asset_id = self._ids[path]
        row = self._table.get(padded_id(asset_id), AssetRow())
        *parents, stem = (self._root.name, *path.relative_to(self._root).with_suffix("").parts)
        # A download such as oak_tree/scene.glb is named by its folder.
        name = next((each for each in (stem, *parents[::-1]) if not is_generic(each)), stem)
        folders = [each for each in parents[1:] if each != name and not is_generic(each)]
        x, y, z = (float(f"{n:.6g}") for n in row.sized(np.array(source.size) * self._scale))
        self._entries[asset_id] = Entry(
            id=asset_id,
            name=row.name or unicodedata.normalize("NFC", name),
            category=row.category or (folders[-1] if folders else _NO_CATEGORY),
            size_m=(x, y, z),
            source=source,
        )
        return FileImport(path, converted, warnings=source.warnings)


def _follow_parent() -> None:
    """Makes a worker process leave Ctrl-C to its parent, and end when the parent does."""

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()


def _is_readable(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def _model_files(source: Path) -> list[Path]:
    if source.is_file():
        return [source]
    found = [
        path
        for path in sorted(source.rglob("*"))
        if path.suffix.lower() in (*SUFFIXES, *_OTHER_FORMATS)
        and not path.is_dir()
        and not any(part.startswith(".") for part in path.relative_to(source).parts)
    ]
    if not found:
        raise InputError(f"{source}: holds no glTF, GLB or OBJ file")
    return found
