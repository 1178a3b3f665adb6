"""Yaw-oriented boxes. Every function broadcasts over leading axes and has no branches."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from vwjax.sim.geometry import rotation_matrix, transform


class Box(struct.PyTreeNode):
    """Boxes with one array for each coordinate, which vectorises better than a last axis of
    three."""

    x: jax.Array
    y: jax.Array
    half_x: jax.Array
    half_y: jax.Array
    cos: jax.Array
    sin: jax.Array
    bottom: jax.Array
    top: jax.Array

    @property
    def volume(self) -> jax.Array:
        return 4 * self.half_x * self.half_y * (self.top - self.bottom)

    def shrunk(self, margin: float) -> "Box":
        return self.replace(
            half_x=jnp.maximum(self.half_x - margin, 0),
            half_y=jnp.maximum(self.half_y - margin, 0),
            bottom=self.bottom + margin,
            top=self.top - margin,
        )


def boxes_of(world: Any) -> Box:
    """Returns the box of each object of a `World` or of `Bodies`, grown to enclose any tilt. A
    scatter rule's box is its region."""
    is_rule, size = (world.scatter != 0)[..., None], world.size
    rotation = jnp.where(is_rule, 0, world.rotation)
    tilt = rotation_matrix(rotation.at[..., 2].set(0))
    half = transform(jnp.abs(tilt), jnp.abs(size) / 2)
    dx, dy, dz = jnp.unstack(jnp.where(is_rule, size, tilt[..., 2] * size[..., 2:]) / 2, axis=-1)
    cos, sin = jnp.cos(jnp.radians(rotation[..., 2])), jnp.sin(jnp.radians(rotation[..., 2]))
    x, y, z = jnp.unstack(world.position, axis=-1)
    return Box(
        x=x + cos * dx - sin * dy,
        y=y + sin * dx + cos * dy,
        half_x=half[..., 0],
        half_y=half[..., 1],
        cos=cos,
        sin=sin,
        bottom=z + (dz - half[..., 2]),
        top=z + (dz + half[..., 2]),
    )


def aabbs_meet(a: Box, b: Box) -> jax.Array:
    (ax, ay), (bx, by) = reach(a), reach(b)
    return (
        (jnp.abs(a.x - b.x) < ax + bx)
        & (jnp.abs(a.y - b.y) < ay + by)
        & (a.bottom < b.top)
        & (b.bottom < a.top)
    )


def footprints_meet(a: Box, b: Box, allowance: float) -> jax.Array:
    """Whether two boxes' footprints meet, by the separating-axis test on the two axes of each."""

    def unseparated(frame: Box, other: Box) -> jax.Array:
        other = _seen_from(frame, other)
        reach_x, reach_y = reach(other)
        return (jnp.abs(other.x) <= frame.half_x + reach_x + allowance) & (
            jnp.abs(other.y) <= frame.half_y + reach_y + allowance
        )

    return unseparated(a, b) & unseparated(b, a)


def shared_volume(a: Box, b: Box) -> jax.Array:
    """Returns the volume that two boxes share. By Green's theorem the shared area is the integral
    of x dy around b's outline, with x and y clamped to a. That is continuous in its inputs, so
    coincident edges need no special case."""
    b = _seen_from(a, b)
    corners = [
        (
            b.x + u * b.half_x * b.cos - v * b.half_y * b.sin,
            b.y + u * b.half_x * b.sin + v * b.half_y * b.cos,
        )
        for u, v in ((1, 1), (-1, 1), (-1, -1), (1, -1))
    ]
    area = jnp.zeros_like(b.x)
    for (x0, y0), (x1, y1) in zip(corners, corners[1:] + corners[:1], strict=True):
        start, end = jnp.clip(y0, -a.half_y, a.half_y), jnp.clip(y1, -a.half_y, a.half_y)
        rise = jnp.where(y1 == y0, 1, y1 - y0)
        xs = [x0 + (x1 - x0) * jnp.clip((y - y0) / rise, 0, 1) for y in (start, end)]
        area += (end - start) * _mean_clamped(jnp.minimum(*xs), jnp.maximum(*xs), a.half_x)
    return area * jnp.maximum(jnp.minimum(a.top, b.top) - jnp.maximum(a.bottom, b.bottom), 0)


def _mean_clamped(low: jax.Array, high: jax.Array, limit: jax.Array) -> jax.Array:
    """Returns the mean of clip(x, -limit, limit) over low <= x <= high."""
    enter, leave = jnp.clip(-limit, low, high), jnp.clip(limit, low, high)
    total = limit * ((high - leave) - (enter - low)) + (leave - enter) * (enter + leave) / 2
    mean = total / jnp.where(high > low, high - low, 1)
    return jnp.clip(mean, jnp.clip(low, -limit, limit), jnp.clip(high, -limit, limit))


def reach(box: Box) -> tuple[jax.Array, jax.Array]:
    cos, sin = jnp.abs(box.cos), jnp.abs(box.sin)
    return cos * box.half_x + sin * box.half_y, sin * box.half_x + cos * box.half_y


def _seen_from(frame: Box, box: Box) -> Box:
    dx, dy = box.x - frame.x, box.y - frame.y
    return box.replace(
        x=frame.cos * dx + frame.sin * dy,
        y=frame.cos * dy - frame.sin * dx,
        cos=frame.cos * box.cos + frame.sin * box.sin,
        sin=frame.cos * box.sin - frame.sin * box.cos,
    )
