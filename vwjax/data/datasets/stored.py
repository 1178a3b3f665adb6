"""Reads and writes a built dataset: a library with cards, and JSON Lines files of worlds and
queries."""

import functools
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from vwjax.data import library_files, maps
from vwjax.data.case import Case
from vwjax.data.datasets.dataset import Dataset
from vwjax.data.datasets.hard_records import HardRecord
from vwjax.data.datasets.records import QueryRecord, WorldRecord, case_from_record, case_on
from vwjax.data.library import Library
from vwjax.data.queries import HARD, TRAINING_SPLITS
from vwjax.data.themes import THEMES, Theme, builtin_themes, check_names, read_themes
from vwjax.utils.digests import Inputs, digest_of, digest_of_path
from vwjax.utils.errors import InputError, located
from vwjax.utils.files import JsonObject, read_json, write_json, write_text
from vwjax.utils.records import read_records, validated, write_records

HEADER, WORLDS, QUERIES = "dataset.json", "worlds.jsonl", "queries.jsonl"
HARD_QUERIES = "hard.jsonl"


class _Header(BaseModel):
    version: Literal[1, 2, 3, 4, 5]
    held_out_assets: frozenset[str] = frozenset()  # the ids that training never uses


def write_dataset(
    folder: Path,
    header: JsonObject,
    library: Library,
    meshes_from: Path | None,
    worlds: Sequence[WorldRecord],
    queries: Sequence[QueryRecord],
    hard: Sequence[HardRecord] | None,
    themes: str,
) -> None:
    """Writes a dataset's folder. `meshes_from` is the library's own folder, if it has one, and
    `themes` is the text of any file of themes."""
    library_files.write_library(folder, library, meshes_from)
    if themes:
        write_text(folder / THEMES, themes)
    write_records(folder / WORLDS, worlds)
    write_records(folder / QUERIES, queries)
    if hard is not None:
        write_records(folder / HARD_QUERIES, hard)
    write_json(folder / HEADER, {**header, "version": 5})


class StoredDataset(Dataset):
    def __init__(
        self,
        folder: Path,
        on_error: Callable[[InputError], None] | None = None,
        write_hard: Callable[["StoredDataset"], None] | None = None,
    ) -> None:
        """Reads a dataset's folder. With `on_error`, a line that cannot be read is reported and
        left out. `write_hard` writes the hard split, if the folder lacks it when it is needed."""
        self.name, self.folder = str(folder), folder
        self._on_error, self._write_hard = on_error, write_hard
        self.header = read_json(folder / HEADER)
        with located(folder / HEADER):
            header = validated(_Header, self.header)
        self.held_out_assets, self._has_hard_file = header.held_out_assets, header.version >= 5
        self.worlds = read_records(folder / WORLDS, WorldRecord, on_error)
        self.records: dict[str, dict[str, QueryRecord]] = {}
        for record in read_records(folder / QUERIES, QueryRecord, on_error).values():
            if record.world in self.worlds:
                self.records.setdefault(self.worlds[record.world].split, {})[record.id] = record
                continue
            missing = InputError(
                f"{folder / QUERIES}: {record.id}: world: there is no {record.world}"
            )
            if on_error is None:
                raise missing
            on_error(missing)
        self.splits = tuple(self.records) + (HARD,) * bool(write_hard or self.hard)

    @functools.cached_property
    def hard(self) -> dict[str, HardRecord]:
        path = self.folder / HARD_QUERIES
        if self._write_hard and not path.exists():
            self._write_hard(self)
        return read_records(path, HardRecord, self._on_error) if self._has_hard_file else {}

    @functools.cached_property
    def library(self) -> Library:
        return library_files.read_library(self.folder)

    @functools.cached_property
    def themes(self) -> dict[str, Theme]:
        """The themes that it was built from. A dataset with no file of them was built from the
        built-in ones if its library has their entities, and otherwise from none."""
        if (self.folder / THEMES).exists():
            return read_themes(self.folder / THEMES)
        try:
            check_names(builtin_themes(), self.library)
        except InputError:
            return {}
        return builtin_themes()

    def _digest(self) -> str:
        return self._digest_of([WORLDS, QUERIES] + [HARD_QUERIES] * (HARD in self.splits))

    def _digests(self, name: str) -> Inputs:
        """Returns a digest without the hard split too, if that may be unbuilt."""
        if not self._write_hard:
            return super()._digests(name)
        whole = super()._digests(name) if (self.folder / HARD_QUERIES).exists() else {}
        return whole | {f"{name}, outside its hard split,": self._digest_of([WORLDS, QUERIES])}

    def _digest_of(self, names: list[str]) -> str:
        files = [digest_of_path(self.folder / name) for name in names]
        return digest_of([files, self.library.digest])

    def _ids(self, split: str) -> JsonObject:
        return self.hard if split == HARD else self.records[split]

    def _queries(
        self, split: str, on_error: Callable[[InputError], JsonObject]
    ) -> dict[str, JsonObject]:
        return {case_id: record.query for case_id, record in self._ids(split).items()}

    def _case(self, split: str, case_id: str) -> Case:
        if split == HARD:
            with located(f"{self.folder / HARD_QUERIES}: {case_id}"):
                return self.hard[case_id].case(self.library)
        record, library = self.records[split][case_id], self.library
        with located(f"{self.folder / QUERIES}: {case_id}"):
            case = case_from_record(record, self.worlds[record.world], library)
        return self.for_training(case) if split in TRAINING_SPLITS else case

    def for_training(self, case: Case) -> Case:
        """Keeps the held-out assets out of a case's searches and adds, and returns the case."""
        case.catalog.withheld = self._held_out_indices
        return case

    @functools.cached_property
    def _held_out_indices(self) -> frozenset[int]:
        assets = enumerate(self.library.assets)
        return frozenset(index for index, asset in assets if asset.id in self.held_out_assets)

    def _world_ids(self) -> list[str]:
        return list(self.worlds)

    def _world(self, world_id: str) -> Case:
        world, library = self.worlds[world_id], self.library
        with located(self.folder / WORLDS):
            return case_on(world.map, world_id, {"theme": world.theme}, world, library)

    def _worlds_of(self, split: str) -> set[Hashable]:
        if split == HARD:
            return {maps.layout_of(record.map) for record in self.hard.values()}
        used = {record.world for record in self.records[split].values()}
        return {maps.layout_of(self.worlds[world_id].map) for world_id in used}
