"""Collision, support and bounds. Loops visit only the changed and the airborne objects."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from vwjax.sim.world import Exempt, World, take
from vwjax.verifier.loops import first_that_applies, for_each
from vwjax.verifier.rules import StrictRules
from vwjax.verifier.strict.boxes import Box, aabbs_meet, boxes_of, footprints_meet, shared_volume
from vwjax.verifier.strict.pairing import Pairing
from vwjax.verifier.verdict import Height


def is_solid(world: World) -> jax.Array:
    return world.active & (world.scatter == 0) & ((world.exempt & Exempt.COLLISION) == 0)


def _collides_with(slot: jax.Array, boxes: Box, rules: StrictRules) -> jax.Array:
    """The boxes that the one in `slot` collides with, [N]."""
    box, margin = take(boxes, slot), rules.collision_slack / 2
    deep = shared_volume(box.shrunk(margin), boxes.shrunk(margin))
    larger = jnp.maximum(box.volume, boxes.volume)
    return aabbs_meet(box, boxes) & (
        (deep >= rules.collision_volume * (1 - rules.allowance))
        | (shared_volume(box, boxes) > (rules.collision_share + rules.allowance) * larger)
    )


def _new_collisions(
    initial: World, final: World, pairing: Pairing, rules: StrictRules
) -> tuple[jax.Array, Callable[[jax.Array], jax.Array]]:
    """The changed objects [N], and a function from one of them to its new collisions [N]."""
    solid, standing = is_solid(final), pairing.standing >= 0
    boxes, earlier = boxes_of(final), take(boxes_of(initial), pairing.standing)

    def hits(slot: jax.Array) -> jax.Array:
        inherited = standing[slot] & standing & _collides_with(slot, earlier, rules)
        others = solid & (jnp.arange(len(solid)) != slot)
        return others & _collides_with(slot, boxes, rules) & ~inherited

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
    far_corner = world.position + jnp.where((world.scatter != 0)[:, None], world.size, 0)
    corners = jnp.stack([world.position, far_corner])
    return ((corners >= low - rules.allowance) & (corners <= high + rules.allowance)).all((0, 2))


def is_buried(world: World, rules: StrictRules) -> jax.Array:
    """The objects with more than half of their height under the ground, terrain aside, [N]."""
    boxes = boxes_of(world)
    is_sunk = (boxes.bottom + boxes.top) / 2 < -rules.allowance
    return world.active & is_sunk & (world.exempt != Exempt.COLLISION)


def support(world: World, rules: StrictRules) -> tuple[jax.Array, jax.Array]:
    """Returns masks [N] of the objects that are on the ground, and of those that are held up at
    all."""
    boxes, gap = boxes_of(world), rules.support_gap + rules.allowance
    grounded = world.active & (boxes.bottom <= gap) & (boxes.top >= -gap)
    bears_weight = (world.scatter == 0) & ((world.exempt & Exempt.SUPPORT) == 0)

    def rest(slot: jax.Array, held: jax.Array) -> jax.Array:
        box = take(boxes, slot)
        beneath = (boxes.bottom < box.bottom - rules.allowance) & (box.bottom <= boxes.top + gap)
        supports = held & bears_weight & beneath & footprints_meet(box, boxes, rules.allowance)
        return held.at[slot].set(supports.any())

    # From the lowest up, so that one pass follows every chain to the ground.
    return grounded, for_each(world.active & (boxes.bottom > gap), rest, grounded, boxes.bottom)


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
