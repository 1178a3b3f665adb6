"""Gathers the few slots that can affect a check into a small world, in their order.

A search passes over every slot at each of its steps. In a large world nearly all objects are
untouched, and no criterion is about them.
"""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp

from vwjax.sim.world import World, take_slots
from vwjax.verifier.loops import first_few, rarely

Found = TypeVar("Found")

FEW = 12


def on_few_slots(
    check: Callable[[World, World], Found],
    initial: World,
    final: World,
    matters: Callable[[], jax.Array],
    widen: Callable[[Found, jax.Array], Found],
) -> Found:
    """Returns `check(initial, final)`, from only the slots of the mask `matters()` if they are few.

    `widen` turns the small worlds' result into that of the whole ones. It is also given their slots
    [FEW], which are padded with N.
    """
    if final.capacity <= 2 * FEW:
        return check(initial, final)
    with jax.named_scope("narrowing"):
        slots = first_few(mask := matters(), FEW)
        small = [take_slots(each, slots % final.capacity) for each in (initial, final)]
        small = [each.replace(active=each.active & (slots < final.capacity)) for each in small]
    found = check(*small)
    with jax.named_scope("narrowing"):
        found = widen(found, slots)
    return rarely(mask.sum() > FEW, lambda: check(initial, final), found)


def spread(mask: jax.Array, slots: jax.Array, capacity: int) -> jax.Array:
    """Turns a mask [FEW] of a small world's slots into one of the whole world's."""
    return jnp.zeros(capacity, bool).at[slots].set(mask, mode="drop")


def may_be_near(world: World, place: jax.Array, radius: jax.Array | float) -> jax.Array:
    """Returns a cheap mask [N] that has every slot within `radius` of a place, and a few more."""
    x, y = (jnp.abs(world.position[:, axis] - place[axis]) for axis in range(2))
    return (x <= radius) & (y <= radius)
