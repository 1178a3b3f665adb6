"""Records which code made a folder's results: vwjax, its libraries, and its user's own files."""

import functools
import json
import platform
import subprocess
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from vwjax.utils.digests import digest_of, digest_of_path
from vwjax.utils.files import JsonObject, write_bytes, write_json
from vwjax.utils.plugins import Addresses, file_of, modules_beside
from vwjax.utils.records import read_model

PROVENANCE, CODE = "provenance.json", "code"
_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy", "transformers")


def record_provenance(folder: Path, addresses: Addresses) -> None:
    """Adds an entry to `provenance.json`, unless the last one is the same. A run that resumes after
    an upgrade therefore has two. Each of the user's files is copied to `code/`, with the
    modules beside it that it imports."""
    copies = {}
    for _, address in addresses:
        if file := file_of(address):
            files = [file, *modules_beside(address.rpartition(":")[0]).values()]
            own = Path(CODE, digest_of(list(map(digest_of_path, files))))
            copies[address] = (own / file.name).as_posix()
            for each in files:
                write_bytes(folder / own / each.relative_to(file.parent), each.read_bytes())
    path, entry = folder / PROVENANCE, _versions() | {"code": copies}
    entries = read_model(path, JsonObject).get("entries", []) if path.exists() else []
    if entries[-1:] != [entry]:
        write_json(path, {"version": 1, "entries": [*entries, entry]})


@functools.cache
def _versions() -> JsonObject:
    libraries = {name: metadata.version(name) for name in _LIBRARIES}
    own = {"vwjax": metadata.version("vwjax"), **_commit()}
    return own | {"python": platform.python_version(), "libraries": libraries}


def _commit() -> JsonObject:
    """Asks git in a clone, and otherwise pip, which knows the commit of an install from git."""
    if ((root := Path(__file__).parents[2]) / ".git").exists():
        with suppress(OSError, subprocess.CalledProcessError):
            commit, changed = (
                subprocess.check_output(
                    ["git", *asked], cwd=root, text=True, stderr=subprocess.DEVNULL
                )
                for asked in (("rev-parse", "HEAD"), ("status", "--porcelain", "vwjax", "configs"))
            )
            return {"commit": commit.strip(), "modified": bool(changed)}
    source = json.loads(metadata.distribution("vwjax").read_text("direct_url.json") or "{}")
    return {"commit": source.get("vcs_info", {}).get("commit_id"), "modified": None}
