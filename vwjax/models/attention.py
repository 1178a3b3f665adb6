"""Rotary embeddings and grouped-query attention, shared by the vision towers and the decoder.

Axes: B rows, T queries, S keys, H query heads, K key heads, D head size.
"""

import math
from functools import partial

import jax
import jax.numpy as jnp

from vwjax.models import native_attention
from vwjax.models.execution import Execution
from vwjax.models.tree_attention import attend_in_trees

Rotation = tuple[jax.Array, jax.Array]  # cosine and sine, [..., T, D / 2]

SCORES_AT_ONCE = 2**21
LONGEST_MASK = 4096  # tokens; a longer row of trees gives a fused kernel no mask


def rotation_of(angles: jax.Array) -> Rotation:
    return jnp.cos(angles), jnp.sin(angles)


def rotate(x: jax.Array, rotation: Rotation) -> jax.Array:
    """Applies rotary embeddings to `x` [B, T, H, D]. Channel i pairs with channel i + D / 2."""
    cos, sin = (part[..., None, :] for part in rotation)
    first, second = jnp.split(x, 2, axis=-1)
    turned = jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)
    return turned.astype(x.dtype)


def causal_mask(queries: jax.Array, length: int, ends: jax.Array | None) -> jax.Array:
    """Returns the attention mask [B or 1, T, S] for the queries at indices [T].

    A row may hold trees of tokens, listed depth first. `ends` [B, S] then gives the index just past
    each token's last descendant, and a token sees only itself and its ancestors.
    """
    mask = (jnp.arange(length) <= queries[:, None])[None]
    return mask if ends is None else mask & (queries[:, None] < ends[:, None])


def attend(
    query: jax.Array, key: jax.Array, value: jax.Array, mask: jax.Array | None, native: bool = False
) -> jax.Array:
    """Computes attention for query [B, T, H, D], key and value [B, K, S, D] and mask [B, T, S], and
    returns [B, T, H D]."""
    if native and query.shape[-1] % native_attention.WIDEST_VECTOR == 0:
        return native_attention.attend(query, key, value, mask)
    rows, length, heads, size = query.shape
    key_heads = key.shape[1]
    product = partial(jnp.matmul, preferred_element_type=jnp.float32)
    # The heads that share a key become more queries, so each product is one plain batched matmul.
    query = query.swapaxes(1, 2).reshape(rows, key_heads, -1, size) * size**-0.5
    scores = product(query, key.mT).reshape(rows, heads, length, -1)
    if mask is not None:
        scores = jnp.where(mask[:, None], scores, -1e30)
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
    causal: bool,
    ends: jax.Array | None,
    execution: Execution,
) -> jax.Array:
    rows, length, heads, size = query.shape
    if execution.fused_attention and ends is not None and length > LONGEST_MASK:
        in_trees = partial(attend_in_trees, execution.fused_attention)
        mixed = jax.lax.map(lambda row: in_trees(*row), ((query, key, value), ends))
        return mixed.reshape(rows, length, -1)
    if execution.fused_attention:
        within = None if ends is None else causal_mask(jnp.arange(length), length, ends)[:, None]
        mixed = jax.nn.dot_product_attention(
            query,
            key,
            value,
            mask=within,
            is_causal=causal,
            implementation=execution.fused_attention,
        )
        return mixed.reshape(rows, length, -1)
    key, value = key.swapaxes(1, 2), value.swapaxes(1, 2)
    if not execution.remat or rows * heads * length**2 <= SCORES_AT_ONCE:
        mask = causal_mask(jnp.arange(length), length, ends) if causal else None
        return attend(query, key, value, mask, execution.native_attention)
    # One key head of one row at a time: its products are then large and its scores few.
    key_heads = key.shape[1]
    query = query.reshape(rows, length, key_heads, -1, size).swapaxes(1, 2)
    query = query.reshape(rows * key_heads, 1, length, -1, size)
    key, value = (each.reshape(-1, 1, 1, length, size) for each in (key, value))
    if ends is not None:
        ends = jnp.repeat(ends, key_heads, axis=0)[:, None]
    mixed = jax.lax.map(lambda part: _attend_in_blocks(causal, *part), (query, key, value, ends))
    return mixed.reshape(rows, key_heads, length, -1).swapaxes(1, 2).reshape(rows, length, -1)


def _attend_in_blocks(
    causal: bool, query: jax.Array, key: jax.Array, value: jax.Array, ends: jax.Array | None
) -> jax.Array:
    """Attends over one row [T, H * D] a block of queries at a time, so that memory grows with T and
    not with its square."""
    _, length, heads, _ = query.shape
    blocks = min(-(-heads * length**2 // SCORES_AT_ONCE), length)
    size = -(-length // blocks)
    indices = jnp.minimum(jnp.arange(-(-length // size) * size), length - 1).reshape(-1, size)

    @jax.checkpoint
    def attend_block(block: tuple[jax.Array, jax.Array]) -> jax.Array:
        # Or JAX lifts every block's mask out of the loops around this one, and stores them all.
        queries, at = jax.lax.optimization_barrier(block)
        mask = causal_mask(at, length, ends) if causal else None
        return attend(queries[None], key, value, mask)

    mixed = jax.lax.map(attend_block, (query[0, indices], indices))
    return mixed.reshape(indices.size, -1)[:length]
