"""Axes, a metre grid and instance ids, painted over one finished view of any rasteriser."""

import jax
import jax.numpy as jnp
import numpy as np

from vwjax.render.look import GROUND_ID, Layers, Look
from vwjax.render.scene import GROUND_Z, NEAR, Scene
from vwjax.render.triangles import pixel_offsets
from vwjax.sim.geometry import transform

# Glyphs of 3 x 5 pixels, an octal digit a row: 0 to 9, then X, Y and Z.
_GLYPHS = "75557 26227 71747 71717 55711 74717 74757 71122 75757 75717 55255 55222 71247"
_FONT = np.array(
    [[[int(row) >> bit & 1 for bit in (2, 1, 0)] for row in g] for g in _GLYPHS.split()]
)
_FONT = np.pad(_FONT, [(0, 0), (1, 1), (1, 1)]).astype(bool)  # [13, 7, 5] with a margin
_FIRST_LETTER, _ADVANCE, _MAX_DIGITS = 10, 4, 5
_AXIS_COLOURS = ((215, 40, 40), (20, 125, 30), (35, 70, 225))
_GRID_DARKENING = 0.25


@jax.named_scope("overlays")
def paint_overlays(scene: Scene, layers: Layers, look: Look) -> jax.Array:
    """Draws the overlays on one view, and returns uint8 [H, W, 3]."""
    colour = layers.colour
    scale = max(1, len(colour) // 240)  # pixels to a dot of a glyph
    if look.grid:
        lines = _grid_lines(scene, *colour.shape[1::-1]) * (layers.instance == GROUND_ID)
        colour = (colour * (1 - _GRID_DARKENING * lines[..., None]) + 0.5).astype(jnp.uint8)
    if look.ids:
        colour = _paint_ids(scene, layers.instance, colour, scale)
    return _paint_axes(scene, colour, scale) if look.axes else colour


def _grid_lines(scene: Scene, width: int, height: int) -> jax.Array:
    """Returns the coverage [H, W] of lines one pixel wide, which fade where they would crowd
    together."""
    axes = scene.view[0, :, :3].T
    eye = -transform(axes, scene.view[0, :, 3])

    def on_ground(u: jax.Array, v: jax.Array) -> jax.Array:
        ray = transform(axes, jnp.stack([u, v, jnp.full_like(u, scene.focal)], -1))
        return eye[:2] + ray[..., :2] * (GROUND_Z - eye[2]) / ray[..., 2:]

    u, v = pixel_offsets(width, height)
    here = on_ground(u, v)
    metres_per_pixel = jnp.abs(on_ground(u + 1, v) - here) + jnp.abs(on_ground(u, v + 1) - here)
    coverage = jnp.clip(1 - jnp.abs(here - jnp.round(here)) / metres_per_pixel, 0, 1)
    return jnp.nan_to_num(coverage * jnp.clip(2 - 4 * metres_per_pixel, 0, 1)).max(-1)


def _paint_ids(scene: Scene, instance: jax.Array, colour: jax.Array, scale: int) -> jax.Array:
    height, width = instance.shape
    ids, drawn = scene.instance_id, scene.parts[:, 1] > 0
    shown = jnp.sort(instance.ravel())
    visible = drawn & (shown[jnp.searchsorted(shown, ids)] == ids)
    # A scatter's instances share an id, and only the first is labelled.
    visible &= jnp.argmax(drawn & (ids[:, None] == ids), axis=1) == jnp.arange(len(ids))
    top = (
        transform(scene.view[0, :, :3], scene.model[..., 2] + scene.model[..., 3])
        + scene.view[0, :, 3]
    )
    x, y = (top[:, :2] / top[:, 2:] * scene.focal + jnp.array([width, height]) / 2).T

    digits = 1 + (ids[:, None] >= 10 ** jnp.arange(1, _MAX_DIGITS)).sum(-1)
    label_width, label_height = (digits * _ADVANCE + 1) * scale, len(_FONT[0]) * scale
    left = jnp.clip(x - label_width / 2, 0, width - label_width).astype(jnp.int32)
    upper = jnp.clip(y - label_height, 0, height - label_height).astype(jnp.int32)
    down, across = np.indices((label_height, (_MAX_DIGITS * _ADVANCE + 1) * scale)).reshape(2, -1)
    place, dot = np.divmod(across // scale, _ADVANCE)
    digit = ids[:, None] // 10 ** jnp.maximum(digits[:, None] - 1 - place, 0) % 10
    ink = jnp.asarray(_FONT)[digit, down // scale, dot]
    inside = (visible & (top[:, 2] > NEAR))[:, None] & (across < label_width[:, None])
    # Where labels overlap the later slot wins, whole.
    marks = jnp.where(inside, 2 * jnp.arange(1, len(ids) + 1)[:, None] + ink, 0)
    painted = jnp.zeros_like(instance).at[upper[:, None] + down, left[:, None] + across].max(marks)
    return jnp.where(
        painted[..., None] > 0, (painted[..., None] % 2 * 255).astype(jnp.uint8), colour
    )


def _paint_axes(scene: Scene, colour: jax.Array, scale: int) -> jax.Array:
    height, width, _ = colour.shape
    length = max(8, height // 12)
    reach = length + 5 * scale
    row, column = jnp.indices((height, width), jnp.float32)
    x, y = column - (reach + 3 * scale), row - (height - 1 - reach - 3 * scale)
    for axis, paint in enumerate(_AXIS_COLOURS):
        dx, dy = scene.view[0, :2, axis]
        norm = jnp.hypot(dx, dy) + 1e-6
        along = jnp.clip((x * dx + y * dy) / norm**2, 0, length)
        line = jnp.hypot(x - along * dx, y - along * dy) <= 0.6 * scale
        to_letter = length + 5 * scale / norm
        dot_x = jnp.floor((x - dx * to_letter) / scale + 2.5).astype(jnp.int32).clip(0, 4)
        dot_y = jnp.floor((y - dy * to_letter) / scale + 3.5).astype(jnp.int32).clip(0, 6)
        letter = jnp.asarray(_FONT[_FIRST_LETTER + axis])[dot_y, dot_x]
        marked = (line | letter) & (norm > 0.1)  # an axis that points at the eye is left out
        colour = jnp.where(marked[..., None], jnp.array(paint, jnp.uint8), colour)
    return colour
