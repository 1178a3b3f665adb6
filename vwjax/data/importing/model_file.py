"""Reads one model file as opaque, textured triangles in the world's frame."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image
from scipy.ndimage import distance_transform_edt

from vwjax.data.importing.cutting import clamped, without_clear_areas
from vwjax.data.importing.gltf_file import GltfFile
from vwjax.data.importing.gltf_scene import gltf_parts
from vwjax.data.importing.links import Links, read_bytes
from vwjax.data.importing.obj import obj_parts
from vwjax.data.importing.parts import (
    ALPHA,
    COLOUR,
    POSITION,
    UV,
    Material,
    MeshPart,
    check_face_count,
)
from vwjax.render.meshes import NO_TEXTURE
from vwjax.utils.errors import InputError

Up = Literal["y", "z"]

SUFFIXES = (".glb", ".gltf", ".obj")
TEXTURE_SIDE = 512
_CUT_OUT_CELLS = 192  # along the model's longest side
_MOST_CUT_OUT_FACES = 100_000
_BEHIND_GLASS = 0.85  # the grey that stands for whatever a half-clear surface lets through
# Files are right-handed and the world is not, so both of these mirror. The front ends at +y.
_TO_WORLD = {"y": np.eye(3)[[0, 2, 1]], "z": np.diag([1.0, -1.0, 1.0])}


@dataclass
class ImportedModel:
    """A model that has been read from a file. Arrays are as in `Surface`, but in the file's
    units."""

    triangles: np.ndarray
    colours: np.ndarray
    uv: np.ndarray
    texture: np.ndarray
    textures: list[np.ndarray]
    box: np.ndarray  # [2, 3] lowest and highest corner, clear areas included
    faces_in_file: int
    linked: list[Path]  # the other files that it refers to, found or not
    warnings: tuple[str, ...]

    @property
    def size(self) -> np.ndarray:
        return self.box[1] - self.box[0]


def read_model(path: Path, root: Path, up: Up) -> ImportedModel:
    links = Links(path, root)
    parts = _parts_in_the_world(path, links, up)
    faces_in_file = sum(len(part.corners) for part in parts)
    check_face_count(faces_in_file, least=1)
    if not all(np.isfinite(part.corners).all() for part in parts):
        raise InputError("has coordinates that are not finite")
    points = np.concatenate([part.corners[POSITION] for part in parts]).reshape(-1, 3)
    box = np.stack([points.min(0), points.max(0)])
    if not (longest := np.ptp(box, axis=0).max()):
        raise InputError("has no extent: all of its vertices are in one place")

    textures, numbers = _textures(parts)
    whole = [_wrapped(part) for part in parts]
    cut_faces = sum(len(part.corners) for part in parts if part.material.cutoff)
    solid = [
        without_clear_areas(
            part.corners,
            textures[numbers[part.material]][..., 3] / 255
            if part.material.image
            else np.ones((1, 1)),
            part.material.cutoff,
            longest / _CUT_OUT_CELLS,
            _MOST_CUT_OUT_FACES * len(part.corners) // cut_faces,
        )
        if part.material.cutoff
        else part.corners
        for part in whole
    ]
    if not any(map(len, solid)):  # it is all glass, and must still be seen
        solid = [part.corners for part in whole]
    corners, counts = np.concatenate(solid), [len(each) for each in solid]
    is_blended = np.repeat([part.material.is_blended for part in parts], counts)
    opacity = np.where(is_blended[:, None], corners[ALPHA], 1).clip(0, 1)[..., None]
    colours = corners[COLOUR].clip(0, 1) * opacity + _BEHIND_GLASS * (1 - opacity)
    return ImportedModel(
        triangles=corners[POSITION],
        colours=np.round(colours * 255).astype(np.uint8),
        uv=corners[UV],
        texture=np.repeat([numbers[part.material] for part in parts], counts),
        textures=[np.ascontiguousarray(texture[..., :3]) for texture in textures],
        box=box,
        faces_in_file=faces_in_file,
        linked=links.tried,
        warnings=tuple(dict.fromkeys(links.warnings)),
    )


def _parts_in_the_world(path: Path, links: Links, up: Up) -> list[MeshPart]:
    """Reads the file into the world's frame, as one part for each material."""
    if (suffix := path.suffix.lower()) not in SUFFIXES:
        raise InputError(f"{suffix} files are not read; convert it to GLB")
    data = read_bytes(path)
    if suffix == ".obj":
        parts = obj_parts(data, links)
    else:
        parts = gltf_parts(GltfFile(data, suffix == ".glb", links))
    by_material: dict[Material, list[np.ndarray]] = {}
    for part in parts:
        part.corners[POSITION] = part.corners[POSITION] @ _TO_WORLD[up].T
        if len(part.corners):
            by_material.setdefault(part.material, []).append(part.corners[:, ::-1])
    return [MeshPart(np.concatenate(each), material) for material, each in by_material.items()]


def _textures(parts: list[MeshPart]) -> tuple[list[np.ndarray], dict[Material, int]]:
    """Returns each distinct texture [H, W, 4], and the number of each material's texture."""
    textures: list[np.ndarray] = []
    numbers, known = {}, {}
    for material in (part.material for part in parts):
        key = (id(material.image), material.wrap)
        if material.image and key not in known:
            known[key] = len(textures)
            textures.append(_texture(material.image, material))
        numbers[material] = known.get(key, NO_TEXTURE)
    return textures, numbers


def _texture(image: Image.Image, material: Material) -> np.ndarray:
    size = (min(image.width, TEXTURE_SIDE), min(image.height, TEXTURE_SIDE))
    texels = np.array(image.resize(size, Image.Resampling.BOX))
    # Clear texels are often black, which would show along the edge of a cut.
    if (is_clear := texels[..., 3] < min(128, texels[..., 3].max())).any():
        row, column = distance_transform_edt(is_clear, return_distances=False, return_indices=True)
        texels[..., :3] = texels[row, column, :3]
    for axis, wrap in zip((1, 0), material.wrap, strict=True):
        if wrap == "mirror":
            texels = np.concatenate([texels, np.flip(texels, axis)], axis)
    return texels


def _wrapped(part: MeshPart) -> MeshPart:
    """Changes a part's uv so that a repeating texture gives the picture that its wrap modes
    would."""
    corners = part.corners
    if not part.material.image:
        corners[UV] = 0
    for axis, wrap in enumerate(part.material.wrap if part.material.image else ()):
        if wrap == "clamp":
            corners = clamped(corners, axis)
        elif wrap == "mirror":  # its texture holds the image and its reflection
            corners[UV][..., axis] /= 2
    return MeshPart(corners, part.material)
