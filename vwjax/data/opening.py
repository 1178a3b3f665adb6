"""Finds a dataset by its name, folder or address."""

import functools
import hashlib
import logging
import re
from importlib import resources
from pathlib import Path

import filelock
import platformdirs

from vwjax.data.building.build import build_dataset, with_ground
from vwjax.data.building.hard_split import hard_records
from vwjax.data.case import Case
from vwjax.data.case_files import ASSETS, LibraryRecord, read_case_from
from vwjax.data.datasets.dataset import Dataset
from vwjax.data.datasets.locations import Folder, Hub
from vwjax.data.datasets.stored import HARD_QUERIES, HEADER, StoredDataset
from vwjax.data.datasets.vwe_assets import AUTHORS_DATASET
from vwjax.data.datasets.vwe_bench import VweBench
from vwjax.data.library import GENERATED, Library, builtin_library
from vwjax.data.library_files import INDEX, read_library
from vwjax.data.tasks.sight import GENERATED_SIGHT, sight_library
from vwjax.data.variants import benchmark_library
from vwjax.utils.errors import InputError
from vwjax.utils.records import OnError, read_model, write_records

_ALIASES = {"vwe-bench": AUTHORS_DATASET}
_NAMED = ("builtin", GENERATED, GENERATED_SIGHT, *_ALIASES)
_GENERATORS = (
    *("data/building", "data/tasks", "data/writing", "data/worlds", "data/variants.py"),
    *("data/procedural", "data/procedural/categories", "data/everyday.py", "data/places.py"),
    *("data/hard", "verifier/goals.py", "verifier/passages.py"),
    *("data/themes.toml", "data/roles.toml", "verifier/places", "verifier/siting.py"),
)


def open_dataset(source: str | Path = "builtin") -> Dataset:
    """Opens a dataset.

    Args:
        source: `builtin`, `vwe-bench`, `hf://OWNER/NAME[@REVISION]`, or a folder. `builtin` is
            built in the user's cache on first use, which takes a few minutes, and so is its hard
            split. A file on the Hub is
            fetched when it is first needed.

    Raises:
        InputError: If the source is not a dataset, or its files are wrong.
    """
    return open_leniently(source, None)


def open_library(source: str | Path) -> Library:
    """Opens a dataset's library without its cases, or a folder from `vwjax assets import`."""
    if source == "builtin":
        return benchmark_library()
    if source not in _ALIASES and (Path(source) / INDEX).is_file():
        return read_library(source)
    return open_dataset(source).library


@functools.lru_cache(maxsize=4)
def library_named(data: str) -> Library:
    """Opens the library that `--data` names: a dataset's, an imported one, or that of generated
    cases."""
    generated = {GENERATED: builtin_library, GENERATED_SIGHT: sight_library}
    return generated[data]() if data in generated else open_library(data)


def read_case(folder: str | Path, library: Library | None = None) -> Case:
    """Reads a case folder in VWE-Bench's layout.

    Args:
        folder: A folder with `query.json` and, unless the case starts empty, `init_map.json`.
        library: The assets that the map refers to. By default it is the one that the folder was
            written with, or else `builtin_library()`. Assets that it lacks are drawn and judged as
            boxes.

    Raises:
        InputError: If a file is missing or wrong. The message names the file and the field.
    """
    folder = Path(folder)
    return read_case_from(folder, library or library_named(remembered_data(folder)))


def remembered_data(folder: Path) -> str:
    """Returns the name of the library that a case folder was written with."""
    if not (folder / ASSETS).is_file():
        return GENERATED
    data = read_model(folder / ASSETS, LibraryRecord).data
    if _is_named(data):
        return data
    if not (folder / data).is_dir():
        raise InputError(f"{folder / ASSETS}: data: {data} is no longer there; name it with --data")
    return str((folder / data).resolve())


def _is_named(data: str) -> bool:
    return data in _NAMED or data.startswith("hf://")


def check_data(data: str) -> None:
    """Checks that a name refers to something, without the time that opening it takes."""
    if not (_is_named(data) or Path(data).expanduser().is_dir()):
        raise InputError(
            f"--data: {data} is not a folder, nor builtin, generated, vwe-bench or hf://OWNER/NAME"
        )


def lasting_name(data: str) -> str:
    """Returns a name that means the same from any working directory."""
    folder = Path(data).expanduser()
    return str(folder.resolve()) if data not in _NAMED and folder.is_dir() else data


def open_leniently(source: str | Path, on_error: OnError) -> Dataset:
    if source == "builtin":
        dataset = StoredDataset(_built_in(), on_error, _write_hard_split)
        dataset.library.source = "builtin"  # its folder in the cache changes with each release
        return dataset
    if isinstance(source, str):
        address = _ALIASES.get(source, source)
        if hub := re.fullmatch(r"hf://(?:datasets/)?([^/@]+/[^/@]+)/?(?:@(.+))?", address):
            return VweBench(Hub(*hub.groups()), on_error)
    if not (folder := Path(source).expanduser()).is_dir():
        raise InputError(f"{source}: not a folder, nor builtin, vwe-bench or hf://OWNER/NAME")
    if (folder / HEADER).exists():
        return StoredDataset(folder, on_error)
    return VweBench(Folder(folder), on_error)


def _built_in() -> Path:
    """Returns the built-in benchmark's folder, and builds it if it is missing. Its name has a hash
    of the generator's source, so that an upgrade never reads an older build."""
    digest = hashlib.sha256()
    for part in _GENERATORS:
        found = resources.files("vwjax").joinpath(part)
        for file in sorted(found.iterdir(), key=str) if found.is_dir() else [found]:
            digest.update(file.read_bytes() if file.is_file() else b"")
    folder = platformdirs.user_cache_path("vwjax") / "datasets"
    folder /= f"builtin-{digest.hexdigest()[:12]}"
    if folder.exists():  # it appears whole, so a cache that cannot be written needs no lock
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(f"{folder}.lock"):
        if not folder.exists():
            logging.getLogger(__name__).warning("Building the built-in benchmark, once: %s", folder)
            build_dataset(folder, hard="later")
    return folder


def _write_hard_split(dataset: StoredDataset) -> None:
    """Adds the hard split to the built-in benchmark. It is slow, and most runs never read it."""
    path, header = dataset.folder / HARD_QUERIES, dataset.header
    with filelock.FileLock(f"{dataset.folder}.lock"):
        if not path.exists():
            logging.getLogger(__name__).warning("Building the hard split, once: %s", path)
            library = with_ground(benchmark_library(), dataset.themes)
            library.read_small_meshes()
            held_out = dataset.held_out_assets
            write_records(path, hard_records(library, held_out, header["seed"], header["scale"]))
