"""Loops whose length follows the data, so that a world's cost depends only on what was edited."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap
from jax.typing import ArrayLike

from vwjax.sim.control import scan, varying, while_loop

State = TypeVar("State")


def pick(candidates: jax.Array, *keys: jax.Array) -> jax.Array:
    """Returns a mask [N] of the candidate with the least keys, compared in turn. It is empty if
    there is no candidate."""
    for key in keys:
        worst = jnp.inf if jnp.issubdtype(key.dtype, jnp.floating) else jnp.iinfo(key.dtype).max
        candidates &= ~(key > jnp.where(candidates, key, worst).min())
    return jnp.arange(len(candidates)) == first_of(candidates)


def first_of(mask: jax.Array) -> jax.Array:
    """Returns the index of the first set entry of a mask [N], or N. It is quicker than `argmax`."""
    return jnp.where(mask, jnp.arange(len(mask), dtype=jnp.int32), len(mask)).min()


def for_each(
    pending: jax.Array, body: Callable[[jax.Array, State], State], state: State, *keys: jax.Array
) -> State:
    """Runs `body(index, state)` for each set entry of `pending`, by least keys, then by index."""

    def visit(carry: tuple[jax.Array, State]) -> tuple[jax.Array, State]:
        pending, state = carry
        chosen = pick(pending, *keys)
        return pending & ~chosen, body(first_of(chosen if keys else pending), state)

    return while_loop(lambda carry: carry[0].any(), visit, (pending, state))[1]


@custom_vmap
def in_any_world(condition: jax.Array) -> jax.Array:
    """Returns a condition unchanged, or under `vmap` whether it holds for any world of the
    batch."""
    return condition


in_any_world.def_vmap(lambda size, is_mapped, condition: (in_any_world(condition.any()), False))


def rarely(is_needed: jax.Array, always_right: Callable[[], State], usual: State) -> State:
    """Returns `usual`, unless the slow branch is needed. Under `vmap`, a plain `lax.cond` would
    always run both. This runs the slow one, for the whole batch, only if some world needs it."""
    return jax.lax.cond(
        in_any_world(is_needed), lambda: varying(always_right()), lambda: varying(usual)
    )


def first_few(mask: jax.Array, count: int) -> jax.Array:
    """Returns the indices [count] of the first set entries of a mask [N], padded with N."""
    indices = jnp.arange(len(mask), dtype=jnp.int32)

    def after(last: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
        return (first_of(mask & (indices > last)),) * 2

    return scan(after, jnp.int32(-1), length=count)[1]


def first_that_applies(rules: Sequence[tuple[jax.Array, int]], otherwise: ArrayLike) -> jax.Array:
    """Returns, for each element, the int32 value of the first rule whose condition holds."""
    result = jnp.asarray(otherwise, jnp.int32)
    for condition, value in reversed(rules):
        result = jnp.where(condition, jnp.int32(value), result)
    return result
