"""All of a library's triangles in one table. Axes: M meshes, T triangles."""

from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import trimesh
from flax import struct

BOX, GROUND, FIRST_ASSET = 0, 1, 2
_WIDEST_VECTOR = 16  # the native rasteriser loads whole vectors, also at the table's end


@dataclass(frozen=True)
class Mesh:
    triangles: np.ndarray  # [T, 3 corners, 3], in any units
    colours: np.ndarray  # [T, 3] from 0 to 1


class MeshTable(struct.PyTreeNode):
    """Each mesh is fitted to a unit box that stands on the origin, so a size is its scale."""

    corners: jax.Array  # [3 corners, 3, T]
    colours: jax.Array  # [3, T]
    ranges: jax.Array  # [M, 2] int32 first triangle and count


def mesh_table(assets: Sequence[Mesh | None]) -> MeshTable:
    """Asset i becomes mesh FIRST_ASSET + i. One with no mesh is a box."""
    box = _white(trimesh.creation.box().triangles)
    square = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]], float)
    meshes = [box, _white(square[[[0, 1, 2], [0, 2, 3]]]), *(mesh or box for mesh in assets)]
    counts = np.array([len(mesh.triangles) for mesh in meshes])

    def column(parts: list[np.ndarray]) -> jax.Array:
        padding = np.zeros((_WIDEST_VECTOR, *parts[0].shape[1:]))
        return jnp.asarray(np.moveaxis(np.concatenate([*parts, padding]), 0, -1), jnp.float32)

    with jax.ensure_compile_time_eval():  # libraries keep the table, so it must not be a tracer
        return MeshTable(
            corners=column([_fit_to_unit_box(mesh.triangles) for mesh in meshes]),
            colours=column([mesh.colours for mesh in meshes]),
            ranges=jnp.asarray(np.stack([counts.cumsum() - counts, counts], -1), jnp.int32),
        )


def _white(triangles: np.ndarray) -> Mesh:
    return Mesh(triangles, np.ones((len(triangles), 3)))


def _fit_to_unit_box(triangles: np.ndarray) -> np.ndarray:
    low, high = triangles.min((0, 1)), triangles.max((0, 1))
    foot = np.array([*(low + high)[:2] / 2, low[2]])
    return (triangles - foot) / np.where(high > low, high - low, 1)
