"""Colours a view once each pixel's triangle is known. `xla` and `nvdiffrast` both end here."""

import jax
import jax.numpy as jnp

from vwjax.render.look import GROUND_ID, SKY_ID, Layers
from vwjax.render.meshes import NO_TEXTURE, MeshTable, unpack
from vwjax.render.scene import GROUND, NEAR, RECEIVES, SHADOW, SKY, Scene
from vwjax.render.triangles import evaluate, pixel_offsets, planes_of, triangles_of


@jax.named_scope("shade")
def shade(scene: Scene, meshes: MeshTable, winner: jax.Array, shadowed: jax.Array) -> Layers:
    """Colours one view. `winner` [H, W] is the nearest triangle's number or -1, and `shadowed` [H,
    W] is a mask."""
    height, width = winner.shape
    u, v = (offsets.reshape(-1, 1) for offsets in pixel_offsets(width, height))
    ground = evaluate(scene.ground, u, v)
    on_ground = (ground[:, 0] > 0) & (ground[:, 0] <= 1 / NEAR) & (ground[:, 1:] >= 0).all(-1)
    ground_nearness = jnp.where(on_ground, ground[:, 0], 0)
    floor = jnp.where(shadowed.reshape(-1, 1), jnp.array(SHADOW), jnp.array(GROUND))
    backdrop = jnp.where(on_ground[:, None], floor, jnp.array(SKY))

    triangles = triangles_of(scene, meshes, winner.ravel(), 0)
    planes, facing = planes_of(triangles.corners, scene.focal)
    values = evaluate(planes, u, v)
    shown = triangles.exists & (values[:, 3] >= ground_nearness)
    # An edge's value weighs the corner opposite it, already corrected for perspective.
    weights = jnp.maximum(jnp.roll(values[:, :3], -1, axis=1), 0) + 1e-30
    albedo = _albedo(meshes, triangles.index, weights / weights.sum(-1, keepdims=True))
    sky, sun = (facing[:, None] * scene.lights).sum(-1).T
    light = (scene.ambient + sky + jnp.maximum(sun, 0))[:, None] * scene.tint[triangles.instance]

    lit = (jnp.clip(albedo * light, 0, 255) + 0.5).astype(jnp.uint8)
    is_dark = shadowed.ravel() & on_ground & (scene.parts[triangles.instance, 3] == RECEIVES)
    colour = jnp.where(shown[:, None], jnp.where(is_dark[:, None], lit - lit // 4, lit), backdrop)
    behind = jnp.where(on_ground, GROUND_ID, SKY_ID)
    layers = Layers(
        colour=colour.astype(jnp.uint8),
        depth=1 / jnp.where(shown, values[:, 3], ground_nearness),
        instance=jnp.where(shown, scene.instance_id[triangles.instance], behind),
    )
    return jax.tree.map(lambda layer: layer.reshape(height, width, *layer.shape[1:]), layers)


def _albedo(meshes: MeshTable, index: jax.Array, weights: jax.Array) -> jax.Array:
    """Returns surface colours [P, 3] from 0 to 255. Textures repeat, and are read at the nearest
    texel."""
    colour = (unpack(meshes.colours[:, index].T) * weights[..., None]).sum(1)
    uv = (jnp.moveaxis(meshes.uv[..., index], -1, 0) * weights[..., None]).sum(1)
    texture = meshes.texture[index]
    first, size = meshes.textures[texture, 0], meshes.textures[texture, 1:]
    column, row = jnp.minimum(((uv - jnp.floor(uv)) * size).astype(jnp.int32), size - 1).T
    texel = unpack(meshes.texels[first + row * size[:, 0] + column])
    return jnp.where((texture == NO_TEXTURE)[:, None], colour, colour * texel / 255)
