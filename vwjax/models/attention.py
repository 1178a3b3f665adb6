"""Rotary embeddings and grouped-query attention, shared by the vision towers and the decoder.

Axes: B rows, T queries, S keys, H query heads, K key heads, D head size.
"""

import math
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp

from vwjax.models import native_attention
from vwjax.models.execution import Execution, stored
from vwjax.models.visibility import Visibility, causal

Rotation = tuple[jax.Array, jax.Array]  # cosine and sine, [..., T, angles]

SCORES_AT_ONCE = 2**21
FUSED_QUERIES_AT_ONCE = 2048  # in a row of trees


def rotation_of(angles: jax.Array) -> Rotation:
    # Or they would be computed again for every head of every layer.
    return stored(jnp.cos, angles), stored(jnp.sin, angles)


def rotate(x: jax.Array, rotation: Rotation) -> jax.Array:
    """Applies rotary embeddings to `x` [B, T, H, D]. With F angles, channel i pairs with channel
    i + F, and those from 2 F on stay as they are."""
    cos, sin = (part[..., None, :] for part in rotation)
    first, second, rest = jnp.split(x, [cos.shape[-1], 2 * cos.shape[-1]], axis=-1)
    turned = [first * cos - second * sin, second * cos + first * sin, rest]
    return jnp.concatenate(turned, axis=-1).astype(x.dtype)


def attend(
    query: jax.Array,
    key: jax.Array,
    value: jax.Array,
    seen: Visibility | None,
    native: bool = False,
) -> jax.Array:
    """Computes attention for query [B, T, H, D] and key and value [B, K, S, D], and returns
    [B, T, H D]. Without `seen`, every query sees every key."""
    if native and native_attention.fits(query):
        return native_attention.attend(query, key, value, seen)
    rows, length, heads, size = query.shape
    key_heads = key.shape[1]
    product = partial(jnp.matmul, preferred_element_type=jnp.float32)
    # The heads that share a key become more queries, so each product is one plain batched matmul.
    query = query.swapaxes(1, 2).reshape(rows, key_heads, -1, size) * size**-0.5
    scores = product(query, key.mT).reshape(rows, heads, length, -1)
    if seen:
        scores = jnp.where(seen.mask()[:, None], scores, -1e30)
    weights = jnp.exp(scores - jax.lax.stop_gradient(scores.max(-1, keepdims=True)))
    mixed = product(weights.reshape(rows, key_heads, -1, key.shape[2]).astype(value.dtype), value)
    mixed = mixed.reshape(rows, heads, length, size) / weights.sum(-1, keepdims=True)
    return mixed.astype(value.dtype).swapaxes(1, 2).reshape(rows, length, heads * size)


def attend_within_images(
    query: jax.Array, key: jax.Array, value: jax.Array, execution: Execution
) -> jax.Array:
    """Computes attention among each image's patches. The inputs are [images, patches, H, D], and
    the result is [images, patches, H D]."""
    return _attend_whole_rows(query, key, value, False, None, execution)


def attend_causally(
    query: jax.Array,
    key: jax.Array,
    value: jax.Array,
    ends: jax.Array | None,
    execution: Execution,
) -> jax.Array:
    """Computes causal attention for query [B, T, H, D], key and value [B, T, K, D] and ends [B, T],
    and returns [B, T, H D].

    Devices that each hold a span of the tokens trade them for all tokens of a few heads.
    """
    axis = execution.sequence_axis
    if axis is None:
        return _attend_whole_rows(query, key, value, True, ends, execution)
    spans = jax.lax.axis_size(axis)
    copies = spans // math.gcd(spans, key.shape[2])
    key, value = (jnp.repeat(each, copies, axis=2) for each in (key, value))
    query, key, value = jax.lax.all_to_all((query, key, value), axis, 2, 1, tiled=True)
    if ends is not None:
        ends = jax.lax.all_gather(ends, axis, axis=1, tiled=True)
    mixed = _attend_whole_rows(query, key, value, True, ends, execution)
    return jax.lax.all_to_all(mixed, axis, 1, 2, tiled=True)


