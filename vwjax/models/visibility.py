"""Which keys each query may attend to, in memory that grows only with the length.

Axes: B rows, T queries, S keys.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp


class Visibility(NamedTuple):
    """Each query has a number, and each key is seen by one range of numbers.

    That covers a causal row, and also trees of tokens that are listed depth first, since a token's
    descendants then follow it without a gap.
    """

    numbers: jax.Array  # [B, T] int32
    starts: jax.Array  # [B, S] the first number that sees a key
    ends: jax.Array  # [B, S] the number just past the last

    def mask(self) -> jax.Array:
        """Returns whether each query sees each key [B, T, S]."""
        numbers = self.numbers[..., None]
        return (self.starts[:, None] <= numbers) & (numbers < self.ends[:, None])


def causal(rows: int, length: int, ends: jax.Array | None = None) -> Visibility:
    """Returns the visibility in which a token sees only itself and its ancestors. In rows of trees,
    `ends` [B, S] gives the index just past each token's last descendant."""
    index = jnp.broadcast_to(jnp.arange(length, dtype=jnp.int32), (rows, length))
    return Visibility(index, index, jnp.full_like(index, length) if ends is None else ends)
