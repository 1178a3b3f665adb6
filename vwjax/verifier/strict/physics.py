"""Collision, support and bounds. Loops visit only the changed and the airborne objects."""

import jax
import jax.numpy as jnp

from vwjax.sim.world import Exempt, World, take
from vwjax.verifier.loops import first_that_applies, for_each
from vwjax.verifier.rules import StrictRules
from vwjax.verifier.strict.boxes import Box, aabbs_meet, boxes_of, footprints_meet, shared_volume
from vwjax.verifier.verdict import Height


def _solid(world: World) -> jax.Array:
    return world.active & (world.scatter == 0) & ((world.exempt & Exempt.COLLISION) == 0)


def _collides_with(slot: jax.Array, boxes: Box, solid: jax.Array, rules: StrictRules) -> jax.Array:
    """The objects that the one in `slot` collides with, [N]."""
    box, margin = take(boxes, slot), rules.collision_slack / 2
    deep = shared_volume(box.shrunk(margin), boxes.shrunk(margin))
    larger = jnp.maximum(box.volume, boxes.volume)
    return (
        solid
        & (jnp.arange(len(solid)) != slot)
        & aabbs_meet(box, boxes)
        & (
            (deep >= rules.collision_volume * (1 - rules.allowance))
            | (shared_volume(box, boxes) > (rules.collision_share + rules.allowance) * larger)
        )
    )


def find_collisions(final: World, source: jax.Array, rules: StrictRules) -> jax.Array:
    """Both objects of each colliding pair in which the agent changed at least one, [N]."""
    boxes, solid = boxes_of(final), _solid(final)

    def check(slot: jax.Array, colliding: jax.Array) -> jax.Array:
        hits = _collides_with(slot, boxes, solid, rules)
        return (colliding | hits).at[slot].max(hits.any())

    return for_each(solid & (source < 0), check, jnp.zeros_like(solid))


def colliding_pairs(final: World, source: jax.Array, rules: StrictRules) -> jax.Array:
    """The same pairs in full, [N, N], for reports."""
    boxes, solid = boxes_of(final), _solid(final)
    hits = jax.lax.map(lambda s: _collides_with(s, boxes, solid, rules), jnp.arange(len(solid)))
    hits &= (solid & (source < 0))[:, None]
    return hits | hits.T


def _inside(world: World, bounds: jax.Array, rules: StrictRules) -> jax.Array:
    low, high = jnp.nan_to_num(bounds, posinf=rules.reach, neginf=-rules.reach)
    far_corner = world.position + jnp.where((world.scatter != 0)[:, None], world.size, 0)
    corners = jnp.stack([world.position, far_corner])
    return ((corners >= low - rules.allowance) & (corners <= high + rules.allowance)).all((0, 2))


def _support(world: World, rules: StrictRules) -> tuple[jax.Array, jax.Array]:
    """Which objects are on the ground, and which are held up at all, [N] each."""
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


def classify_heights(
    initial: World, final: World, source: jax.Array, rules: StrictRules
) -> tuple[jax.Array, jax.Array]:
    """The `Height` of each final element, and whether the agent put it out of bounds, [N] each."""
    out_of_bounds = final.active & (source < 0) & ~_inside(final, initial.bounds, rules)
    grounded, held = _support(final, rules)
    heights = first_that_applies(
        [
            (~final.active, Height.UNLISTED),
            (out_of_bounds, Height.FLAGGED),  # there is no ground there
            ((final.exempt & Exempt.SUPPORT) != 0, Height.EXEMPT),
            (grounded, Height.GROUND),
            (held, Height.SUPPORTED),
            ((source >= 0) & ~_support(initial, rules)[1][source], Height.PREEXISTING),
        ],
        Height.FLAGGED,
    )
    return heights, out_of_bounds
