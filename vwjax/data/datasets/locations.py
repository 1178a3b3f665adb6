"""Where a dataset's files are: in a folder, or on the Hugging Face Hub until they are wanted."""

import logging
import os
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from vwjax.utils.digests import digest_of, digest_of_path
from vwjax.utils.errors import InputError, ServiceError

_DOWNLOADS_AT_ONCE = 8
_LONG_BYTES, _LONG_FILES, _LINE_EVERY_S = 20 * 10**6, 200, 10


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
            listed: Any = self._api.list_repo_tree(**self._which, recursive=True)
            self._sizes = {each.path: each.size for each in listed if hasattr(each, "size")}
            self.paths = sorted(self._sizes)
            first = self._download(min(self.paths, key=lambda path: not path.endswith(".json")))
        self.root = next(each for each in first.parents if each.name == self._which["revision"])

    def fetch(self, paths: Iterable[str]) -> None:
        """Downloads the files that are missing. A long download says its size first, and then how
        far it has come."""
        missing = [path for path in paths if not (self.root / path).exists()]
        total, done, said_at = sum(self._sizes[path] for path in missing), 0, time.monotonic()
        say = logging.getLogger(__name__).warning
        if total > _LONG_BYTES or len(missing) > _LONG_FILES:
            say(
                "Downloading %d files, %s MB in all, from %s",
                len(missing),
                f"{total / 1e6:,.0f}",
                self.name,
            )
        with self._reporting(ServiceError), ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as threads:
            for path, _ in zip(missing, threads.map(self._download, missing), strict=True):
                done += self._sizes[path]
                if time.monotonic() > said_at + _LINE_EVERY_S:
                    said_at = time.monotonic()
                    say("Downloaded %s of %s MB", f"{done / 1e6:,.0f}", f"{total / 1e6:,.0f}")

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
