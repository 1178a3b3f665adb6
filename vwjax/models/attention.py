"""Rotary embeddings and grouped-query attention, shared by the vision tower and the decoder.

Axes: B rows, T queries, S keys, H query heads, K key heads, D head size.
"""

import jax
import jax.numpy as jnp

Rotation = tuple[jax.Array, jax.Array]  # cosine and sine, [..., T, D / 2]


def rotation_of(angles: jax.Array) -> Rotation:
    return jnp.cos(angles), jnp.sin(angles)


def rotate(x: jax.Array, rotation: Rotation) -> jax.Array:
    """`x` is [B, T, H, D]. Channel i pairs with channel i + D / 2."""
    cos, sin = (part[..., None, :] for part in rotation)
    first, second = jnp.split(x, 2, axis=-1)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)


def attend(query: jax.Array, key: jax.Array, value: jax.Array, mask: jax.Array | None) -> jax.Array:
    """Query [B, T, H, D], key and value [B, K, S, D] and mask [B, T, S] to [B, T, H D]."""
    rows, length, heads, size = query.shape
    key_heads = key.shape[1]
    # The heads that share a key become more queries, so each product is one plain batched matmul.
    query = query.swapaxes(1, 2).reshape(rows, key_heads, -1, size) * size**-0.5
    scores = (query @ key.mT).reshape(rows, heads, length, -1)
    if mask is not None:
        scores = jnp.where(mask[:, None], scores, -1e30)
    weights = jnp.exp(scores - jax.lax.stop_gradient(scores.max(-1, keepdims=True)))
    mixed = weights.reshape(rows, key_heads, -1, key.shape[2]) @ value
    mixed = mixed.reshape(rows, heads, length, size) / weights.sum(-1, keepdims=True)
    return mixed.swapaxes(1, 2).reshape(rows, length, heads * size)
