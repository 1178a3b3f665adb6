"""Converts one model file to a stored mesh, and tells whether a stored mesh is that file's."""

from collections.abc import Iterable
from pathlib import Path

from vwjax.data.importing.detail import mesh_of
from vwjax.data.importing.model_file import ImportedModel, Up, read_model
from vwjax.data.library_files import Source, write_mesh
from vwjax.utils.digests import digest_of, digest_of_path
from vwjax.utils.errors import InputError

IMPORTER = 3  # raise it when a file would convert differently, so that it is converted again


def model_or_error(path: Path, root: Path, up: Up) -> ImportedModel | str:
    try:
        return read_model(path, root, up)
    except InputError as error:
        return str(error)
    except Exception as error:  # the loaders meet a damaged file with errors of any type
        return f"is damaged or cannot be read ({type(error).__name__}: {error})"


def convert_model(path: Path, root: Path, out: Path, up: Up) -> Source | str:
    """Converts and stores one model file. It returns the stored mesh's record, or the reason that
    the file cannot be imported."""
    if isinstance(model := model_or_error(path, root, up), str):
        return model
    stamps = {file.relative_to(root).as_posix(): stamp_of(file) for file in (path, *model.linked)}
    return Source(
        path=path.relative_to(root).as_posix(),
        stamps=stamps,
        up=up,
        size=model.size.tolist(),
        faces=len(model.triangles),
        warnings=model.warnings,
        importer=IMPORTER,
        faces_in_file=model.faces_in_file,
        place=place_of(path),
        contents=_contents(root, stamps),
        **write_mesh(out, mesh_of(model)),
    )


def stamp_of(path: Path) -> tuple[int, int]:
    return (path.stat().st_size, path.stat().st_mtime_ns) if path.is_file() else (0, 0)


def place_of(path: Path) -> str:
    return digest_of(path.as_posix())


def is_made_from(source: Source, path: Path, root: Path) -> bool:
    """Whether the file and those that it refers to are as they were, though perhaps moved."""
    if source.path != path.relative_to(root).as_posix():
        return False
    is_untouched = all(stamp_of(root / name) == stamp for name, stamp in source.stamps.items())
    if source.contents is None or (is_untouched and source.place == place_of(path)):
        return is_untouched
    return _contents(root, source.stamps) == source.contents


def _contents(root: Path, names: Iterable[str]) -> str:
    return digest_of([digest_of_path(root / n) if (root / n).is_file() else None for n in names])
