"""Measures between the footprints of boxes, seen from above. Every function broadcasts."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from vwjax.verifier.strict.boxes import Box

Points = tuple[jax.Array, jax.Array]  # x and y


def ramp(value: ArrayLike, none: ArrayLike, full: ArrayLike) -> jax.Array:
    """Returns 0 where `value` is `none`, 1 where it is `full`, and a straight line between."""
    return jnp.clip(jnp.subtract(value, none) / jnp.subtract(full, none), 0, 1)


def as_column(box: Box) -> Box:
    """Gives boxes [N] the shape [N, 1], to compare each with many points or boxes."""
    return jax.tree.map(lambda x: x[:, None], box)


def lengthwise(box: Box) -> Box:
    """Returns the same boxes, each with its own x along its longer side."""
    turns = box.half_y > box.half_x
    return box.replace(
        half_x=jnp.maximum(box.half_x, box.half_y),
        half_y=jnp.minimum(box.half_x, box.half_y),
        cos=jnp.where(turns, -box.sin, box.cos),
        sin=jnp.where(turns, box.cos, box.sin),
    )


def grown(box: Box, margin: ArrayLike) -> Box:
    return box.replace(half_x=box.half_x + margin, half_y=box.half_y + margin)


def point_of(box: Box, x: ArrayLike, y: ArrayLike) -> Points:
    """Returns where a point of a box's own frame is in the world."""
    return box.x + box.cos * x - box.sin * y, box.y + box.sin * x + box.cos * y


def in_frame(box: Box, points: Points) -> Points:
    x, y = points[0] - box.x, points[1] - box.y
    return box.cos * x + box.sin * y, box.cos * y - box.sin * x


def outside(box: Box, points: Points) -> jax.Array:
    """Returns how far points are beyond a footprint's nearest side, which is negative within it."""
    x, y = in_frame(box, points)
    return jnp.maximum(jnp.abs(x) - box.half_x, jnp.abs(y) - box.half_y)


def reach_along(a: Box, b: Box) -> Points:
    """Returns how far `b` reaches from its centre along each of the axes of `a`."""
    cos, sin = jnp.abs(a.cos * b.cos + a.sin * b.sin), jnp.abs(a.cos * b.sin - a.sin * b.cos)
    return cos * b.half_x + sin * b.half_y, sin * b.half_x + cos * b.half_y


def gap(a: Box, b: Box) -> jax.Array:
    """Returns the gap between two footprints, or minus the least shift that would part them."""

    def along_sides(a: Box, b: Box) -> jax.Array:
        x, y = reach_along(a, b)
        return outside(a.replace(half_x=a.half_x + x, half_y=a.half_y + y), (b.x, b.y))

    return jnp.maximum(along_sides(a, b), along_sides(b, a))
