"""Reads one model file, through trimesh, as textured triangles in the world's frame."""

import io
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import trimesh
from PIL import Image

from vwjax.data.importing import gltf
from vwjax.errors import InputError
from vwjax.files import MAX_FILE_BYTES
from vwjax.render.meshes import NO_TEXTURE

Up = Literal["y", "z"]

SUFFIXES = (".glb", ".gltf", ".obj")
MAX_FACES = 2_000_000
TEXTURE_SIDE = 512
_UNPAINTED = 0.78
# Files are right-handed and the world is not, so both of these mirror. The front ends at +y.
_TO_WORLD = {"y": np.eye(3)[[0, 2, 1]], "z": np.diag([1.0, -1.0, 1.0])}


@dataclass
class Model:
    """Arrays are as in `Surface`, but in the file's units."""

    triangles: np.ndarray
    colours: np.ndarray
    uv: np.ndarray
    texture: np.ndarray
    textures: list[np.ndarray]
    linked: list[Path]  # the other files that it refers to, found or not
    warnings: tuple[str, ...]


class _Links(trimesh.resolvers.FilePathResolver):
    """Records the files that a model refers to, and reads none outside the imported folder."""

    def __init__(self, path: Path, root: Path) -> None:
        super().__init__(str(path))
        self.root = root
        self.linked: list[Path] = []
        self.missing: list[str] = []

    def get(self, name: str) -> bytes:
        written = Path(name.strip().replace("\\", "/"))
        # Exporters often write a path of their own machine for a file that is beside the model.
        for candidate in (written, written.name):
            path = Path(os.path.normpath(Path(self.parent, candidate)))
            if path.is_relative_to(self.root):
                self.linked.append(path)
                if path.is_file():
                    return _read_bytes(path)
        self.missing.append(name)
        raise InputError(f"refers to {name}, which is not in the imported folder")


@dataclass
class _Paints:
    """Each mesh's corner colours from 0 to 1, uv and texture number."""

    header: gltf.Header | None
    textures: list[np.ndarray] = field(default_factory=list)
    unreadable: bool = False
    _numbers: dict[int, int] = field(default_factory=dict)

    def of(self, mesh: Any) -> tuple[np.ndarray, np.ndarray, int]:
        uv: Any = getattr(mesh.visual, "uv", None)
        uv = None if uv is None else uv * (1, -1) + (0, 1)  # trimesh has v up the image
        if self.header:
            material = mesh.visual.material
            base, image = gltf.base_colour(self.header, material.name), material.baseColorTexture
            painted = np.asarray(mesh.visual.vertex_attributes.get("color", np.ones((1, 3))))
            whole = np.iinfo(painted.dtype).max if painted.dtype.kind == "u" else 1
            colours = gltf.to_srgb(
                painted[:, :3] / whole * base.get("baseColorFactor", [1] * 3)[:3]
            )
            uv = None if uv is None else gltf.transformed(uv, base.get("baseColorTexture", {}))
            self.unreadable |= "baseColorTexture" in base and image is None
        else:
            image, colours = _obj_paint(mesh.visual)
        textured = image is not None and uv is not None
        colours = np.broadcast_to(colours, mesh.vertices.shape)[mesh.faces]
        corners_uv = uv[mesh.faces] if textured else np.zeros((*mesh.faces.shape, 2))
        return colours, corners_uv, self._number(image) if textured else NO_TEXTURE

    def _number(self, image: Image.Image) -> int:
        if id(image) not in self._numbers:
            self._numbers[id(image)] = len(self.textures)
            size = (min(image.width, TEXTURE_SIDE), min(image.height, TEXTURE_SIDE))
            self.textures.append(
                np.asarray(image.convert("RGB").resize(size, Image.Resampling.BOX))
            )
        return self._numbers[id(image)]


def _obj_paint(visual: Any) -> tuple[Image.Image | None, np.ndarray]:
    if visual.kind == "vertex":
        return None, visual.vertex_colors[:, :3] / 255
    material = getattr(visual, "material", None)
    # For a mesh with uv and no material, trimesh makes up one with an image from no file.
    if material is None or (material.image and "file_path" not in material.image.info):
        return None, np.full(3, _UNPAINTED)
    return material.image, material.diffuse[:3] / 255 if material.image is None else np.ones(3)


def read_model(path: Path, root: Path, up: Up) -> Model:
    suffix, links = path.suffix.lower(), _Links(path, root)
    if suffix not in SUFFIXES:
        raise InputError(f"{suffix} files are not read; convert it to GLB")
    data, header = _read_bytes(path), None
    if suffix == ".obj":  # names may be in any encoding, and only numbers matter
        data = "\n".join(data.decode("utf-8-sig", "replace").splitlines()).encode()
    else:
        data, header = gltf.prepare(data, binary=suffix == ".glb")
    scene = trimesh.load_scene(io.BytesIO(data), suffix[1:], resolver=links, process=False)

    placed = [
        (m, scene.geometry[name]) for m, name in map(scene.graph.get, scene.graph.nodes_geometry)
    ]
    placed = [
        (m, mesh) for m, mesh in placed if isinstance(mesh, trimesh.Trimesh) and len(mesh.faces)
    ]
    faces = sum(len(mesh.faces) for _, mesh in placed)
    if not 0 < faces <= MAX_FACES:
        raise InputError(f"has {faces:,} triangles; a model needs 1 to {MAX_FACES:,}")

    paints, parts = _Paints(header), []
    for matrix, mesh in placed:
        linear, (colours, uv, number) = _TO_WORLD[up] @ matrix[:3, :3], paints.of(mesh)
        corners = (mesh.vertices @ linear.T + _TO_WORLD[up] @ matrix[:3, 3])[mesh.faces]
        outward = np.s_[:, ::-1] if np.linalg.det(linear) < 0 else np.s_[:]
        parts.append((corners[outward], colours[outward], uv[outward], np.full(len(uv), number)))
    triangles, colours, uv, texture = map(np.concatenate, zip(*parts, strict=True))
    if not (np.isfinite(triangles).all() and np.isfinite(uv).all()):
        raise InputError("has coordinates that are not finite")
    if not np.ptp(triangles, axis=(0, 1)).any():
        raise InputError("has no extent: all of its vertices are in one place")

    warnings = [
        f"{name} is missing, so it is drawn without it" for name in dict.fromkeys(links.missing)
    ]
    if paints.unreadable and not warnings:
        warnings.append("a texture cannot be read, so it is drawn without it")
    colours = np.round(colours * 255).astype(np.uint8)
    return Model(triangles, colours, uv, texture, paints.textures, links.linked, tuple(warnings))


def _read_bytes(path: Path) -> bytes:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path.name} is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB")
    return path.read_bytes()
