"""Where a dataset's files are: in a folder, or on the Hugging Face Hub until they are wanted."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from vwjax.utils.digests import digest_of, digest_of_path
from vwjax.utils.errors import InputError, ServiceError

_DOWNLOADS_AT_ONCE = 8


class Folder:
    def __init__(self, root: Path) -> None:
        self.name, self.root = str(root), root
        self.paths: list[str] = []
        for parent, folders, files in os.walk(root, followlinks=True):
            folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
            inside = Path(parent).relative_to(root)
            self.paths += [(inside / name).as_posix() for name in files if name[0] != "."]
        self.paths.sort()

    def fetch(self, paths: Iterable[str]) -> None:
        """Makes sure that these files are under `root`."""

    def digest(self, paths: Iterable[str]) -> str:
        return digest_of({path: digest_of_path(self.root / path) for path in paths})


class Hub(Folder):
    """One commit of a dataset repository. Files go to the Hub's own cache."""

    def __init__(self, repository: str, revision: str | None) -> None:
        import huggingface_hub  # slow to import

        self.name, self._api = f"hf://{repository}", huggingface_hub.HfApi()
        self._which: dict[str, Any] = {"repo_id": repository, "repo_type": "dataset"}
        with self._reporting(InputError):
            self._which["revision"] = self._api.repo_info(**self._which, revision=revision).sha
            self.paths = sorted(self._api.list_repo_files(**self._which))
            first = self._download(min(self.paths, key=lambda path: not path.endswith(".json")))
        self.root = next(each for each in first.parents if each.name == self._which["revision"])

    def fetch(self, paths: Iterable[str]) -> None:
        if missing := [path for path in paths if not (self.root / path).exists()]:
            with self._reporting(ServiceError), ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as threads:
                list(threads.map(self._download, missing))

    def digest(self, paths: Iterable[str]) -> str:
        return str(self._which["revision"])

    def _download(self, path: str) -> Path:
        from huggingface_hub.utils import disable_progress_bars

        with disable_progress_bars():
            return Path(str(self._api.hf_hub_download(filename=path, **self._which)))

    @contextmanager
    def _reporting(self, kind: type[Exception]) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the Hub's client lets its HTTP library's errors through
            cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
            raise kind(f"{self.name}: it could not be downloaded from the Hub: {cause}") from None
