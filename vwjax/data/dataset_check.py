"""Finds what is wrong with a dataset, file by file."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from vwjax.data.case import Case
from vwjax.data.case_files import COMPONENTS, INIT_MAP, QUERY
from vwjax.data.dataset_stats import shared_worlds
from vwjax.data.datasets.actors import PCG_SCENE, actors_of, read_actors
from vwjax.data.datasets.dataset import Dataset
from vwjax.data.datasets.parquet import Trajectories
from vwjax.data.datasets.stored import HARD_QUERIES, HEADER, QUERIES, StoredDataset
from vwjax.data.datasets.vwe_assets import CARDS, CORRECTIONS, ITEM_INFOS, locate
from vwjax.data.datasets.vwe_bench import VweBench
from vwjax.data.everyday import variants_of
from vwjax.data.library import Library
from vwjax.data.library_files import INDEX, read_library
from vwjax.data.names import fault_of
from vwjax.data.opening import open_leniently
from vwjax.data.queries import HARD
from vwjax.utils.errors import InputError, located
from vwjax.utils.files import JsonObject, read_json
from vwjax.utils.records import read_model

Report = Callable[[str, bool], None]  # a message that starts with the file, and if it is an error

_NO_CORRECTION = {f"correction_{axis}": 1 for axis in "xyz"} | {"normalized": True}
_PLACED_WITHIN, _SCALED_WITHIN, _TURNED_WITHIN = 0.01, 0.005, 1.0  # metres, share, degrees
_NAMED = 5


def check_dataset(source: str | Path, report: Report, meshes: bool) -> int:
    """Reports each fault, and returns the number of cases that could be read. With `meshes`, it
    reads every mesh too. Of a library with no cases, it checks the names."""
    said: set[str] = set()

    def once(message: object, is_error: bool = True) -> None:
        if str(message) not in said:  # many cases may share a broken file
            said.add(str(message))
            report(str(message), is_error)

    if (folder := Path(source)).joinpath(INDEX).is_file() and not (folder / HEADER).exists():
        _check_names(str(source), read_library(folder), once)
        return 0
    dataset = open_leniently(source, once)
    check = _Check(dataset, once)
    if check.attempt(lambda: dataset.library) is None:
        return 0
    if isinstance(dataset, VweBench):
        check.vwe_files(dataset)
    else:
        _check_names(dataset.name, dataset.library, once)
    for asset in dataset.library.assets if meshes or isinstance(dataset, StoredDataset) else ():
        check.attempt(asset.read_mesh or list)
    for world_id in dataset._world_ids():
        check.attempt(functools.partial(dataset._world, world_id))
    read = sum(check.split(split) for split in dataset.splits)
    if isinstance(dataset, StoredDataset) and not dataset.splits:
        once(f"{dataset.folder / QUERIES}: has no query")
    if not check.failed and (shared := shared_worlds(dataset)):
        once(f"{dataset.name}: {shared} seed worlds are in more than one split")
    return read


def _check_names(source: str, library: Library, report: Callable[[object, bool], None]) -> None:
    for entity, assets in variants_of(library).items():
        if fault := fault_of(entity):
            report(
                f"{source}: requests would call {_some([each.id for each in assets])} {entity!r}, "
                f"which {fault}. Give a better name with `vwjax assets import --table`",
                False,
            )


def _some(names: list[str]) -> str:
    return ", ".join(names[:_NAMED]) + f" and {len(names) - _NAMED} more" * (len(names) > _NAMED)


class _Check:
    def __init__(self, dataset: Dataset, report: Callable[[object, bool], None]) -> None:
        self._dataset, self._report, self.failed = dataset, report, False

    def attempt(self, read: Callable[[], Any]) -> Any:
        try:
            return read()
        except InputError as error:
            self.failed = True
            self._report(error, True)
            return None

    def split(self, split: str) -> int:
        read = 0
        for case_id in self.attempt(lambda: self._dataset._ids(split)) or ():
            if case := self.attempt(functools.partial(self._dataset.case, split, case_id)):
                read += 1
                self.attempt(functools.partial(self._case, case, self._namer(split, case_id)))
        return read

    def _namer(self, split: str, case_id: str) -> Callable[[str], object]:
        """Returns a function that says where this case keeps a given file, for messages."""
        dataset = self._dataset
        place = dataset._ids(split)[case_id]
        if isinstance(dataset, VweBench) and isinstance(place, PurePosixPath):
            dataset.fetch_cases([place], (PCG_SCENE,))
            return (dataset.files.root / place).joinpath
        stored = HARD_QUERIES if split == HARD else QUERIES
        file = stored if isinstance(dataset, StoredDataset) else f"{split} parquet"
        return lambda _: f"{dataset.name}/{file}: {case_id}"

    def _case(self, case: Case, file: Callable[[str], object]) -> None:
        with located(file(QUERY)):
            if not case.request.strip():
                raise InputError("has no request")
            if case.route == "verified" and not len(case.criteria.kind):
                raise InputError("verification_criteria: a verified query has none, so it scores 0")
            if case.route == "verified" and not case.solution:
                raise InputError(
                    "verification_criteria: one is of an unknown type, names an object that is "
                    "not in the map, or adds an asset that is not on offer"
                )
            _ = case.constraints
        world = case.world
        known = len(case.library.assets)
        if unknown := sorted(
            {case.catalog.name(n) for n in world.name[(world.asset < 0) | (world.asset >= known)]}
        ):
            self._report(f"{file(INIT_MAP)}: no asset table has {_some(unknown)}", False)
        offers = case.catalog.whitelist.items()
        if unknown := [o.asset_id for _, o in offers if o.asset_id not in case.library.index_of_id]:
            self._report(f"{file(COMPONENTS)}: no asset table has {_some(unknown)}", False)
        if isinstance(scene := file(PCG_SCENE), Path) and scene.is_file():
            written = read_json(scene)
            with located(scene):
                for difference in placement_differences(case, read_actors(written)):
                    self._report(f"{scene}: {difference}", False)

    def vwe_files(self, dataset: VweBench) -> None:
        files, assets = dataset.files, dataset.library.assets
        for table in (CARDS, ITEM_INFOS):
            if not (path := locate(files, table)):
                self._report(f"{dataset.name}: has no {table}", False)
            elif not path.stat().st_size:
                self._report(f"{path}: is empty", True)
        for lack, ids in (
            ("mesh, and are drawn as boxes", [a.id for a in assets if a.read_mesh is None]),
            ("card, so retrieval passes them over", [a.id for a in assets if a.card is None]),
        ):
            if ids:
                self._report(
                    f"{dataset.name}: {len(ids)} assets have no {lack}: {_some(ids)}", False
                )
        if path := locate(files, CORRECTIONS):
            self.attempt(lambda: self._corrections(path))
        for name in map(PurePosixPath, files.paths):
            if name.name == "index.json" and name.parent.name in dataset.folders:
                files.fetch([name.as_posix()])
                self.attempt(functools.partial(self._index, files.root / name, dataset))
            if name.suffix == ".parquet" and name.parent.name != "rl":
                files.fetch([name.as_posix()])
                rows = self.attempt(functools.partial(Trajectories, files.root / name))
                for number in range(len(rows or ())):
                    self.attempt(functools.partial(rows.read, number))

    def _corrections(self, path: Path) -> None:
        entries = read_model(path, dict[str, JsonObject])
        if ids := [
            key for key, each in entries.items() if each | _NO_CORRECTION != _NO_CORRECTION | each
        ]:
            self._report(f"{path}: these corrections are not applied: {_some(ids)}", False)

    def _index(self, path: Path, dataset: VweBench) -> None:
        listed = read_model(path, JsonObject)
        if absent := [key for key in listed if key not in dataset.folders[path.parent.name]]:
            self._report(f"{path}: lists cases that have no folder: {_some(absent)}", True)


def placement_differences(case: Case, theirs: list[JsonObject]) -> Iterator[str]:
    """Describes how the case's initial map differs from the actors in its `pcg_scene.json`."""
    ours = read_actors(actors_of(case, case.world))
    if len(ours) != len(theirs):
        yield f"has {len(theirs)} actors, and the map {len(ours)}"
    faults: dict[str, list[str]] = {}
    for actor in theirs:
        twins = [each for each in ours if each["typeId"] == actor["typeId"]]
        gaps = [np.abs(np.subtract(each["pos"], actor["pos"])).max() for each in twins]
        if not twins or min(gaps) > _PLACED_WITHIN:
            faults.setdefault("stand elsewhere", []).append(actor["name"])
            continue
        twin = twins[int(np.argmin(gaps))]
        if not np.allclose(twin["sca"], actor["sca"], rtol=_SCALED_WITHIN, atol=1e-4):
            faults.setdefault("have another size", []).append(actor["name"])
        if (
            np.abs((np.subtract(twin["rotate"], actor["rotate"]) + 180) % 360 - 180).max()
            > _TURNED_WITHIN
        ):
            faults.setdefault("face another way", []).append(actor["name"])
    for fault, names in faults.items():
        yield f"{len(names)} actors {fault} in the map: {_some(list(dict.fromkeys(names)))}"
