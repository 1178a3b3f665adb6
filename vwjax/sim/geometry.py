"""Geometry shared by the verifier and the renderer.

Products are written as multiply and sum, never as a matmul, whose default precision on a GPU
would move objects by millimetres.
"""

import jax
import jax.numpy as jnp


def distance(a: jax.Array, b: jax.Array) -> jax.Array:
    """[..., 3] and [..., 3] to [...]."""
    # The maximum stops the compiler from fusing a square into the sum. Fused, it rounds
    # otherwise than Python does, and a distance that equals its tolerance gets another verdict.
    x, y, z = (jnp.maximum(jnp.square(a[..., axis] - b[..., axis]), 0) for axis in range(3))
    return jnp.sqrt(x + y + z)


def angle_between(a: jax.Array, b: jax.Array) -> jax.Array:
    """The smaller turn from one angle to another, in degrees."""
    turn = jnp.abs(a - b) % 360
    return jnp.minimum(turn, 360 - turn)


def rotation_matrix(degrees: jax.Array) -> jax.Array:
    """Euler angles [..., 3] to Rz Ry Rx [..., 3, 3]."""
    radians = jnp.radians(degrees)
    sx, sy, sz = jnp.unstack(jnp.sin(radians), axis=-1)
    cx, cy, cz = jnp.unstack(jnp.cos(radians), axis=-1)
    rows = (
        (cz * cy, cz * sy * sx - sz * cx, cz * sy * cx + sz * sx),
        (sz * cy, sz * sy * sx + cz * cx, sz * sy * cx - cz * sx),
        (-sy, cy * sx, cy * cx),
    )
    return jnp.stack([jnp.stack(row, axis=-1) for row in rows], axis=-2)


def transform(matrix: jax.Array, vector: jax.Array) -> jax.Array:
    """[..., 3, 3] times [..., 3]."""
    x, y, z = (matrix[..., axis] * vector[..., None, axis] for axis in range(3))
    return x + y + z
