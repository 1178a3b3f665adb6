"""The pure JAX rasteriser: it runs on any device, and is the oracle for the others.

Shapes stay static because work is taken in fixed chunks by `while` loops: first of triangles,
then of the square tiles that their bounding boxes cover. Buffers are [tiles, pixels in a tile].
"""

import jax
import jax.numpy as jnp
from flax import struct

from vwjax.render.meshes import MeshTable
from vwjax.render.scene import AMBIENT, NEAR, SKY, Scene
from vwjax.sim.geometry import transform

_TRIANGLES_PER_CHUNK = 4096
_TILES_PER_CHUNK = 2048

Buffers = tuple[jax.Array, jax.Array]  # nearness (1 / depth), and a colour or triangle


class _Triangles(struct.PyTreeNode):
    planes: jax.Array  # [T, 4, 3] three edges and the nearness, each as a u + b v + c
    colour: jax.Array  # [T] int32 0xBBGGRR
    first: jax.Array  # [T, 2] the first column and row of pixels that it may cover
    last: jax.Array  # [T, 2]
    visible: jax.Array  # [T] bool


def rasterise(scene: Scene, meshes: MeshTable, width: int, height: int) -> jax.Array:
    """[B, V, H, W, 3] uint8."""

    def draw_world(world: Scene) -> jax.Array:
        def draw(view: tuple[jax.Array, jax.Array]) -> jax.Array:
            return _draw_view(world.replace(view=view[0], lights=view[1]), meshes, width, height)

        return jax.lax.map(draw, (world.view, world.lights))

    return jax.lax.map(draw_world, scene)