def _attend_whole_rows(
    query: jax.Array,
    key: jax.Array,
    value: jax.Array,
    is_causal: bool,
    ends: jax.Array | None,
    execution: Execution,
) -> jax.Array:
    rows, length, heads, size = query.shape
    seen = causal(rows, length, ends) if is_causal else None
    if kernel := execution.fused_attention:
        fused = partial(jax.nn.dot_product_attention, implementation=kernel)
        if ends is None:
            return fused(query, key, value, is_causal=is_causal).reshape(rows, length, -1)
        blocks = -(-length // FUSED_QUERIES_AT_ONCE)
        return _in_blocks(partial(_attend_fused, fused), blocks, query, key, value, seen)
    key, value = key.swapaxes(1, 2), value.swapaxes(1, 2)
    is_native = execution.native_attention and native_attention.fits(query)
    if is_native or not execution.remat or rows * heads * length**2 <= SCORES_AT_ONCE:
        return attend(query, key, value, seen, is_native)
    # One key head of one row at a time: its products are then large and its scores few.
    key_heads = key.shape[1]
    query = query.reshape(rows, length, key_heads, -1, size).swapaxes(1, 2)
    query = query.reshape(rows * key_heads, 1, length, -1, size)
    key, value = (each.reshape(-1, 1, 1, length, size) for each in (key, value))
    seen = jax.tree.map(lambda each: jnp.repeat(each, key_heads, axis=0)[:, None], seen)
    blocks = min(-(-heads // key_heads * length**2 // SCORES_AT_ONCE), length)
    mixed = jax.lax.map(lambda part: _in_blocks(attend, blocks, *part), (query, key, value, seen))
    return mixed.reshape(rows, key_heads, length, -1).swapaxes(1, 2).reshape(rows, length, -1)


def _attend_fused(
    fused: Callable[..., jax.Array],
    query: jax.Array,
    key: jax.Array,
    value: jax.Array,
    seen: Visibility,
) -> jax.Array:
    """Attends from a block of a causal row's queries. The kernel stops at the block's last key."""
    rows, length = seen.numbers.shape
    used = seen.numbers[:, -1] + 1
    # The kernel does not write the gradients of the keys that it skips.
    is_used = (seen.starts < used[:, None])[..., None, None]
    return fused(
        query,
        *(jnp.where(is_used, each, 0) for each in (key, value)),
        mask=seen.mask()[:, None],
        query_seq_lengths=jnp.full_like(used, length),
        key_value_seq_lengths=used,
    ).reshape(rows, length, -1)


def _in_blocks(
    attend: Callable[..., jax.Array],
    blocks: int,
    query: jax.Array,
    key: jax.Array,
    value: jax.Array,
    seen: Visibility | None,
) -> jax.Array:
    """Attends a block of queries at a time, so that memory grows with T and not with its square."""
    if blocks == 1:
        return attend(query, key, value, seen)
    rows, length = query.shape[:2]
    size = 2 * -(-length // (2 * blocks))  # cuDNN takes a mask only for even lengths
    indices = jnp.minimum(jnp.arange(-(-length // size) * size), length - 1).reshape(-1, size)
    exact = [each.astype(jnp.float32) for each in (key, value)]  # their gradients are long sums

    @jax.checkpoint
    def attend_block(block: tuple[jax.Array, jax.Array]) -> jax.Array:
        # Or JAX lifts every block's mask out of the loops around this one, and stores them all.
        queries, at = jax.lax.optimization_barrier(block)
        own = seen and seen._replace(numbers=seen.numbers[:, at])
        return attend(queries, *(each.astype(value.dtype) for each in exact), own)

    mixed = jax.lax.map(attend_block, (query[:, indices].swapaxes(0, 1), indices))
    return mixed.swapaxes(0, 1).reshape(rows, indices.size, -1)[:, :length]
