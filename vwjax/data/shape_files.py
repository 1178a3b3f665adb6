"""Keeps each mesh's shape in a file, so that it is made only once.

A file is named by a hash of the triangles, so assets that differ only in colour or scale share one.
It goes in the `shapes` folder of its library, or in the user's cache if that cannot be written.
"""

import hashlib
import io
import stat
import weakref
import zipfile
import zlib
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np
import platformdirs

from vwjax.data.voxelising import shape_of
from vwjax.render.meshes import Mesh
from vwjax.sim.shapes import Shape
from vwjax.utils.files import write_bytes

VERSION = 1  # in each file's name. Raise it when `shape_of` changes, and shapes are made again
_FOLDER = "shapes"
_STEPS = 4093  # of a corner's rounding. It is prime, so that round fractions fall on no boundary
_in_use: "weakref.WeakValueDictionary[str, Shape]" = weakref.WeakValueDictionary()


def stored_shape(mesh: Mesh, size: tuple[float, ...], library: Path | None) -> Shape:
    """Returns the shape of an asset's mesh. It is made and saved if no file has it yet."""
    triangles, sides = mesh.levels[0].triangles, np.maximum(size, 1e-3)
    proportions = 2 ** np.log2(sides / sides.max()).round()
    rounded = np.floor(triangles * _STEPS + 0.25).astype("<i2")
    digest = hashlib.sha256(rounded.tobytes() + proportions.astype("<f4").tobytes()).hexdigest()
    name = f"{digest[:24]}-v{VERSION}.npz"
    folders = library, platformdirs.user_cache_path("vwjax")
    paths = [folder / _FOLDER / name for folder in folders if folder]
    shape = _in_use.get(name) or next(filter(None, map(_read, paths)), None)
    if shape is None:
        shape = shape_of(rounded / _STEPS, proportions)
        _write(shape, paths)
    return _in_use.setdefault(name, shape)


def _read(path: Path) -> Shape | None:
    """Reads a stored shape. A missing or damaged file gives None, since the mesh can always give
    the shape again."""
    try:
        with np.load(path) as stored:
            return Shape(**stored)
    except (OSError, EOFError, ValueError, TypeError, zipfile.BadZipFile, zlib.error):
        return None


def _write(shape: Shape, paths: list[Path]) -> None:
    """Writes to the first of `paths` that can be written, if there is one."""
    np.savez_compressed(packed := io.BytesIO(), allow_pickle=False, **asdict(shape))
    for path in paths:
        with suppress(OSError):
            owner = path.parent.parent
            # The superuser could write there, but the folder was marked so that nobody would.
            if not owner.exists() or owner.stat().st_mode & stat.S_IWUSR:
                return write_bytes(path, packed.getvalue())
    return None
