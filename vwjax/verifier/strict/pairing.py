"""Pairs each untouched object with itself, by name and geometry and never by instance id."""

import jax
import jax.numpy as jnp
from flax import struct

from vwjax.sim.geometry import angle_between, distance
from vwjax.sim.world import NO_ASSET, World
from vwjax.verifier.loops import for_each, pick
from vwjax.verifier.rules import StrictRules


class Likeness(struct.PyTreeNode):
    """How each final object compares with an initial one, [N] each."""

    body: jax.Array  # active, with the same name, asset, size and tilt
    place: jax.Array
    yaw: jax.Array


def same_asset(a: jax.Array, b: jax.Array) -> jax.Array:
    """Whether two asset numbers match. The released move tool drops an element's id, so a missing
    one matches any."""
    return (a == b) | (a == NO_ASSET) | (b == NO_ASSET)


def compare(initial: World, slot: jax.Array | slice, final: World, rules: StrictRules) -> Likeness:
    length, angle = rules.still_length + rules.allowance, rules.still_angle + rules.allowance
    unturned = angle_between(final.rotation, initial.rotation[slot]) <= angle
    return Likeness(
        body=final.active
        & initial.active[slot]
        & (final.name == initial.name[slot])
        & (final.scatter == initial.scatter[slot])
        & same_asset(final.asset, initial.asset[slot])
        & (distance(final.size, initial.size[slot]) <= length)
        & unturned[:, 0]
        & unturned[:, 1],
        place=distance(final.position, initial.position[slot]) <= length,
        yaw=unturned[:, 2],
    )


def kept_in_place(initial: World, final: World, rules: StrictRules) -> jax.Array:
    """Returns a mask [N] of the slots whose object is the same in both worlds."""
    like = compare(initial, slice(None), final, rules)
    return like.body & like.place & like.yaw


class Pairing(struct.PyTreeNode):
    """The initial slot that each final slot came from, or -1. Each field has shape [N]."""

    untouched: jax.Array
    standing: jax.Array  # untouched, or only turned where it stands


@jax.named_scope("pairing")
def pair(initial: World, final: World, rules: StrictRules) -> Pairing:
    def search(source: jax.Array, turned: bool) -> jax.Array:
        def find_twin(slot: jax.Array, source: jax.Array) -> jax.Array:
            like = compare(initial, slot, final, rules)
            twins = like.body & like.place & (like.yaw | turned) & (source < 0)
            return jnp.where(pick(twins), slot.astype(jnp.int32), source)

        return for_each(gone(initial, source), find_twin, source)

    # In a live world nearly everything keeps its slot, so only the rest needs a search.
    kept = kept_in_place(initial, final, rules)
    untouched = search(jnp.where(kept, jnp.arange(final.capacity, dtype=jnp.int32), -1), False)
    return Pairing(untouched, search(untouched, True))


def gone(initial: World, source: jax.Array) -> jax.Array:
    """Returns a mask [N] of the initial objects that have no unchanged counterpart in the final
    world."""
    return initial.active.at[source].set(False, mode="drop", wrap_negative_indices=False)
