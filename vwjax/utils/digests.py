"""Short hashes of values, files and folders, by which a folder knows what it was made from."""

import hashlib
import json
from pathlib import Path

Inputs = dict[str, str]  # a digest, by the setting and the file that it names

_LENGTH = 16
_WHOLE_BYTES = 2**28  # a larger file, such as a model's weights, is sampled evenly
_BLOCK_BYTES = 2**14


def digest_of(value: object) -> str:
    """Returns the digest of a JSON value. Any other object in it counts as its `repr`."""
    return hashlib.sha256(json.dumps(value, default=repr).encode()).hexdigest()[:_LENGTH]


def digest_of_path(path: Path) -> str:
    """Returns the digest of a file, or of the visible files directly in a folder. That is enough
    for a library, whose index names each mesh by its hash."""
    if not path.is_dir():
        return _of_file(path)
    return digest_of({f.name: _of_file(f) for f in sorted(path.glob("[!.]*")) if f.is_file()})


def changed_inputs(stored: Inputs, now: Inputs) -> list[str]:
    """Describes each input whose digest differs. One that only one side knows is left out, since
    then a setting or the release has changed."""
    return [f"{name} has changed" for name in stored if now.get(name, stored[name]) != stored[name]]


def _of_file(path: Path) -> str:
    size = path.stat().st_size
    digest, stride = hashlib.sha256(b"%d " % size), _BLOCK_BYTES * max(-(-size // _WHOLE_BYTES), 1)
    with path.open("rb") as file:
        for start in range(0, size, stride):
            file.seek(start)
            digest.update(file.read(_BLOCK_BYTES))
    return digest.hexdigest()[:_LENGTH]
