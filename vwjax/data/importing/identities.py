"""Matches model files with the assets of a library, and gives new ones ids."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from vwjax.data.importing.conversion import is_made_from, model_or_error, place_of
from vwjax.data.importing.model_file import SUFFIXES, Up
from vwjax.data.library_files import Entry, Source
from vwjax.data.value_types import padded_id


def known_ids(paths: list[Path], root: Path, entries: Collection[Entry]) -> dict[Path, str]:
    """Returns the ids of files that the library already has. A file keeps its id if it is edited
    where it lies, or if its folder moves unchanged."""
    by_place = {entry.source.place: entry.id for entry in entries}
    ids = {path: by_place[place_of(path)] for path in paths if place_of(path) in by_place}
    by_path, found = defaultdict(list), set(ids.values())
    for entry in (entry for entry in entries if entry.id not in found):
        by_path[entry.source.path].append(entry)
    for path in (path for path in paths if path not in ids):
        for entry in by_path[path.relative_to(root).as_posix()]:
            if is_made_from(entry.source, path, root):
                ids[path] = entry.id
    return ids


def new_ids(paths: list[Path], root: Path, taken: Collection[str]) -> dict[Path, str]:
    """Chooses an id for each new file: its stem, or where that is shared, as much of its path as
    sets it apart."""
    ids: dict[Path, str] = {}
    for candidate in (
        lambda path: padded_id(path.stem),
        lambda path: path.relative_to(root).with_suffix("").as_posix(),
        lambda path: path.relative_to(root.parent).with_suffix("").as_posix(),
        lambda path: path.relative_to(root).as_posix(),
    ):
        wanted = {path: candidate(path) for path in paths if path not in ids}
        uses = Counter([*taken, *ids.values(), *wanted.values()])
        ids |= {path: name for path, name in wanted.items() if uses[name] == 1}
    for path in (path for path in paths if path not in ids):
        numbered = (f"{path.stem}-{number}" for number in itertools.count(2))
        ids[path] = next(name for name in numbered if name not in {*taken, *ids.values()})
    return ids


@dataclass(frozen=True)
class _Shape:
    suffix: str
    faces: int
    size: tuple[float, ...]

    @classmethod
    def of(cls, source: Source) -> "_Shape":
        suffix = PurePosixPath(source.path).suffix.lower()
        return cls(suffix, source.faces_in_file or source.faces, source.size)

    def is_twin_of(self, other: "_Shape") -> bool:
        """Whether two files hold the same model, allowing for other units and another up axis."""
        ours, theirs = (np.sort(shape.size) / max(shape.size) for shape in (self, other))
        is_alike = self.faces == other.faces and np.allclose(ours, theirs, atol=0.005)
        return self.suffix != other.suffix and is_alike


def second_formats(new: list[Path], root: Path, entries: Collection[Entry], up: Up) -> set[Path]:
    """Finds the files that repeat a model in another format, with the same name, face count and
    proportions. GLB is preferred, then glTF. A format that is not read goes by its name."""
    shapes, named, repeats = defaultdict(list), defaultdict(list), set()
    for entry in entries:
        shapes[PurePosixPath(entry.source.path).stem].append(_Shape.of(entry.source))
    for path in new:
        named[path.stem].append(path)
    for stem, paths in named.items():
        kept = shapes[stem]
        if len({path.suffix.lower() for path in paths} | {shape.suffix for shape in kept}) == 1:
            continue
        for suffix in SUFFIXES:
            for path in (path for path in paths if path.suffix.lower() == suffix):
                if not isinstance(model := model_or_error(path, root, up), str):
                    shape = _Shape(suffix, model.faces_in_file, tuple(model.size))
                    if any(map(shape.is_twin_of, kept)):
                        repeats.add(path)
                    else:
                        kept.append(shape)
        repeats |= {path for path in paths if kept and path.suffix.lower() not in SUFFIXES}
    return repeats
