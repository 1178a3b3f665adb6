"""A library folder: `library.json`, any cards, and meshes and textures named by their hashes."""

import functools
import hashlib
import io
import shutil
import weakref
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from PIL import Image
from pydantic import BaseModel, Field

from vwjax.data.cards import Card
from vwjax.data.library import Asset, Library, builtin_library
from vwjax.render.meshes import LEVELS, Mesh, Surface
from vwjax.utils.digests import digest_of
from vwjax.utils.errors import InputError
from vwjax.utils.files import JsonObject, write_bytes, write_json
from vwjax.utils.records import read_model, read_records, write_records

INDEX, CARDS = "library.json", "cards.jsonl"

_Hash = Annotated[str, Field(pattern="^[0-9a-f]+$")]
_Length = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_Size = tuple[_Length, _Length, _Length]
# Meshes that share a texture get one array, which the mesh table then holds once.
_textures: "weakref.WeakValueDictionary[Path, np.ndarray]" = weakref.WeakValueDictionary()


class Source(BaseModel):
    """The record of a converted model file. It does not depend on the import's table or scale."""

    path: str  # within the imported folder
    stamps: dict[str, tuple[int, int]]  # size and time of it and of each file that it refers to
    up: Literal["y", "z"]
    size: _Size  # in the file's units
    faces: int
    warnings: tuple[str, ...]
    mesh: _Hash
    textures: tuple[_Hash, ...]
    importer: int = 1  # which revision of the importer made it
    faces_in_file: int | None = None  # before clear areas were cut out
    place: str | None = None  # a digest of the file's whole path, which is private
    contents: str | None = None  # a digest of the files in `stamps`


class Entry(BaseModel):
    id: str
    name: str
    category: str
    size_m: _Size
    source: Source


class _CardLine(Card):
    id: str


class _Index(BaseModel):
    version: Literal[1]
    assets: list[Entry]


def read_library(folder: str | Path) -> Library:
    """Opens a library. Each mesh is read when it is first drawn.

    Args:
        folder: A folder that `vwjax assets import` or `vwjax data build` made.

    Raises:
        InputError: If the folder is not a library, or its index is damaged.
    """
    folder = Path(folder).absolute()
    cards = read_cards(folder)
    assets = (
        Asset(
            id=entry.id,
            name=entry.name,
            category=entry.category,
            size=entry.size_m,
            faces=entry.source.faces,
            read_mesh=functools.partial(read_mesh, folder, entry.source),
            card=cards.get(entry.id),
            mesh_digest=digest_of([entry.source.mesh, entry.source.textures]),
            folder=folder,
        )
        for entry in read_index(folder)
    )
    return Library(assets, str(folder.resolve()))


def with_builtin(folder: Path | None) -> Library:
    """Returns the library in `folder`, if one is given, followed by the built-in assets."""
    if folder is None:
        return builtin_library()
    return Library([*read_library(folder).assets, *builtin_library().assets])


def read_index(folder: Path, missing_ok: bool = False) -> list[Entry]:
    if not (folder / INDEX).exists():
        if missing_ok:
            return []
        raise InputError(f"{folder}: not a library; `vwjax assets import` makes one")
    return read_model(folder / INDEX, _Index).assets


def write_index(folder: Path, entries: Iterable[Entry]) -> None:
    index = _Index(version=1, assets=sorted(entries, key=lambda entry: entry.id))
    write_json(folder / INDEX, index.model_dump(mode="json"))


def write_library(folder: Path, library: Library, source: Path | None = None) -> None:
    """Writes a library with its cards. The meshes that the folder `source` has are copied from it,
    and any other is a generated one."""
    stored = {entry.id: entry.source for entry in read_index(source)} if source else {}
    for part in filter(Path.is_dir, (source / "meshes", source / "textures") if source else ()):
        shutil.copytree(part, folder / part.name)
    entries = []
    for asset in library.assets:
        size: Any = asset.size
        if asset.id not in stored:
            assert asset.read_mesh is not None
            made = {
                "path": asset.name,
                "stamps": {},
                "up": "z",
                "faces": asset.faces,
                "warnings": (),
            }
            stored[asset.id] = Source(size=size, **made, **write_mesh(folder, asset.read_mesh()))  # type: ignore[arg-type]
        named = {"id": asset.id, "name": asset.name, "category": asset.category}
        entries.append(Entry(**named, size_m=size, source=stored[asset.id]))
    write_index(folder, entries)
    write_cards(folder, {asset.id: asset.card for asset in library.assets if asset.card})


def read_cards(folder: Path) -> Mapping[str, Card]:
    return read_records(folder / CARDS, _CardLine) if (folder / CARDS).exists() else {}


def write_cards(folder: Path, cards: Mapping[str, Card]) -> None:
    lines = (_CardLine.model_validate(dict(card) | {"id": key}) for key, card in cards.items())
    write_records(folder / CARDS, lines)


def write_mesh(folder: Path, mesh: Mesh) -> JsonObject:
    """Returns the `mesh` and `textures` of its `Source`."""
    arrays = {
        f"{name}_{level}": np.asarray(array)
        for level, surface in enumerate(mesh.levels)
        for name, array in asdict(surface).items()
    }
    np.savez_compressed(packed := io.BytesIO(), allow_pickle=False, **arrays)
    name, textures = _hash(arrays.values()), [_hash([image]) for image in mesh.textures]
    write_bytes(_mesh_path(folder, name), packed.getvalue())
    for texture, image in zip(textures, mesh.textures, strict=True):
        Image.fromarray(image).save(png := io.BytesIO(), "png", compress_level=1)
        write_bytes(_texture_path(folder, texture), png.getvalue())
    return {"mesh": name, "textures": textures}


def has_mesh(folder: Path, source: Source) -> bool:
    textures = (_texture_path(folder, name) for name in source.textures)
    return all(path.is_file() for path in (_mesh_path(folder, source.mesh), *textures))


def _hash(arrays: Iterable[np.ndarray]) -> str:
    contents = b"".join(repr(array.shape).encode() + array.tobytes() for array in arrays)
    return hashlib.sha256(contents).hexdigest()[:24]


def _mesh_path(folder: Path, name: str) -> Path:
    return folder / "meshes" / f"{name}.npz"


def _texture_path(folder: Path, name: str) -> Path:
    return folder / "textures" / f"{name}.png"


def read_mesh(folder: Path, source: Source) -> Mesh:
    path, names = _mesh_path(folder, source.mesh), [field.name for field in fields(Surface)]
    try:
        with np.load(path) as stored:
            count = min(len(stored) // len(names), LEVELS)
            arrays = {f"{n}_{k}": stored[f"{n}_{k}"] for k in range(count) for n in names}
        textures = tuple(_read_texture(_texture_path(folder, name)) for name in source.textures)
        if _hash(arrays.values()) != source.mesh:
            raise ValueError("its contents have changed")
    except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path}: the mesh of {source.path} cannot be read ({error}); "
            "delete it and import again"
        ) from None
    levels = tuple(Surface(*(arrays[f"{name}_{k}"] for name in names)) for k in range(count))
    if any((level.texture >= len(textures)).any() for level in levels):
        raise InputError(f"{folder / INDEX}: {source.path}: some of its textures are missing")
    return Mesh(levels, textures)


def _read_texture(path: Path) -> np.ndarray:
    if (texture := _textures.get(path)) is None:
        with Image.open(path) as image:
            texture = _textures[path] = np.array(image.convert("RGB"))
    return texture
