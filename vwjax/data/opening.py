"""Finds a dataset by its name, folder or address."""

import functools
import hashlib
import logging
import re
from importlib import resources
from pathlib import Path

import filelock
import platformdirs

from vwjax.data.building.build import build_dataset
from vwjax.data.datasets.dataset import Dataset
from vwjax.data.datasets.sources import Folder, Hub
from vwjax.data.datasets.stored import HEADER, StoredDataset
from vwjax.data.datasets.vwe_assets import AUTHORS_DATASET
from vwjax.data.datasets.vwe_bench import VweBench
from vwjax.data.library import Library, builtin_library
from vwjax.data.library_files import INDEX, read_library
from vwjax.data.procedural.variants import benchmark_library
from vwjax.data.tasks.sight import sight_library
from vwjax.utils.errors import InputError
from vwjax.utils.records import OnError

_ALIASES = {"vwe-bench": AUTHORS_DATASET}
GENERATED, GENERATED_SIGHT = "generated", "generated-sight"
_NAMED = ("builtin", GENERATED, GENERATED_SIGHT, *_ALIASES)
_GENERATORS = ("building", "procedural", "procedural/categories")


def open_dataset(source: str | Path = "builtin") -> Dataset:
    """Opens a dataset.

    Args:
        source: `builtin`, `vwe-bench`, `hf://OWNER/NAME[@REVISION]`, or a folder. `builtin` is
            built in the user's cache on first use, which takes a minute. A file on the Hub is
            fetched when it is first needed.

    Raises:
        InputError: If the source is not a dataset, or its files are wrong.
    """
    return open_leniently(source, None)


def open_library(source: str | Path) -> Library:
    """A dataset's, without its cases. It may also be a folder from `vwjax assets import`."""
    if source == "builtin":
        return benchmark_library()
    if source not in _ALIASES and (Path(source) / INDEX).is_file():
        return read_library(source)
    return open_dataset(source).library


@functools.lru_cache(maxsize=4)
def library_named(data: str) -> Library:
    """A dataset's or an imported one, or that of generated cases."""
    generated = {GENERATED: builtin_library, GENERATED_SIGHT: sight_library}
    return generated[data]() if data in generated else open_library(data)


def check_data(data: str) -> None:
    """Checks that a name refers to something, without the time that opening it takes."""
    if not (data in _NAMED or data.startswith("hf://") or Path(data).expanduser().is_dir()):
        raise InputError(
            f"--data: {data} is not a folder, nor builtin, generated, vwe-bench or hf://OWNER/NAME"
        )


def lasting_name(data: str) -> str:
    """Returns a name that means the same from any working directory."""
    folder = Path(data).expanduser()
    return str(folder.resolve()) if data not in _NAMED and folder.is_dir() else data


def open_leniently(source: str | Path, on_error: OnError) -> Dataset:
    if source == "builtin":
        source = _built_in()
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
    """Kept under a hash of its generator, so that an upgrade never reads an older one's."""
    digest = hashlib.sha256()
    for part in _GENERATORS:
        for file in sorted(resources.files("vwjax.data").joinpath(part).iterdir(), key=str):
            digest.update(file.read_bytes() if file.is_file() else b"")
    digest.update((resources.files("vwjax.verifier") / "places.py").read_bytes())
    digest.update((resources.files("vwjax.data") / "everyday.py").read_bytes())
    folder = platformdirs.user_cache_path("vwjax") / "datasets"
    folder /= f"builtin-{digest.hexdigest()[:12]}"
    if folder.exists():  # it appears whole, so a cache that cannot be written needs no lock
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(f"{folder}.lock"):
        if not folder.exists():
            logging.getLogger(__name__).warning("Building the built-in benchmark, once: %s", folder)
            build_dataset(folder)
    return folder
