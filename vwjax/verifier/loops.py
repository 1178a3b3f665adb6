"""Loops whose length follows the data, so that a world pays only for what was edited."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

State = TypeVar("State")


def pick(candidates: jax.Array, *keys: jax.Array) -> jax.Array:
    """The candidate with the least keys, compared in turn, as a mask [N]: empty if none."""
    for key in keys:
        worst = jnp.inf if jnp.issubdtype(key.dtype, jnp.floating) else jnp.iinfo(key.dtype).max
        candidates &= ~(key > jnp.where(candidates, key, worst).min())
    return candidates & (jnp.arange(len(candidates)) == jnp.argmax(candidates))


def for_each(
    pending: jax.Array, body: Callable[[jax.Array, State], State], state: State, *keys: jax.Array
) -> State:
    """Runs `body(index, state)` for each set entry of `pending`, by least keys, then by index."""

    def visit(carry: tuple[jax.Array, State]) -> tuple[jax.Array, State]:
        pending, state = carry
        chosen = pick(pending, *keys)
        return pending & ~chosen, body(jnp.argmax(chosen), state)

    return jax.lax.while_loop(lambda carry: carry[0].any(), visit, (pending, state))[1]


def first_that_applies(rules: Sequence[tuple[jax.Array, int]], otherwise: ArrayLike) -> jax.Array:
    """Elementwise, the int32 value of the first rule whose condition holds."""
    result = jnp.asarray(otherwise, jnp.int32)
    for condition, value in reversed(rules):
        result = jnp.where(condition, jnp.int32(value), result)
    return result
