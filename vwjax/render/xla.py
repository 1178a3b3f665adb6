"""The pure JAX rasteriser: it runs on any device, and is the oracle for the others.

Shapes stay static because work is taken in fixed chunks by `while` loops: first of triangles,
then of the square tiles that their bounding boxes cover. Buffers are [tiles, pixels in a tile].
"""

import jax
import jax.numpy as jnp

from vwjax.render.look import Layers
from vwjax.render.meshes import MeshTable
from vwjax.render.scene import NEAR, Scene
from vwjax.render.shading import shade
from vwjax.render.triangles import evaluate, locate, planes_of, triangle_counts, triangles_of

_TRIANGLES_PER_CHUNK = 4096
_TILES_PER_CHUNK = 2048

Buffers = tuple[jax.Array, jax.Array]  # nearness (1 / depth), and the triangle that has it


def rasterise(scenes: Scene, meshes: MeshTable, width: int, height: int) -> Layers:
    """Draws every view, as [B, V, H, W]. It takes one view at a time, so that working memory does
    not grow with the batch."""

    def draw_view(scene: Scene) -> Layers:
        objects, shadows = jax.lax.map(
            lambda shadows: _nearest_triangles(scene, meshes, shadows, width, height), jnp.arange(2)
        )
        return shade(scene, meshes, objects, shadows >= 0)

    views = jnp.arange(scenes.view.shape[1])
    return jax.lax.map(lambda s: jax.lax.map(lambda v: draw_view(s.one_view(v)), views), scenes)


@jax.named_scope("rasterise")
def _nearest_triangles(
    scene: Scene, meshes: MeshTable, shadows: jax.Array, width: int, height: int
) -> jax.Array:
    """Returns the number of each pixel's nearest triangle or -1, as [H, W]."""
    tile = 8 if width * height > 200_000 else 4
    columns, rows = -(-width // tile), -(-height // tile)
    inner_y, inner_x = jnp.divmod(jnp.arange(tile * tile), tile)

    def draw_triangles(chunk: jax.Array, buffers: Buffers) -> Buffers:
        numbers = chunk * _TRIANGLES_PER_CHUNK + jnp.arange(_TRIANGLES_PER_CHUNK)
        triangles = triangles_of(scene, meshes, numbers, shadows)
        planes, _ = planes_of(triangles.corners, scene.focal)
        first, last, visible = _pixel_bounds(triangles.corners, scene.focal, width, height)
        visible &= triangles.exists & jnp.isfinite(planes).all((1, 2))
        corner, span = first // tile, last // tile - first // tile + 1
        counts = jnp.where(visible, span.prod(-1), 0)

        def draw_tiles(chunk: jax.Array, buffers: Buffers) -> Buffers:
            nearness, winner = buffers
            items = chunk * _TILES_PER_CHUNK + jnp.arange(_TILES_PER_CHUNK)
            triangle, offset, exists = locate(counts, items)
            down, across = jnp.divmod(offset, jnp.maximum(span[triangle, 0], 1))
            column, row = corner[triangle, 0] + across, corner[triangle, 1] + down
            u = (column[:, None] * tile + inner_x).astype(jnp.float32) - (width - 1) / 2
            v = (row[:, None] * tile + inner_y).astype(jnp.float32) - (height - 1) / 2
            *edges, near = (evaluate(planes[triangle, None, k], u, v) for k in range(4))
            hit = exists[:, None] & (edges[0] >= 0) & (edges[1] >= 0) & (edges[2] >= 0)
            # The barrier makes both uses see one rounding of the same value.
            near = jax.lax.optimization_barrier(jnp.where(hit & (near <= 1 / NEAR), near, 0))
            index = jnp.where(exists, row * columns + column, 0)
            nearness = nearness.at[index].max(near)
            # Numbers only rise, so the largest to reach the buffer's value is its owner.
            wins = (near > 0) & (near == nearness[index])
            return nearness, winner.at[index].max(jnp.where(wins, numbers[triangle, None], -1))

        return jax.lax.fori_loop(0, -(-counts.sum() // _TILES_PER_CHUNK), draw_tiles, buffers)

    shape = (rows * columns, tile * tile)
    chunks = -(-triangle_counts(scene, shadows).sum() // _TRIANGLES_PER_CHUNK)
    blank = (jnp.zeros(shape, jnp.float32), jnp.full(shape, -1))
    _, winner = jax.lax.fori_loop(0, chunks, draw_triangles, blank)
    winner = winner.reshape(rows, columns, tile, tile).swapaxes(1, 2).reshape(rows * tile, -1)
    return winner[:height, :width]


def _pixel_bounds(
    corners: jax.Array, focal: jax.Array, width: int, height: int
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Returns the first and last column and row [T, 2] that each triangle may cover, if any."""
    size, depth = jnp.array([width, height], jnp.float32), corners[..., 2:]
    pixels = corners[..., :2] / depth * focal + (size - 1) / 2
    crosses_near = depth.min(1) < NEAR  # then it may cover any pixel
    first = jnp.where(crosses_near, 0, jnp.maximum(jnp.ceil(pixels.min(1)), 0))
    last = jnp.where(crosses_near, size - 1, jnp.minimum(jnp.floor(pixels.max(1)), size - 1))
    visible = (first <= last).all(-1) & (depth.max((1, 2)) >= NEAR)
    return first.astype(jnp.int32), last.astype(jnp.int32), visible
