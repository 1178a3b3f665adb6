"""Runs costly work on only the set entries of a mask, in blocks of a fixed size.

Under `vmap`, every world costs as much as the busiest one. These loops take a whole batch's entries
together, so its cost follows their total. Shapes stay static because the last block is padded.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

from vwjax.sim.control import fori_loop
from vwjax.sim.world import take

State = TypeVar("State")

_WORD = 32
_GPU_FACTOR = 32  # a GPU waits for the host at every pass of a loop, so its blocks are larger


def block_size(on_cpu: int, entries: int) -> int:
    return min(on_cpu * (1 if jax.default_backend() == "cpu" else _GPU_FACTOR), entries)


def in_blocks(
    mask: jax.Array, size: int, body: Callable[[jax.Array, jax.Array, State], State], state: State
) -> State:
    """Calls `body(indices, is_real, state)` with about `size` of the flattened mask's set entries
    at a time, in order. Padding has the index 0, and is false in `is_real`."""
    size = block_size(size, mask.size)
    bits = jnp.pad(mask.ravel(), (0, -mask.size % _WORD)).reshape(-1, _WORD)
    words = (bits.astype(jnp.uint32) << jnp.arange(_WORD, dtype=jnp.uint32)).sum(-1, dtype="uint32")
    ends = jnp.cumsum(_count(words), dtype=jnp.int32)

    def visit(block: jax.Array, state: State) -> State:
        rank = (block * size + jnp.arange(size)).astype(jnp.int32)
        word = jnp.searchsorted(ends, rank, side="right", method="scan_unrolled")
        index = word * _WORD + _set_bit(words[word], rank - ends[word] + _count(words[word]))
        return body(jnp.where(rank < ends[-1], index, 0), rank < ends[-1], state)

    return fori_loop(-(-ends[-1] // size), visit, state)


def _count(words: jax.Array) -> jax.Array:
    return jax.lax.population_count(words).astype(jnp.int32)


def _set_bit(words: jax.Array, rank: jax.Array) -> jax.Array:
    """Returns the position of each word's set bit number `rank`, by a binary search."""
    position = jnp.zeros_like(words)
    for width in (16, 8, 4, 2, 1):
        below = _count(words & ((1 << (position + width)) - 1))
        position += (below <= rank) * jnp.uint32(width)
    return position.astype(jnp.int32)


def only_where(
    mask: jax.Array, size: int, function: Callable[[jax.Array], Any], default: State
) -> State:
    """Returns `default`, whose arrays have a row for each entry of the mask [K], with the rows of
    the set entries replaced by `function(indices)`."""

    def fill(indices: jax.Array, is_real: jax.Array, results: State) -> State:
        rows = jnp.where(is_real, indices, len(mask))
        return jax.tree.map(
            lambda old, new: old.at[rows].set(new, mode="drop"), results, function(indices)
        )

    return in_blocks(mask, size, fill, default)


def on_rows(function: Callable[..., Any], *batches: Any) -> Callable[[jax.Array], Any]:
    """Turns a function of one member into a function of some indices into `batches`."""
    return lambda indices: jax.vmap(function)(*take(batches, indices))