def _enumerate(counts: jax.Array, items: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """For items numbered through groups of `counts`: the group, place in it, and existence."""
    ends = jnp.cumsum(counts)
    group = jnp.minimum(jnp.searchsorted(ends, items, side="right"), len(counts) - 1)
    return group, items - (ends - counts)[group], items < ends[-1]


def _draw_view(scene: Scene, meshes: MeshTable, width: int, height: int) -> jax.Array:
    tile = 8 if width * height > 200_000 else 4
    columns, rows = -(-width // tile), -(-height // tile)
    starts, counts = meshes.ranges[scene.mesh].T
    counts = jnp.where(scene.mesh >= 0, counts, 0)
    to_camera = transform(scene.view[:, :3], scene.model.mT).mT.at[:, :, 3].add(scene.view[:, 3])

    def draw_chunk(chunk: jax.Array, buffers: Buffers) -> Buffers:
        items = chunk * _TRIANGLES_PER_CHUNK + jnp.arange(_TRIANGLES_PER_CHUNK)
        instance, offset, exists = _enumerate(counts, items)
        index = jnp.where(exists, starts[instance] + offset, 0)
        matrix = to_camera[instance, None]
        corners = jnp.moveaxis(meshes.corners[..., index], -1, 0)
        corners = transform(matrix[..., :3], corners) + matrix[..., 3]
        albedo = meshes.colours[:, index].T * scene.tint[instance]
        triangles = _set_up(corners, albedo, scene, width, height)
        triangles = triangles.replace(visible=triangles.visible & exists)
        nearness, winner = _fill(triangles, buffers[0], tile, columns, width, height)
        return nearness, jnp.where(winner >= 0, triangles.colour[winner], buffers[1])

    shape = (rows * columns, tile * tile)
    sky = jnp.full(shape, SKY[0] | SKY[1] << 8 | SKY[2] << 16, jnp.int32)
    chunks = -(-counts.sum() // _TRIANGLES_PER_CHUNK)
    _, colour = jax.lax.fori_loop(0, chunks, draw_chunk, (jnp.zeros(shape, jnp.float32), sky))
    colour = colour.reshape(rows, columns, tile, tile).swapaxes(1, 2).reshape(rows * tile, -1)
    return (colour[:height, :width, None] >> jnp.array([0, 8, 16])).astype(jnp.uint8)


def _set_up(
    corners: jax.Array, albedo: jax.Array, scene: Scene, width: int, height: int
) -> _Triangles:
    """`corners` is [T, 3 corners, 3] in camera space."""
    following = jnp.roll(corners, -1, axis=1)
    normal = jnp.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    offset = (normal * corners[:, 0]).sum(-1, keepdims=True)
    # (a + b) × (b - a) is exactly opposite for the two triangles of an edge: no cracks.
    edges = jnp.cross(corners + following, following - corners) * jnp.sign(offset)[..., None]
    planes = jnp.concatenate([edges, (normal / (offset * scene.focal))[:, None]], axis=1)

    facing = -jnp.sign(offset) * normal / jnp.linalg.norm(normal, axis=-1, keepdims=True)
    sky, sun = (facing[:, None] * scene.lights).sum(-1).T
    lit = albedo * (AMBIENT + sky + jnp.maximum(sun, 0))[:, None]
    channels = (jnp.clip(lit, 0, 1) * 255 + 0.5).astype(jnp.int32)

    size, depth = jnp.array([width, height], jnp.float32), corners[..., 2:]
    pixels = corners[..., :2] / depth * scene.focal + (size - 1) / 2
    crosses_near = depth.min(1) < NEAR  # then it may cover any pixel
    first = jnp.where(crosses_near, 0, jnp.maximum(jnp.ceil(pixels.min(1)), 0))
    last = jnp.where(crosses_near, size - 1, jnp.minimum(jnp.floor(pixels.max(1)), size - 1))
    return _Triangles(
        planes=planes.at[..., 2].multiply(scene.focal),
        colour=channels[:, 0] | channels[:, 1] << 8 | channels[:, 2] << 16,
        first=first.astype(jnp.int32),
        last=last.astype(jnp.int32),
        visible=(first <= last).all(-1) & (depth.max((1, 2)) >= NEAR) & (jnp.abs(offset[:, 0]) > 0),
    )


def _fill(
    triangles: _Triangles, nearness: jax.Array, tile: int, columns: int, width: int, height: int
) -> Buffers:
    """Updates the nearness, and names the triangle that won each pixel, or -1."""
    corner = triangles.first // tile
    span = triangles.last // tile - corner + 1
    counts = jnp.where(triangles.visible, span.prod(-1), 0)
    inner_y, inner_x = jnp.divmod(jnp.arange(tile * tile), tile)

    def fill_chunk(chunk: jax.Array, buffers: Buffers) -> Buffers:
        nearness, winner = buffers
        items = chunk * _TILES_PER_CHUNK + jnp.arange(_TILES_PER_CHUNK)
        triangle, offset, exists = _enumerate(counts, items)
        down, across = jnp.divmod(offset, jnp.maximum(span[triangle, 0], 1))
        column, row = corner[triangle, 0] + across, corner[triangle, 1] + down
        u = (column[:, None] * tile + inner_x).astype(jnp.float32) - (width - 1) / 2
        v = (row[:, None] * tile + inner_y).astype(jnp.float32) - (height - 1) / 2
        *edges, near = (
            plane[:, :1] * u + (plane[:, 1:2] * v + plane[:, 2:])
            for plane in jnp.unstack(triangles.planes[triangle], axis=1)
        )
        hit = exists[:, None] & (edges[0] >= 0) & (edges[1] >= 0) & (edges[2] >= 0)
        # The barrier makes both uses see one rounding of the same value.
        near = jax.lax.optimization_barrier(jnp.where(hit & (near <= 1 / NEAR), near, 0))
        index = jnp.where(exists, row * columns + column, 0)
        nearness = nearness.at[index].max(near)
        # Triangles come in rising order, so the largest to reach the buffer's value is its owner.
        wins = (near > 0) & (near == nearness[index])
        return nearness, winner.at[index].max(jnp.where(wins, triangle[:, None], -1))

    chunks = -(-counts.sum() // _TILES_PER_CHUNK)
    nobody = jnp.full(nearness.shape, -1, jnp.int32)
    return jax.lax.fori_loop(0, chunks, fill_chunk, (nearness, nobody))
