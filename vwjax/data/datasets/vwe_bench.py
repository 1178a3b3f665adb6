"""A dataset in VWE-Bench's layout. Files are found by name, wherever they are beneath the top."""

import functools
from collections import Counter
from collections.abc import Callable, Hashable
from pathlib import PurePosixPath
from typing import Any

from vwjax.data import case_files, maps
from vwjax.data.case import Case
from vwjax.data.case_files import INIT_MAP, QUERY
from vwjax.data.datasets.actors import PCG_SCENE, map_of_actors
from vwjax.data.datasets.dataset import Dataset
from vwjax.data.datasets.locations import Folder
from vwjax.data.datasets.parquet import RlPromptFile
from vwjax.data.datasets.vwe_assets import CARDS, ITEM_INFOS, read_vwe_library
from vwjax.data.library import Library
from vwjax.data.solutions import with_solution
from vwjax.utils.errors import InputError, located
from vwjax.utils.files import JsonObject, read_json
from vwjax.utils.records import OnError, read_model

_SPLITS, _SEEDS = ("sft", "rl", "test"), "seed_3dworld"
_PARQUET_SPLITS: dict[tuple[str, ...], str] = {
    ("rl", "train.parquet"): "rl",
    ("rl", "test.parquet"): "rl-val",
}
_SIDE_FILES = (case_files.CAMERAS, case_files.SCATTER)
_CASE_FILES = (QUERY, INIT_MAP, case_files.COMPONENTS, case_files.OPERATIONS, *_SIDE_FILES)


class VweBench(Dataset):
    def __init__(self, files: Folder, on_error: OnError = None) -> None:
        self.name, self.files, self._on_error = files.name, files, on_error
        self._present = set(files.paths)
        paths = list(map(PurePosixPath, files.paths))
        self.seeds = _by_id({p.parent for p in paths if p.name == PCG_SCENE and _SEEDS in p.parts})
        groups: dict[str, set[PurePosixPath]] = {}
        for path in paths:
            if path.name in (QUERY, INIT_MAP) and _SEEDS not in path.parts:
                split = next((part for part in path.parts[-3::-1] if part in _SPLITS), "other")
                groups.setdefault(split, set()).add(path.parent)
        if "other" in groups and "test" not in groups:  # a plain folder of cases
            groups["test"] = groups.pop("other")
        self.folders = {split: _by_id(folders) for split, folders in groups.items()}
        self._parquet = {
            _PARQUET_SPLITS[p.parts[-2:]]: p for p in paths if p.parts[-2:] in _PARQUET_SPLITS
        }
        self._prompts = functools.cache(self._open_prompts)
        known = {*self.folders, *self._parquet}
        self.splits = tuple(
            each for each in ("sft", "rl", "rl-val", "test", "other") if each in known
        )
        if not (known or self.seeds or any(path.name in (CARDS, ITEM_INFOS) for path in paths)):
            raise InputError(
                f"{self.name}: not a dataset; it has no dataset.json, case or asset table"
            )

    @functools.cached_property
    def library(self) -> Library:
        return read_vwe_library(self.files, self._on_error)

    def fetch_cases(
        self, folders: list[PurePosixPath], names: tuple[str, ...] = _CASE_FILES
    ) -> None:
        wanted = [folder / name for folder in folders for name in names]
        wanted += [
            folder.parent / name for folder in folders for name in names if name in _SIDE_FILES
        ]
        self.files.fetch(self._present.intersection(map(PurePosixPath.as_posix, wanted)))

    def _open_prompts(self, split: str) -> RlPromptFile:
        self.files.fetch([self._parquet[split].as_posix()])
        return RlPromptFile(self.files.root / self._parquet[split])

    def _digest(self) -> str:
        names = (*_CASE_FILES, CARDS, ITEM_INFOS, *(path.name for path in self._parquet.values()))
        return self.files.digest([p for p in self.files.paths if PurePosixPath(p).name in names])

    def _ids(self, split: str) -> JsonObject:
        return self._prompts(split).rows if split in self._parquet else self.folders[split]

    def _queries(
        self, split: str, on_error: Callable[[InputError], JsonObject]
    ) -> dict[str, JsonObject]:
        self.fetch_cases(list(self.folders.get(split, {}).values()), (QUERY,))
        queries = {}
        for case_id, place in self._ids(split).items():
            try:
                queries[case_id] = self._query(split, place)
            except InputError as error:
                queries[case_id] = on_error(error)
        return queries

    def _query(self, split: str, place: Any) -> JsonObject:
        if split in self._parquet:
            return self._prompts(split).query(place)
        return read_model(self.files.root / place / QUERY, JsonObject)

    def _case(self, split: str, case_id: str) -> Case:
        place = self._ids(split)[case_id]
        if split in self._parquet:
            return with_solution(self._prompts(split).case(place, self.library))
        self.fetch_cases([place])
        return with_solution(case_files.read_case_from(self.files.root / place, self.library))

    def _world_ids(self) -> list[str]:
        return list(self.seeds)

    def _world(self, world_id: str) -> Case:
        self.fetch_cases([self.seeds[world_id]], (PCG_SCENE,))
        written, library = (
            read_json(path := self.files.root / self.seeds[world_id] / PCG_SCENE),
            self.library,
        )
        with located(path):
            source = map_of_actors(written, library)
        return case_files.build_case(world_id, {}, source, None, library, ("", path, ""))

    def _worlds_of(self, split: str) -> set[Hashable]:
        """Returns a key for each seed world of a split. A case does not name its seed world, so it
        is taken to be the one that has most of the case's objects in place."""
        self.fetch_cases(list(self.folders.get(split, {}).values()))
        found: set[Hashable] = set()
        for case in self.cases(split):
            places = maps.layout_of(case.source)
            votes = Counter(seed for place in places for seed in self._seeds_at.get(place, ()))
            seed, count = votes.most_common(1)[0] if votes else (None, 0)
            found.add(seed if 2 * count > len(places) else places)
        return found - {frozenset()}

    @functools.cached_property
    def _seeds_at(self) -> dict[Hashable, list[str]]:
        self.fetch_cases(list(self.seeds.values()), (PCG_SCENE,))
        seeds: dict[Hashable, list[str]] = {}
        for world_id in self.seeds:
            for place in maps.layout_of(self._world(world_id).source):
                seeds.setdefault(place, []).append(world_id)
        return seeds


def _by_id(folders: set[PurePosixPath]) -> dict[str, PurePosixPath]:
    """Returns case folders by id. A folder's id is its name, or its path where two share a name."""
    uses = Counter(folder.name for folder in folders)
    return {
        folder.name if folder.name and uses[folder.name] == 1 else folder.as_posix(): folder
        for folder in sorted(folders)
    }
