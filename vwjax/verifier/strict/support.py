"""Finds what holds each object up, in a whole batch at once.

Support spreads from the ground in rounds. Each round compares the objects that are still in the
air with those that the round before found to be held, so no pair is compared twice.

Axes: B worlds, N slots, K pairs.
"""

import jax
import jax.numpy as jnp

from vwjax.sim.control import while_loop
from vwjax.sim.shapes import ShapeTable
from vwjax.sim.world import take
from vwjax.verifier.blocks import on_rows, only_where
from vwjax.verifier.rules import StrictRules
from vwjax.verifier.strict import solids
from vwjax.verifier.strict.bodies import (
    Bodies,
    bottoms_and_tops,
    flattened,
    footprint_radius,
    for_close_pairs,
    is_upright,
)
from vwjax.verifier.strict.boxes import boxes_of, footprints_meet

_CLOSE_PAIRS, _SHAPE_PAIRS = 128, 16  # in a block


def find_support(
    bodies: Bodies, shapes: ShapeTable, rules: StrictRules
) -> tuple[jax.Array, jax.Array]:
    """Returns masks [B, N] of the objects that are on the ground, and of those that are held up at
    all."""
    listed, gap = flattened(bodies), rules.support_gap + rules.allowance
    bottom, top = bottoms_and_tops(bodies)
    # A tilted box may reach far below the mesh in it.
    lowest = only_where(
        listed.active & listed.has_shape & ~is_upright(listed),
        _SHAPE_PAIRS,
        on_rows(lambda body: solids.lowest_point(solids.solid_of(body), shapes), listed),
        bottom.ravel(),
    ).reshape(bottom.shape)
    grounded = bodies.active & (lowest <= gap) & (top >= -gap)
    airborne, radius = bodies.active & (lowest > gap), footprint_radius(bodies) + rules.allowance

    def add_contacts(
        upper: jax.Array, lower: jax.Array, is_real: jax.Array, sides: jax.Array
    ) -> jax.Array:
        found = contacts(take(listed, upper), take(listed, lower), is_real, shapes, rules)
        merged = jnp.bitwise_or.reduce(found * (upper[:, None] == upper), axis=-1)
        return sides.at[upper].set(sides[upper] | merged)

    def spread(state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        waiting, bearers, sides = state
        asking = waiting & bearers.any(-1, keepdims=True)
        sides = for_close_pairs(bodies, radius, asking, bearers, _CLOSE_PAIRS, add_contacts, sides)
        settled = waiting & (sides.reshape(waiting.shape) == solids.BALANCED)
        return waiting & ~settled, settled & bodies.bears_weight, sides

    start = (airborne, grounded & bodies.bears_weight, jnp.zeros(bottom.size, jnp.int32))
    floating, *_ = while_loop(lambda s: (s[0].any(-1) & s[1].any(-1)).any(), spread, start)
    return grounded, grounded | airborne & ~floating


def contacts(
    upper: Bodies, lower: Bodies, is_real: jax.Array, shapes: ShapeTable, rules: StrictRules
) -> jax.Array:
    """Returns the `contact_sides` [K] that each lower object gives the upper one. Where either has
    no mesh, it is enough that its box is just beneath the other's."""
    above, below, gap = boxes_of(upper), boxes_of(lower), rules.support_gap + rules.allowance
    is_close = is_real & (above.bottom <= below.top + gap) & (above.top >= below.bottom)
    is_close &= footprints_meet(above, below, rules.allowance)
    has_shapes = upper.has_shape & lower.has_shape
    as_boxes = is_close & ~has_shapes & (below.bottom < above.bottom - rules.allowance)

    def sides(upper: Bodies, lower: Bodies) -> jax.Array:
        return solids.contact_sides(solids.solid_of(upper), solids.solid_of(lower), gap, shapes)

    with jax.named_scope("shapes"):
        default = as_boxes * jnp.int32(solids.BALANCED)
        return only_where(
            is_close & has_shapes, _SHAPE_PAIRS, on_rows(sides, upper, lower), default
        )
