"""Fused attention within trees of tokens, with no mask.

A fused kernel takes either a causal mask, which costs no memory, or an array of the length squared.
The path from a tree's root to a leaf is an ordinary causal row. So each path in turn is gathered
and attended to, and the kernel skips what lies past its length. The rest of a layer still reads a
shared token once.

Axes: T tokens, H query heads, K key heads, D head size.
"""

from collections.abc import Callable
from functools import partial
from typing import Literal, TypeVar

import jax
import jax.numpy as jnp

Heads = tuple[jax.Array, jax.Array, jax.Array]  # queries [T, H, D], keys and values [T, K, D]
Kernel = Literal["cudnn", "xla"]
State = TypeVar("State")


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def attend_in_trees(kernel: Kernel, heads: Heads, ends: jax.Array) -> jax.Array:
    """Returns the attention [T, H, D] of one row of trees. `ends` [T] is as in `causal_mask`."""
    query, _, value = heads

    def visit(path: jax.Array, is_new: jax.Array, mixed: jax.Array) -> jax.Array:
        own = _along(kernel, path, _gathered(heads, path))
        return mixed.at[jnp.where(is_new, path, len(ends))].set(own, mode="drop")

    # A token with no relative, such as padding, is on no path and sees only itself.
    return _over_paths(ends, visit, jnp.repeat(value, query.shape[1] // value.shape[1], axis=1))


def _forward(
    kernel: Kernel, heads: Heads, ends: jax.Array
) -> tuple[jax.Array, tuple[Heads, jax.Array]]:
    return attend_in_trees(kernel, heads, ends), (heads, ends)


def _backward(
    kernel: Kernel, kept: tuple[Heads, jax.Array], slope: jax.Array
) -> tuple[Heads, None]:
    """Sums each path's gradient in float32. A shared token's slope goes to its first path alone."""
    heads, ends = kept

    def visit(path: jax.Array, is_new: jax.Array, totals: Heads) -> Heads:
        own = jnp.where(is_new[:, None, None], _gathered(slope, path), 0)
        (slopes,) = jax.vjp(partial(_along, kernel, path), _gathered(heads, path))[1](own)
        return jax.tree.map(
            lambda total, each: total.at[path].add(each, mode="drop"), totals, slopes
        )

    zeros = [jnp.zeros(each.shape, jnp.float32) for each in heads]
    alone = jnp.where(_is_alone(ends)[:, None, None], slope, 0).astype(jnp.float32)
    of_values = alone.reshape(*heads[2].shape[:2], -1, slope.shape[-1]).sum(2)
    totals = _over_paths(ends, visit, (zeros[0], zeros[1], of_values))
    return jax.tree.map(lambda total, like: total.astype(like.dtype), totals, heads), None


attend_in_trees.defvjp(_forward, _backward)


def _is_alone(ends: jax.Array) -> jax.Array:
    """Returns a mask [T] of the tokens that have neither an ancestor nor a descendant."""
    index = jnp.arange(len(ends))
    return (ends == index + 1) & (jnp.pad(jax.lax.cummax(ends), (1, 0))[:-1] <= index)


def _over_paths(
    ends: jax.Array, visit: Callable[[jax.Array, jax.Array, State], State], state: State
) -> State:
    """Folds `visit(path, is_new, state)` over the paths from root to leaf. A path [T] has its
    tokens' indices and then T. `is_new` marks those that no earlier path has."""
    length, index = len(ends), jnp.arange(len(ends))
    is_leaf = (ends == index + 1) & ~_is_alone(ends)

    def step(_: jax.Array, carried: tuple[jax.Array, State]) -> tuple[jax.Array, State]:
        last, state = carried
        leaf = (is_leaf & (index > last)).argmax()
        (path,) = jnp.nonzero((index <= leaf) & (ends > leaf), size=length, fill_value=length)
        return leaf, visit(path, (path > last) & (path < length), state)

    return jax.lax.fori_loop(0, is_leaf.sum(), step, (jnp.array(-1, index.dtype), state))[1]


def _gathered(arrays: State, path: jax.Array) -> State:
    return jax.tree.map(lambda each: each.at[path].get(mode="fill", fill_value=0), arrays)


def _along(kernel: Kernel, path: jax.Array, heads: Heads) -> jax.Array:
    query, key, value = (each[None] for each in heads)
    used = (path < len(path)).sum(dtype=jnp.int32)[None]
    return jax.nn.dot_product_attention(
        query,
        key,
        value,
        is_causal=True,
        query_seq_lengths=used,
        key_value_seq_lengths=used,
        implementation=kernel,
    )[0]
