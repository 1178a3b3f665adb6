"""What every rasteriser is given. Axes: B worlds, V views, N instances.

Drawing is done in camera space, where the pixel at (u, v) from the image's centre looks along
the ray (u, v, focal). A ray hits a triangle when it is on the inner side of the three planes
through the eye and an edge. That holds for corners behind the eye too, so the near plane needs
no clipped geometry: it is a test of each pixel's depth. A "plane" here is a u + b v + c.

The ground is five such planes and no triangles, and a shadow is an object's triangles pressed
onto it along the sun's rays. Shadows only darken the ground and what lies flat on it, such as a
path, so they cannot fight for depth.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from vwjax.render.cameras import SENSOR_MM, Cameras, view_matrices
from vwjax.render.look import Look
from vwjax.render.meshes import BOX, FIRST_ASSET, LEVELS, MeshTable
from vwjax.sim.geometry import distance, rotation_matrix, transform
from vwjax.sim.world import World, drawn_assets

NEAR = 0.1  # metres
SKY, GROUND, SHADOW = (176, 206, 235), (158, 184, 120), (108, 134, 96)
GROUND_Z = -0.01  # keeps flat objects at z = 0 visible
CASTS, RECEIVES = 1, 2  # what an object does with shadows
_FLAT_HEIGHT, _FLAT_SHARE = 0.25, 0.1  # a flat object's highest top: in metres, and of its width

# A face, turned toward the eye, is lit by ambient + normal·sky + max(normal·sun, 0).
SKY_LIGHT = np.array([0.0, 0.0, 0.12], np.float32)
SUN_LIGHT = np.array([-0.17, 0.22, 0.34], np.float32)
AMBIENT, _AMBIENT_WITHOUT_SUN = 0.6, 0.88
_UNBOUNDED_GROUND = 1000.0
_PIXELS_PER_TRIANGLE = 2.0  # a level of detail is fine enough at this density
_LEAST_TRIANGLES = 64
_GOLDEN_ANGLE = 2.399963


class Scene(struct.PyTreeNode):
    parts: jax.Array  # [B, N, 4] int32 first triangle, count, whether closed, CASTS or RECEIVES
    model: jax.Array  # [B, N, 3, 4] mesh to world
    tint: jax.Array  # [B, N, 3] multiplies the mesh's colours
    instance_id: jax.Array  # [B, N]
    view: jax.Array  # [B, V, 2, 3, 4] world to camera: as it is, and pressed onto the ground
    lights: jax.Array  # [B, V, 2, 3] sky and sun, in camera space
    ground: jax.Array  # [B, V, 5, 3] planes: its nearness (1 / depth), then its four edges
    focal: jax.Array  # [B] pixels
    ambient: jax.Array  # [B]

    def one_view(self, index: jax.Array) -> "Scene":
        """Returns one view of a single world's scene, without the V axis."""
        return self.replace(
            view=self.view[index], lights=self.lights[index], ground=self.ground[index]
        )


@functools.partial(jax.jit, static_argnames=("width", "look"))
@jax.named_scope("scene")
def scenes_of(worlds: World, cameras: Cameras, meshes: MeshTable, width: int, look: Look) -> Scene:
    """Prepares worlds for drawing, in float32 and with any leading axes flattened to B."""
    batch_axes = worlds.active.ndim - 1

    def flat(x: jax.Array) -> jax.Array:
        x = x.reshape(int(np.prod(x.shape[:batch_axes])), *x.shape[batch_axes:])
        return x.astype(jnp.float32) if x.dtype.kind == "f" else x

    build = functools.partial(_scene, meshes=meshes, width=width, look=look)
    scenes = jax.vmap(build)(*jax.tree.map(flat, (worlds, cameras)))
    return jax.tree.map(lambda x: x.astype("int32" if x.dtype.kind == "i" else "float32"), scenes)


def compose(outer: jax.Array, inner: jax.Array) -> jax.Array:
    """Composes affine maps [..., 3, 4], with `inner` applied first."""
    linear = transform(outer[..., None, :, :3], inner.mT).mT
    return linear.at[..., 3].add(outer[..., 3])


