"""The files that a model refers to. None is read from outside the imported folder."""

import operator
import os
import unicodedata
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path

from vwjax.utils.digests import digest_of_path
from vwjax.utils.errors import InputError
from vwjax.utils.files import MAX_FILE_BYTES


class Links:
    def __init__(self, model: Path, root: Path) -> None:
        self._model, self._root = model, root
        self.tried: list[Path] = []  # found or not, since one that arrives changes the model
        self.warnings: list[str] = []

    def find(self, name: str, beside: Path | None = None) -> Path | None:
        """Finds a file that a model refers to. The name is relative to the model, or to `beside` if
        that is given."""
        written = Path(name.strip().replace("\\", "/"))
        folders = dict.fromkeys(file.parent for file in (beside or self._model, self._model))
        # Exporters often write a path of their own machine for a file that is beside the model.
        for candidate in (folder / end for end in (written, written.name) for folder in folders):
            path = Path(os.path.normpath(candidate))
            if path.is_relative_to(self._root):
                self.tried.append(path)
                if path.is_file():
                    return path
        return None

    def required(self, name: str) -> bytes:
        if not (path := self.find(name)):
            raise InputError(f"refers to {name}, which is not in the imported folder")
        return read_bytes(path)

    def optional(self, name: str, beside: Path | None = None) -> Path | None:
        if not (path := self.find(name, beside)):
            self.warnings.append(f"{name} is missing, so it is drawn without it")
        return path

    def texture(self, name: str, beside: Path | None = None) -> Path | None:
        """Finds a texture where it is said to be, or else by its name in the imported folder."""
        if not self.find(name, beside) and (found := self._namesakes(name)):
            places = ", ".join(path.relative_to(self._root).as_posix() for path in found)
            self.tried += found
            if len({digest_of_path(path) for path in found}) == 1:
                self.warnings.append(f"{name} was found as {places}")
                return found[0]
            self.warnings.append(f"{name} could be any of {places}, so it is drawn without it")
            return None
        return self.optional(name, beside)

    def _namesakes(self, name: str) -> list[Path]:
        """Returns the files of that name, in any case. Of several, it takes those nearest to the
        model, and then those whose folders are named most like the written ones."""
        written = _folded(name.strip().replace("\\", "/")).split("/")[::-1]
        ranks = {}
        for folder, inner, files in os.walk(self._root):
            inner[:] = sorted(each for each in inner if not each.startswith("."))
            for path in (Path(folder, each) for each in files if _folded(each) == written[0]):
                ends = _in_common(written, map(_folded, path.parts[::-1]))
                ranks[path] = _in_common(path.parts, self._model.parts), ends
        return [path for path, rank in ranks.items() if rank == max(ranks.values())]


def _in_common(first: Iterable[str], second: Iterable[str]) -> int:
    """Counts the parts with which two paths both begin."""
    return sum(takewhile(bool, map(operator.eq, first, second)))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def read_bytes(path: Path) -> bytes:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path.name} is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB")
    if (data := path.read_bytes()).startswith(b"version https://git-lfs"):
        raise InputError(f"{path.name} is a Git LFS pointer; run `git lfs pull`")
    return data
