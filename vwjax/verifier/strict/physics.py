"""Collision, support and bounds. Loops visit only the changed and the airborne objects."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from vwjax.sim.world import Exempt, World, take, take_slots
from vwjax.verifier.loops import first_that_applies, for_each
from vwjax.verifier.rules import StrictRules
from vwjax.verifier.strict.boxes import (
    Box,
    aabbs_meet,
    bottoms_and_tops,
    box_of,
    boxes_of,
    footprints_meet,
    neighbours_in,
    shared_volume,
)
from vwjax.verifier.strict.pairing import Pairing
from vwjax.verifier.verdict import Height


def is_solid(world: World) -> jax.Array:
    return world.active & (world.scatter == 0) & ((world.exempt & Exempt.COLLISION) == 0)


def _collide(first: Box, second: Box, rules: StrictRules) -> jax.Array:
    margin = rules.collision_slack / 2
    deep = shared_volume(first.shrunk(margin), second.shrunk(margin))
    larger = jnp.maximum(first.volume, second.volume)
    return aabbs_meet(first, second) & (
        (deep >= rules.collision_volume * (1 - rules.allowance))
        | (shared_volume(first, second) > (rules.collision_share + rules.allowance) * larger)
    )


def _joined(*arrays: jax.Array) -> jax.Array:
    return jnp.concatenate(jnp.atleast_1d(*arrays))


def _new_collisions(
    initial: World, final: World, pairing: Pairing, rules: StrictRules
) -> tuple[jax.Array, Callable[[jax.Array], jax.Array]]:
    """The changed objects [N], and a function from one of them to its new collisions [N]."""
    # With a threshold of 0, it is enough that the axis-aligned boxes round two footprints meet.
    scale = 1 if rules.collision_volume else 2**0.5
    solid, neighbours = is_solid(final), neighbours_in(final, rules.allowance, scale)

    def hits(slot: jax.Array) -> jax.Array:
        def check(other: jax.Array, hits: jax.Array) -> jax.Array:
            both = jnp.stack([slot, other])
            sources = pairing.standing[both]
            # The pair now, and as it stood at first, go through one copy of the arithmetic.
            rows = (take_slots(final, both), take_slots(initial, sources))
            boxes = boxes_of(jax.tree.map(_joined, *rows))
            now, before = _collide(take(boxes, np.s_[0::2]), take(boxes, np.s_[1::2]), rules)
            return hits.at[other].set(now & ~(before & (sources >= 0).all()))

        return for_each(neighbours(slot) & solid, check, jnp.zeros_like(solid))

    return solid & (pairing.untouched < 0), hits


@jax.named_scope("collision")
def find_collisions(
    initial: World, final: World, pairing: Pairing, rules: StrictRules
) -> jax.Array:
    """Returns a mask [N] of both objects in each collision that the agent introduced."""
    changed, hits_of = _new_collisions(initial, final, pairing, rules)

    def check(slot: jax.Array, colliding: jax.Array) -> jax.Array:
        hits = hits_of(slot)
        return (colliding | hits).at[slot].max(hits.any())

    return for_each(changed, check, jnp.zeros_like(changed))


def colliding_pairs(
    initial: World, final: World, pairing: Pairing, rules: StrictRules
) -> jax.Array:
    """The same collisions as pairs, [N, N], for reports."""
    changed, hits_of = _new_collisions(initial, final, pairing, rules)
    nothing = jnp.zeros((len(changed), len(changed)), bool)
    hits = for_each(changed, lambda slot, hits: hits.at[slot].set(hits_of(slot)), nothing)
    return hits | hits.T


def _inside(world: World, bounds: jax.Array, rules: StrictRules) -> jax.Array:
    low, high = jnp.nan_to_num(bounds, posinf=rules.reach, neginf=-rules.reach)
    inside = world.active
    for axis in range(3):
        start = world.position[:, axis]
        for corner in (start, start + jnp.where(world.scatter != 0, world.size[:, axis], 0)):
            inside &= (corner >= low[axis] - rules.allowance) & (
                corner <= high[axis] + rules.allowance
            )
    return inside


def is_buried(world: World, rules: StrictRules) -> jax.Array:
    """The objects with more than half of their height under the ground, terrain aside, [N]."""
    bottom, top = bottoms_and_tops(world)
    is_sunk = (bottom + top) / 2 < -rules.allowance
    return world.active & is_sunk & (world.exempt != Exempt.COLLISION)


def support(world: World, rules: StrictRules) -> tuple[jax.Array, jax.Array]:
    """Returns masks [N] of the objects that are on the ground, and of those that are held up at
    all."""
    (bottom, top), gap = bottoms_and_tops(world), rules.support_gap + rules.allowance
    grounded = world.active & (bottom <= gap) & (top >= -gap)
    bears_weight = (world.scatter == 0) & ((world.exempt & Exempt.SUPPORT) == 0)
    neighbours = neighbours_in(world, rules.allowance)

    def rest(slot: jax.Array, held: jax.Array) -> jax.Array:
        def try_one(other: jax.Array, rests: jax.Array) -> jax.Array:
            return rests | footprints_meet(
                box_of(world, slot), box_of(world, other), rules.allowance
            )

        beneath = (bottom < bottom[slot] - rules.allowance) & (bottom[slot] <= top + gap)
        candidates = held & bears_weight & beneath & neighbours(slot)
        return held.at[slot].set(for_each(candidates, try_one, held[slot]))

    # From the lowest up, so that one pass follows every chain to the ground.
    return grounded, for_each(world.active & (bottom > gap), rest, grounded, bottom)


@jax.named_scope("support")
def classify_heights(
    initial: World, final: World, source: jax.Array, rules: StrictRules
) -> tuple[jax.Array, jax.Array]:
    """The `Height` of each final element, and whether the agent put it out of bounds, [N] each."""
    out_of_bounds = final.active & (source < 0) & ~_inside(final, initial.bounds, rules)
    grounded, held = support(final, rules)
    heights = first_that_applies(
        [
            (~final.active, Height.UNLISTED),
            (out_of_bounds, Height.FLAGGED),  # there is no ground there
            ((source < 0) & is_buried(final, rules), Height.FLAGGED),
            ((final.exempt & Exempt.SUPPORT) != 0, Height.EXEMPT),
            (grounded, Height.GROUND),
            (held, Height.SUPPORTED),
            ((source >= 0) & ~support(initial, rules)[1][source], Height.PREEXISTING),
        ],
        Height.FLAGGED,
    )
    return heights, out_of_bounds