def _scene(world: World, cameras: Cameras, meshes: MeshTable, width: int, look: Look) -> Scene:
    mesh = drawn_assets(world) + FIRST_ASSET
    mesh = jnp.where((mesh >= FIRST_ASSET) & (mesh < len(meshes.levels)), mesh, BOX)
    focal = cameras.lens / SENSOR_MM * width
    level = (
        _level_of_detail(world, cameras, meshes.levels[mesh, :, 1], focal) * look.levels_of_detail
    )
    first, count, closed = meshes.levels[mesh, level].T

    linear = rotation_matrix(world.rotation) * world.size[:, None, :]
    rise = (jnp.abs(linear[:, 2, 0]) + jnp.abs(linear[:, 2, 1])) / 2 + jnp.maximum(
        linear[:, 2, 2], 0
    )
    top = world.position[:, 2] + rise
    is_flat = top <= jnp.minimum(_FLAT_HEIGHT, _FLAT_SHARE * jnp.abs(world.size[:, :2]).min(-1))
    shadow = jnp.where(is_flat, RECEIVES, CASTS) * (look.shadows and look.sun and look.ground)
    # Stand-in boxes get a colour from their name, so that they can be told apart.
    hue = world.name[:, None] * _GOLDEN_ANGLE + jnp.arange(3) * (2 * jnp.pi / 3)

    view = view_matrices(cameras)
    lights = jnp.stack([SKY_LIGHT * look.sky_light, SUN_LIGHT * look.sun])
    return Scene(
        parts=jnp.stack([first, count * (world.active & (world.scatter == 0)), closed, shadow], -1),
        model=jnp.concatenate([linear, world.position[..., None]], axis=-1),
        tint=jnp.where(meshes.stand_in[mesh, None], 0.68 + 0.22 * jnp.cos(hue), 1),
        instance_id=world.instance_id,
        view=jnp.stack([view, compose(view, _onto_ground())], axis=1),
        lights=transform(view[:, None, :, :3], lights),
        ground=_ground_planes(view, cameras.eye, world.bounds, focal) * look.ground,
        focal=focal,
        ambient=jnp.float32(AMBIENT if look.sun else _AMBIENT_WITHOUT_SUN),
    )


def _level_of_detail(
    world: World, cameras: Cameras, counts: jax.Array, focal: jax.Array
) -> jax.Array:
    """Picks each object's coarsest level with enough triangles for the view in which the object
    is largest."""
    radius = distance(world.size, jnp.zeros(3)) / 2
    nearest = jnp.maximum(distance(world.position[:, None], cameras.eye).min(-1) - radius, NEAR)
    wanted = (2 * radius * focal / nearest) ** 2 / _PIXELS_PER_TRIANGLE
    enough = counts >= jnp.maximum(wanted, _LEAST_TRIANGLES)[:, None]
    return jnp.clip(enough.sum(-1) - 1, 0, LEVELS - 1)


def _onto_ground() -> jax.Array:
    slide = SUN_LIGHT / SUN_LIGHT[2]
    linear = np.eye(3) - np.outer(slide, (0, 0, 1))
    return jnp.asarray(np.column_stack([linear, slide * GROUND_Z]), jnp.float32)


def _ground_planes(
    view: jax.Array, eye: jax.Array, bounds: jax.Array, focal: jax.Array
) -> jax.Array:
    # Each world coordinate of a pixel's ray, for a depth of 1, is a plane: [V, 3, 3].
    ray = view[:, :, :3].mT / jnp.array([focal, focal, 1])
    nearness = ray[:, 2] / (GROUND_Z - eye[:, 2:])
    low, high = jnp.clip(bounds[:, :2], -_UNBOUNDED_GROUND, _UNBOUNDED_GROUND)
    past_low = (eye[:, :2] - low)[..., None] * nearness[:, None] + ray[:, :2]
    before_high = (high - eye[:, :2])[..., None] * nearness[:, None] - ray[:, :2]
    return jnp.concatenate([nearness[:, None], past_low, before_high], axis=1)
