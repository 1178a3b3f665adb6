"""One view's triangles in camera space, numbered through its instances in slot order."""

import jax
import jax.numpy as jnp
from flax import struct

from vwjax.render.meshes import MeshTable
from vwjax.render.scene import CASTS, Scene, compose
from vwjax.sim.geometry import transform


class Triangles(struct.PyTreeNode):
    corners: jax.Array  # [T, 3 corners, 3]
    instance: jax.Array  # [T] slot
    index: jax.Array  # [T] into the mesh table
    exists: jax.Array  # [T] bool


def locate(counts: jax.Array, items: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Returns each item's group, its place in that group, and whether it exists. Items are numbered
    through groups whose sizes are `counts`."""
    ends = jnp.cumsum(counts)
    group = jnp.minimum(jnp.searchsorted(ends, items, side="right"), len(counts) - 1)
    return group, items - (ends - counts)[group], (items >= 0) & (items < ends[-1])


def triangle_counts(scene: Scene, shadows: jax.Array | int) -> jax.Array:
    """Returns the number of triangles [..., N] in each object, or in its shadow."""
    return scene.parts[..., 1] * jnp.where(shadows, scene.parts[..., 3] == CASTS, 1)


def triangles_of(
    scene: Scene, meshes: MeshTable, numbers: jax.Array, shadows: jax.Array | int
) -> Triangles:
    instance, offset, exists = locate(triangle_counts(scene, shadows), numbers)
    index = jnp.where(exists, scene.parts[instance, 0] + offset, 0)
    matrix = compose(scene.view[shadows], scene.model)[instance, None]
    local = jnp.moveaxis(meshes.corners[..., index], -1, 0)
    return Triangles(transform(matrix[..., :3], local) + matrix[..., 3], instance, index, exists)


def planes_of(corners: jax.Array, focal: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Returns each triangle's planes [T, 4, 3], for its three edges and its inverse depth, and its
    normal toward the eye."""
    following = jnp.roll(corners, -1, axis=1)
    normal = jnp.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    offset = (normal * corners[:, 0]).sum(-1, keepdims=True)
    # cross(a + b, b - a) is exactly opposite for the two triangles of an edge: no cracks.
    edges = jnp.cross(corners + following, following - corners) * jnp.sign(offset)[..., None]
    planes = jnp.concatenate([edges, (normal / (offset * focal))[:, None]], axis=1)
    facing = -jnp.sign(offset) * normal / jnp.linalg.norm(normal, axis=-1, keepdims=True)
    return planes.at[..., 2].multiply(focal), facing


def evaluate(plane: jax.Array, u: jax.Array, v: jax.Array) -> jax.Array:
    return plane[..., 0] * u + (plane[..., 1] * v + plane[..., 2])


def pixel_offsets(width: int, height: int) -> tuple[jax.Array, jax.Array]:
    """Returns each pixel's u and v, as [H, W] arrays."""
    v, u = jnp.indices((height, width), jnp.float32)
    return u - (width - 1) / 2, v - (height - 1) / 2
