"""Rasterises with nvdiffrast, in range mode. JAX prepares the triangles and shades the pixels.

Only `_rasterize` needs a GPU. Arrays cross to PyTorch and back by DLPack, with no host copy.
Each world gives two images a view: its objects, and their shadows.
"""

import functools
import importlib
import importlib.util
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

from vwjax.render.look import Layers
from vwjax.render.meshes import MeshTable
from vwjax.render.scene import NEAR, Scene
from vwjax.render.shading import shade
from vwjax.render.triangles import triangle_counts, triangles_of
from vwjax.sim.world import capacity_for, take
from vwjax.utils.errors import InputError

_MAX_TRIANGLES = 2**24 - 4096  # in one image, less the room that it keeps for clipping
_EXACT_IDS, _ID_BIAS = 2**24, 0x4A800000  # a larger id is stored in a float's bits, plus this
_MAX_WORLDS = 32  # in one call, since each triangle searches the list of images
_MAX_IN_A_CALL = 2**28  # triangles, whose corners are numbered in int32
_BYTES_PER_PIXEL = 160  # its two float outputs and own buffers, and our shading, an image
_BYTES_PER_TRIANGLE = 200


def installed() -> bool:
    return importlib.util.find_spec("nvdiffrast") is not None


def usable() -> bool:
    return installed() and jax.default_backend() == "gpu"


def rasterise(
    scenes: Scene, meshes: MeshTable, width: int, height: int, memory_budget: int
) -> Iterator[tuple[Scene, Layers]]:
    """Draws a batch in chunks of one size. The last chunk is padded by repeating its last world."""
    worlds, views = scenes.view.shape[:2]
    counts = np.stack([triangle_counts(scenes, shadows).sum(-1) for shadows in (0, 1)], -1)
    room = capacity_for(int(counts.max()))  # triangles set aside for each image
    if counts.max() > _MAX_TRIANGLES:
        raise InputError(
            f"a world has {counts.max()} triangles, too many for nvdiffrast; use native"
        )
    world_bytes = 2 * views * (width * height * _BYTES_PER_PIXEL + room * _BYTES_PER_TRIANGLE)
    fitting = min(memory_budget // world_bytes, _MAX_IN_A_CALL // (2 * views * room))
    size = max(1, min(worlds, _MAX_WORLDS, fitting))

    starts = np.arange(size * views * 2, dtype=np.int32).reshape(size, views, 2) * room
    for first in range(0, worlds, size):
        chosen = np.arange(first, first + size).clip(max=worlds - 1)
        chunk = take(scenes, chosen)
        # An empty range is not documented to work, and spare triangles cover nothing.
        used = np.broadcast_to(counts[chosen, None].clip(min=1), starts.shape)
        ranges = np.stack([starts, used], -1).reshape(-1, 2).astype(np.int32)
        positions, indices = _clip_space(chunk, meshes, room, width, height)
        raster = _rasterize(positions, indices, ranges, width, height)
        yield chunk, _shade(chunk, meshes, raster, starts)


def _rasterize(
    positions: jax.Array, indices: jax.Array, ranges: np.ndarray, width: int, height: int
) -> jax.Array:
    """Returns [images, H, W, 4]: u, v, z / w, and the triangle's id plus 1."""
    torch, nvdiffrast = map(importlib.import_module, ("torch", "nvdiffrast.torch"))
    pos, tri = torch.from_dlpack(positions), torch.from_dlpack(indices)
    raster, _ = nvdiffrast.rasterize(
        _context(pos.device),
        pos,
        tri,
        (height, width),
        ranges=torch.from_numpy(ranges),
        grad_db=False,
    )
    return jnp.from_dlpack(raster)


@functools.cache
def _context(device: object) -> object:
    return importlib.import_module("nvdiffrast.torch").RasterizeCudaContext(device)


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
@jax.named_scope("clip_space")
def _clip_space(
    scenes: Scene, meshes: MeshTable, room: int, width: int, height: int
) -> tuple[jax.Array, jax.Array]:
    """Returns vertices [B V 2 room 3, 4] in OpenGL clip space, and triangles [B V 2 room, 3].

    Row 0 is at y = -1. Our y points down, so row 0 is the top and no image needs flipping.
    """

    def image(scene: Scene, view: jax.Array, shadows: jax.Array) -> jax.Array:
        triangles = triangles_of(scene.one_view(view), meshes, jnp.arange(room), shadows)
        x, y, depth = jnp.unstack(triangles.corners, axis=-1)
        scale_x, scale_y = 2 * scene.focal / width, 2 * scene.focal / height
        usable = triangles.exists & jnp.isfinite(triangles.corners).all((1, 2))
        # Its depth is a float32 z / w, which tells far surfaces apart only if the near plane is
        # far too. So that plane goes halfway to the nearest corner.
        near = jnp.maximum(jnp.where(usable[:, None], depth, jnp.inf).min() / 2, NEAR)
        clip = jnp.stack([x * scale_x, y * scale_y, depth - 2 * near, depth], axis=-1)
        usable &= jnp.isfinite(clip).all((1, 2))
        return jnp.where(usable[:, None, None], clip, jnp.array([0.0, 0.0, 0.0, 1.0]))

    images = jax.vmap(jax.vmap(jax.vmap(image, (None, None, 0)), (None, 0, None)), (0, None, None))
    positions = images(scenes, jnp.arange(scenes.view.shape[1]), jnp.arange(2)).reshape(-1, 4)
    return positions.astype(jnp.float32), jnp.arange(len(positions), dtype=jnp.int32).reshape(-1, 3)


def triangle_ids(stored: jax.Array) -> jax.Array:
    bits = jax.lax.bitcast_convert_type(stored, jnp.int32)
    return jnp.where(stored <= _EXACT_IDS, stored.astype(jnp.int32), bits - _ID_BIAS)


@jax.jit
def _shade(scenes: Scene, meshes: MeshTable, raster: jax.Array, starts: jax.Array) -> Layers:
    ids = triangle_ids(raster[..., 3]).reshape(*starts.shape, *raster.shape[1:3])
    numbers = jnp.where(ids > 0, ids - 1 - starts[..., None, None], -1)

    def view(scene: Scene, index: jax.Array, numbers: jax.Array) -> Layers:
        return shade(scene.one_view(index), meshes, numbers[0], numbers[1] >= 0)

    views = jnp.arange(starts.shape[1])
    return jax.vmap(jax.vmap(view, (None, 0, 0)), (0, None, 0))(scenes, views, numbers)
