"""Geometry shared by the verifier and the renderer.

Products are written as multiply and sum, never as a matmul, whose default precision on a GPU
would move objects by millimetres.
"""

import jax
import jax.numpy as jnp


def distance(a: jax.Array, b: jax.Array) -> jax.Array:
    """Returns the distances [...] between points [..., 3]."""
    # The maximum stops the compiler from fusing a square into the sum. Fused, it rounds
    # otherwise than Python does, and a distance that equals its tolerance gets another verdict.
    x, y, z = (jnp.maximum(jnp.square(a[..., axis] - b[..., axis]), 0) for axis in range(3))
    return jnp.sqrt(x + y + z)


def same_place(a: jax.Array, b: jax.Array) -> jax.Array:
    """Returns whether points [..., 3] are exactly equal. It is quicker than `all` on a CPU."""
    return (a[..., 0] == b[..., 0]) & (a[..., 1] == b[..., 1]) & (a[..., 2] == b[..., 2])


def angle_between(a: jax.Array, b: jax.Array) -> jax.Array:
    """Returns the smaller turn from one angle to the other, in degrees."""
    turn = jnp.abs(a - b)
    # This equals what `%` would give, which XLA does not vectorise on a CPU.
    return jnp.abs(turn - 360 * jnp.round(turn / 360))


def rotation_matrix(degrees: jax.Array) -> jax.Array:
    """Converts Euler angles [..., 3] in degrees to the matrices Rz Ry Rx [..., 3, 3]."""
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
    """Multiplies matrices [..., 3, 3] by vectors [..., 3]."""
    x, y, z = (matrix[..., axis] * vector[..., None, axis] for axis in range(3))
    return x + y + z
