"""The files that a model refers to. None is read from outside the imported folder."""

import os
from pathlib import Path

from vwjax.utils.errors import InputError
from vwjax.utils.files import MAX_FILE_BYTES


class Links:
    def __init__(self, model: Path, root: Path) -> None:
        self._model, self._root = model, root
        self.tried: list[Path] = []  # found or not, since one that arrives changes the model
        self.warnings: list[str] = []

    def find(self, name: str, beside: Path | None = None) -> Path | None:
        """Relative to the file that names it, which is the model unless `beside` is given."""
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


def read_bytes(path: Path) -> bytes:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path.name} is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB")
    return path.read_bytes()
