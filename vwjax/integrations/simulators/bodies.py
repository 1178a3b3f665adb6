"""A world as the bodies of a simulator, in metres, right-handed and with z up.

The world's (x, y, z) is (x, -y, z) here, so a picture from the front is the same in either.
"""

import hashlib
import io
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from vwjax.data.case import Case
from vwjax.integrations.simulators.colliders import THINNEST, hulls_of
from vwjax.integrations.viewing.glb import mesh_keys, mesh_of, quaternions
from vwjax.render.meshes import NO_TEXTURE, Mesh

LARGEST_FREE = 1.5  # metres, along an object's longest side
DENSITY = 500.0  # kg a cubic metre, as of wood
_FLIP = np.array([1, -1, 1])
_COLOUR_STEP = 16  # faces whose colours are this near share a material
_MARGIN = 5.0  # of ground around a world that has no size


@dataclass(frozen=True)
class Part:
    """The faces of a model that share a material."""

    triangles: np.ndarray  # [T, 3 corners, 3], anticlockwise from outside
    uv: np.ndarray  # [T, 3 corners, 2], with v down the image
    colour: np.ndarray  # [3] sRGB from 0 to 1, which multiplies any texture
    texture: str | None  # a key of `Bodies.textures`


@dataclass(frozen=True)
class Model:
    """An asset at one size, which stands on the origin."""

    name: str
    parts: list[Part]
    hulls: list[np.ndarray]  # the corners [P, 3] of each
    is_closed: bool


@dataclass(frozen=True)
class Body:
    name: str  # as in the map, and then its id
    model: Model
    position: np.ndarray  # [3]
    quaternion: np.ndarray  # [4] w, x, y, z
    is_free: bool


class Bodies:
    """A case's objects and its scatters' instances. A small object is free, unless it is terrain
    or of a kind that needs no support."""

    def __init__(self, case: Case) -> None:
        self.textures: dict[str, bytes] = {}  # PNG files, by a name that follows from their content
        self.models: dict[tuple[int, bytes], Model] = {}
        self._case, self._opened = case, dict[int, tuple[Mesh, list[np.ndarray]]]()
        world: Any = case.drawn(case.world)
        keys, turns = mesh_keys(case, world), quaternions(world.rotation, np.diag(_FLIP))
        self.bodies, named = list[Body](), Counter[str]()
        for slot in np.flatnonzero(world.active & (world.scatter == 0)).tolist():
            words = "".join(filter(str.isprintable, case.catalog.name(int(world.name[slot]))))
            name, is_scattered = f"{words} {world.instance_id[slot]}", slot >= case.world.capacity
            named[name] += 1
            size = np.maximum(np.abs(world.size[slot]), THINNEST)
            body = Body(
                name=f"{name}.{named[name]}" if is_scattered else name,
                model=self._model(int(keys[slot]), size),
                position=world.position[slot] * _FLIP,
                quaternion=np.roll(turns[slot], 1),
                is_free=size.max() <= LARGEST_FREE and not (is_scattered or world.exempt[slot]),
            )
            self.bodies.append(body)
        around = case._extent()[:, :2] + [[-_MARGIN], [_MARGIN]]
        ground = np.where(np.isfinite(world.bounds[:, :2]), world.bounds[:, :2], around)
        self.ground = np.sort(ground * _FLIP[:2], axis=0)  # [2, 2] lowest and highest x and y

    def _model(self, key: int, size: np.ndarray) -> Model:
        if key not in self._opened:  # its hulls are fitted once, at the first size
            _, mesh = mesh_of(self._case, key)
            hulls = [each / size for each in hulls_of(mesh.levels[0].triangles * size)]
            self._opened[key] = mesh, hulls
        if (sized := (key, size.tobytes())) not in self.models:
            mesh, hulls = self._opened[key]
            name, scale = f"model_{len(self.models)}", size * _FLIP
            parts, hulls = self._parts(mesh, scale), [each * scale for each in hulls]
            self.models[sized] = Model(name, parts, hulls, mesh.levels[0].closed)
        return self.models[sized]

    def _parts(self, mesh: Mesh, scale: np.ndarray) -> list[Part]:
        surface, parts = mesh.levels[0], []
        colours = surface.colours.mean(1)
        paints = np.column_stack([surface.texture, colours // _COLOUR_STEP]).astype(int)
        kinds, kind = np.unique(paints, axis=0, return_inverse=True)
        for number, (texture, *_) in enumerate(kinds):
            faces = np.s_[kind == number, ::-1]  # a mirror turns them inside out
            file = None if texture == NO_TEXTURE else self._texture(mesh.textures[texture])
            colour = colours[kind == number].mean(0) / 255
            parts.append(Part(surface.triangles[faces] * scale, surface.uv[faces], colour, file))
        return parts

    def _texture(self, pixels: np.ndarray) -> str:
        name = (
            f"{hashlib.sha256(repr(pixels.shape).encode() + pixels.tobytes()).hexdigest()[:16]}.png"
        )
        if name not in self.textures:
            Image.fromarray(pixels).save(file := io.BytesIO(), "png")
            self.textures[name] = file.getvalue()
        return name
