"""Meshes, and the one table from which all of them are drawn.

Axes: M meshes, L levels of detail, T triangles, X textures. Colours are sRGB.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import trimesh
from flax import struct

from vwjax.render.look import Look

BOX, FIRST_ASSET = 0, 1
LEVELS = 5
NO_TEXTURE = -1
_WIDEST_VECTOR = 16  # the native rasteriser loads whole vectors, also at the table's end
_WHITE, _GREY = 0xFFFFFF, 0xC8C8C8


@dataclass(frozen=True)
class Surface:
    """One level of detail."""

    triangles: np.ndarray  # [T, 3 corners, 3] in the mesh's unit box
    colours: np.ndarray  # [T, 3 corners, 3] uint8; they multiply any texture
    mean_colours: np.ndarray  # [T, 3] uint8, texture included
    uv: np.ndarray  # [T, 3 corners, 2], with v down the image
    texture: np.ndarray  # [T] index into `Mesh.textures`, or NO_TEXTURE
    closed: bool  # solid, with outward faces, so that back faces are never seen from outside

    @classmethod
    def plain(cls, triangles: np.ndarray, colours: np.ndarray) -> "Surface":
        """Makes a surface with one colour [T, 3] for each face."""
        count, colours = len(triangles), np.asarray(colours, np.uint8)
        corners = np.repeat(colours[:, None], 3, axis=1)
        uv, texture = np.zeros((count, 3, 2), np.float32), np.full(count, NO_TEXTURE, np.int32)
        return cls(triangles, corners, colours, uv, texture, is_closed(triangles))


@dataclass(frozen=True)
class Mesh:
    """A model at several levels of detail. It lies in a unit box that stands on the origin, so an
    object's size is its scale."""

    levels: tuple[Surface, ...]  # finest first
    textures: tuple[np.ndarray, ...] = ()  # [height, width, 3] uint8


class MeshTable(struct.PyTreeNode):
    """The triangles, colours and textures of M meshes, in the form that the rasterisers read. Get
    one from a `Library`."""

    corners: jax.Array  # [3 corners, 3, T]
    colours: jax.Array  # [3 corners, T] int32 0xBBGGRR
    mean_colours: jax.Array  # [T] int32
    uv: jax.Array  # [3 corners, 2, T]
    texture: jax.Array  # [T] int32
    textures: jax.Array  # [X, 3] int32 first texel, width and height
    texels: jax.Array  # int32 0xBBGGRR
    levels: jax.Array  # [M, L, 3] int32 first triangle, count, and whether closed
    stand_in: jax.Array  # [M] bool: drawn as a box

    def styled(self, look: Look) -> "MeshTable":
        """Returns the table without the textures or vertex colours that `look` turns off."""
        table, textured = self, self.texture != NO_TEXTURE
        if not look.vertex_colours:
            table = table.replace(
                colours=jnp.where(textured, _WHITE, jnp.full_like(self.colours, _GREY))
            )
        if not look.textures:
            colours = jnp.where(textured, self.mean_colours, table.colours)
            table = table.replace(colours=colours, texture=jnp.full_like(self.texture, NO_TEXTURE))
        return table


def fit_to_unit_box(triangles: np.ndarray, box: np.ndarray | None = None) -> np.ndarray:
    """Scales and moves triangles so that `box` [2, 3] becomes the unit box. By default it is their
    own bounding box."""
    low, high = (triangles.min((0, 1)), triangles.max((0, 1))) if box is None else box
    foot = np.array([*(low + high)[:2] / 2, low[2]])
    return ((triangles - foot) / np.where(high > low, high - low, 1)).astype(np.float32)


