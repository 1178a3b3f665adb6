"""What every rasteriser is given. Axes: B worlds, V views, I instances.

Both rasterisers work in camera space, where the pixel at (u, v) from the image's centre looks
along the ray (u, v, focal). A ray hits a triangle when it is on the inner side of the three
planes through the eye and an edge. That holds for corners behind the eye too, so the near plane
needs no clipped geometry: it is a test of each pixel's depth.
"""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from vwjax.render.cameras import SENSOR_MM, Cameras, view_matrices
from vwjax.render.meshes import BOX, FIRST_ASSET, GROUND, MeshTable
from vwjax.sim.geometry import rotation_matrix, transform
from vwjax.sim.world import World

NEAR = 0.1  # metres
SKY = (176, 206, 235)
# A face, turned toward the eye, is lit by AMBIENT + normal·SKY_LIGHT + max(normal·SUN_LIGHT, 0).
AMBIENT = 0.58
_SKY_LIGHT = np.array([0.0, 0.0, 0.12], np.float32)
_SUN_LIGHT = np.array([-0.17, 0.28, 0.3], np.float32)
_GROUND_COLOUR = (0.62, 0.72, 0.47)
_GROUND_DEPTH = 0.02  # keeps flat objects at z = 0 visible
_UNBOUNDED_GROUND = 1000.0
_GOLDEN_ANGLE = 2.399963


class Scene(struct.PyTreeNode):
    mesh: jax.Array  # [B, I] int32, or -1 for nothing
    model: jax.Array  # [B, I, 3, 4] mesh to world
    tint: jax.Array  # [B, I, 3] multiplies the mesh's colours
    view: jax.Array  # [B, V, 3, 4] world to camera
    focal: jax.Array  # [B] pixels
    lights: jax.Array  # [B, V, 2, 3] sky and sun, in camera space


def scene_of(world: World, cameras: Cameras, meshes: MeshTable, width: int) -> Scene:
    """One world's scene, in float32: its objects and then the ground."""
    has_mesh = (world.asset >= 0) & (world.asset < len(meshes.ranges) - FIRST_ASSET)
    mesh = jnp.where(has_mesh, world.asset + FIRST_ASSET, BOX)
    # Stand-in boxes get a colour from their name, so that they can be told apart.
    hue = world.name[:, None] * _GOLDEN_ANGLE + jnp.arange(3) * (2 * jnp.pi / 3)
    tint = jnp.where(has_mesh[:, None], 1, 0.68 + 0.22 * jnp.cos(hue))
    linear = rotation_matrix(world.rotation) * world.size[:, None, :]

    low, high = jnp.clip(world.bounds, -_UNBOUNDED_GROUND, _UNBOUNDED_GROUND)
    centre = ((low + high) / 2).at[2].set(-_GROUND_DEPTH)
    linear = jnp.concatenate([linear, jnp.diag(high - low)[None]])
    position = jnp.concatenate([world.position, centre[None]])

    view = view_matrices(cameras)
    scene = Scene(
        mesh=jnp.append(jnp.where(world.active & (world.scatter == 0), mesh, -1), GROUND),
        model=jnp.concatenate([linear, position[..., None]], axis=-1),
        tint=jnp.concatenate([tint, jnp.array([_GROUND_COLOUR])]),
        view=view,
        focal=cameras.lens / SENSOR_MM * width,
        lights=transform(view[:, None, :, :3], jnp.stack([_SKY_LIGHT, _SUN_LIGHT])),
    )
    return jax.tree.map(lambda x: x.astype("int32" if x.dtype.kind == "i" else "float32"), scene)
