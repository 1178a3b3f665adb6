"""AABB collision and the height pre-check. A box spans x ± ex, y ± ey and z to z + ez."""

import jax
import jax.numpy as jnp

from vwjax.sim.world import Mark, World
from vwjax.verifier.loops import first_that_applies, for_each
from vwjax.verifier.rules import VweRules
from vwjax.verifier.verdict import Height
from vwjax.verifier.vwe.constants import (
    HIDDEN_BELOW,
    NEVER_COLLIDES,
    SUPPORT_MARGIN,
    SUPPORT_MIN_HEIGHT,
    fixed,
    marked,
)


def _box(position: jax.Array, extend: jax.Array) -> tuple[jax.Array, jax.Array]:
    return position - extend.at[:, 2].set(0), position + extend


def overlap_volumes(world: World, rules: VweRules) -> jax.Array:
    """The volume that each pair shares beyond the slack, [N, N]."""
    low, high = _box(world.position, jnp.trunc(world.extend))
    solid = fixed(world) & ~marked(world, NEVER_COLLIDES)
    overlaps = solid[:, None] & solid & ~jnp.eye(world.capacity, dtype=bool)
    volume = jnp.ones((), low.dtype)
    for lows, highs in zip(low.T, high.T, strict=True):
        shared = jnp.minimum(highs[:, None], highs) - jnp.maximum(lows[:, None], lows)
        residual = shared - rules.collision_slack
        overlaps &= residual > 0
        volume *= residual
    return jnp.where(overlaps, volume, 0)


@jax.named_scope("collision")
def find_collisions(world: World, rules: VweRules) -> jax.Array:
    """Returns a mask [N] of both objects in each colliding pair."""
    return (overlap_volumes(world, rules) >= rules.collision_volume).any(0)


@jax.named_scope("support")
def classify_heights(initial: World, final: World) -> jax.Array:
    """The `Height` of each final element, [N]."""
    z = final.position[:, 2]
    weightless = marked(final, Mark.EFFECT | Mark.FLYING) | marked(final, Mark.AQUATIC) & (z <= 0)
    scatter = first_that_applies(
        [
            (weightless, Height.EXEMPT),
            (z == 0, Height.GROUND),
            (z > 0, Height.SCATTER_REVIEW),
            (z < HIDDEN_BELOW, Height.HIDDEN),
        ],
        Height.UNLISTED,
    )
    heights = first_that_applies(
        [
            (z < HIDDEN_BELOW, Height.HIDDEN),
            (weightless | marked(final, Mark.TERRAIN) & (z == 0), Height.EXEMPT),
            (z == 0, Height.GROUND),
        ],
        Height.UNLISTED,
    )
    low, high = _box(final.position, final.extend)
    low, high = low.at[:, :2].add(-SUPPORT_MARGIN), high + SUPPORT_MARGIN
    tall = fixed(final) & (final.extend[:, 2] > SUPPORT_MIN_HEIGHT)

    def off_the_ground(slot: jax.Array, heights: jax.Array) -> jax.Array:
        place, name = final.position[slot], final.name[slot]
        same_spelling = ((initial.marks ^ final.marks[slot]) & Mark.SPELLING) == 0
        unmoved = (initial.name == name) & (initial.position == place).all(-1) & same_spelling
        supports = tall & (final.name != name) & ((low <= place) & (place <= high)).all(-1)
        height = first_that_applies(
            [
                ((fixed(initial) & unmoved).any(), Height.PREEXISTING),
                (marked(final, Mark.TERRAIN | Mark.HANGING)[slot], Height.EXEMPT),
                (place[2] < 0, Height.UNLISTED),
                (supports.any(), Height.SUPPORTED),
            ],
            Height.FLAGGED,
        )
        return heights.at[slot].set(height)

    heights = for_each(fixed(final) & (heights == Height.UNLISTED), off_the_ground, heights)
    return jnp.where(fixed(final), heights, jnp.where(final.active, scatter, Height.UNLISTED))
