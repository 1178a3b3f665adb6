"""Lets `vmap` call a kernel once. Left to itself, it calls a custom kernel for each member."""

from collections.abc import Callable
from typing import Any

import jax
from jax.custom_batching import custom_vmap

Kernel = Callable[[Any, Any], Any]  # from what a batch shares, and the batch, to a batch


def folding(kernel: Kernel) -> Kernel:
    """Gives a kernel a batching rule that folds every mapped axis into the batch's own."""
    folded = custom_vmap(kernel)

    @folded.def_vmap
    def fold(outer: int, are_mapped: Any, shared: Any, batch: Any) -> tuple[Any, Any]:
        def mapped(x: jax.Array, is_mapped: bool) -> jax.Array:
            return x if is_mapped else jax.lax.broadcast(x, (outer,))

        batch = jax.tree.map(mapped, batch, are_mapped[1])
        if any(jax.tree.leaves(are_mapped[0])):  # then nothing is shared
            each = (jax.tree.map(mapped, shared, are_mapped[0]), batch)
            results = jax.lax.map(lambda arguments: folded(*arguments), each)
        else:
            merged = folded(shared, jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), batch))
            results = jax.tree.map(
                lambda x: x.reshape(outer, len(x) // outer, *x.shape[1:]), merged
            )
        return results, jax.tree.map(lambda _: True, results)

    return folded


def for_one(of_a_batch: Callable[..., Any], *shared: Any) -> Callable[..., Any]:
    """Turns `of_a_batch(*shared, *batches)` into a function of one member of each batch, which
    `vmap` makes into a single call."""
    folded = folding(lambda shared, batches: of_a_batch(*shared, *batches))

    def of_one(*members: Any) -> Any:
        results = folded(shared, jax.tree.map(lambda x: jax.numpy.asarray(x)[None], members))
        return jax.tree.map(lambda x: x[0], results)

    return of_one