def weld(triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the distinct corners [P, 3], and each triangle as indices into them [T, 3]."""
    corners = np.ascontiguousarray(triangles.reshape(-1, 3) + 0.0)  # + 0.0 turns -0.0 into 0.0
    points, index = np.unique(corners.view(f"V{corners.itemsize * 3}"), return_inverse=True)
    return points.view(corners.dtype).reshape(-1, 3), index.reshape(-1, 3)


def is_closed(triangles: np.ndarray) -> bool:
    """Whether every edge is met by its reverse, and every piece encloses a positive volume."""
    points, start = weld(triangles)
    end = np.roll(start, -1, axis=1)
    forward, backward = (
        np.sort(a * len(points) + b, None) for a, b in ((start, end), (end, start))
    )
    if not np.array_equal(forward, backward):
        return False
    edges = np.stack([start.ravel(), end.ravel()], -1)
    piece = trimesh.graph.connected_component_labels(edges, len(points))[start[:, 0]]
    return bool((np.bincount(piece, np.linalg.det(triangles.astype(float))) > -1e-9).all())


def pack(colours: np.ndarray) -> np.ndarray:
    """Packs colours [..., 3] into integers of the form 0xBBGGRR."""
    return (np.asarray(colours, np.int32) << (0, 8, 16)).sum(-1, dtype=np.int32)


def unpack(colours: Any) -> Any:
    """Unpacks integers of the form 0xBBGGRR into float32 [..., 3], on the host or under `jit`."""
    return (colours[..., None] >> np.array([0, 8, 16], np.int32) & 255).astype(np.float32)


@functools.cache
def _box() -> Mesh:
    triangles = fit_to_unit_box(trimesh.creation.box().triangles)
    return Mesh((Surface.plain(triangles, np.full((len(triangles), 3), 255)),))


def mesh_table(assets: Sequence[Mesh | None]) -> MeshTable:
    """Packs the assets' meshes into arrays. Asset i becomes mesh FIRST_ASSET + i. One with no mesh
    is a box."""
    surfaces: list[Surface] = []
    numbers: dict[int, int] = {}
    levels: list[list[tuple[int, int, bool]]] = []
    images, texture_ids, first = [np.zeros((1, 1, 3), np.uint8)], [], 0
    for mesh in (_box(), *assets):
        if mesh is None:
            levels.append(levels[BOX])
            continue
        for image in mesh.textures:  # meshes may share one
            if numbers.setdefault(id(image), len(images)) == len(images):
                images.append(image)
        # The last entry is the one that NO_TEXTURE indexes.
        rows, renumbered = [], np.array([*(numbers[id(x)] for x in mesh.textures), NO_TEXTURE])
        for surface in mesh.levels:
            rows.append((first, len(surface.triangles), surface.closed))
            first += len(surface.triangles)
            texture_ids.append(renumbered[surface.texture])
        levels.append((rows + rows[-1:] * LEVELS)[:LEVELS])
        surfaces += mesh.levels

    def column(parts: list[np.ndarray], dtype: type) -> np.ndarray:
        return np.moveaxis(_padded(np.concatenate(parts).astype(dtype), _WIDEST_VECTOR), 0, -1)

    starts = np.cumsum([0, *(image[..., 0].size for image in images)])
    textures = [(start, *image.shape[1::-1]) for start, image in zip(starts, images, strict=False)]
    arrays = {
        "corners": column([s.triangles for s in surfaces], np.float32),
        "colours": column([pack(s.colours) for s in surfaces], np.int32),
        "mean_colours": column([pack(s.mean_colours) for s in surfaces], np.int32),
        "uv": column([s.uv for s in surfaces], np.float32),
        "texture": column(texture_ids, np.int32),
        "textures": _padded(np.array(textures, np.int32)),
        "texels": _padded(np.concatenate([pack(image).ravel() for image in images])),
        "levels": np.array(levels, np.int32),
        "stand_in": np.array([True, *(mesh is None for mesh in assets)]),
    }
    with jax.ensure_compile_time_eval():  # libraries keep the table, so it must not be a tracer
        return MeshTable(**{name: jnp.asarray(array) for name, array in arrays.items()})


def _padded(array: np.ndarray, extra: int = 0) -> np.ndarray:
    """Pads a table to a rounded length. Tables grow as assets come into use, and this keeps
    recompiling rare.

    They are not powers of two, which would put every row of a table in the same cache set.
    """
    length = (1 << len(array).bit_length()) + extra
    return np.pad(array, [(0, length - len(array))] + [(0, 0)] * (array.ndim - 1))
