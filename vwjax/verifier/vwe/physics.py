"""AABB collision and the height pre-check. A box spans x ± ex, y ± ey and z to z + ez."""

import jax
import jax.numpy as jnp

from vwjax.sim.control import while_loop
from vwjax.sim.geometry import same_place
from vwjax.sim.world import Mark, World, take
from vwjax.verifier.loops import first_that_applies, for_each, in_any_world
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

Spans = list[tuple[jax.Array, jax.Array]]  # for each axis, where boxes start and end

_BOXES_A_PASS = 4


def _box(position: jax.Array, extend: jax.Array) -> tuple[jax.Array, jax.Array]:
    return position - extend.at[:, 2].set(0), position + extend


def _solid_spans(world: World) -> Spans:
    """Returns each element's interval along each axis. An element that never collides has a box
    that is inside out."""
    solid, extend = fixed(world) & ~marked(world, NEVER_COLLIDES), jnp.trunc(world.extend)
    spans = []
    for axis in range(3):
        middle, reach = world.position[:, axis], extend[:, axis]
        spans.append((middle - reach * (axis < 2), jnp.where(solid, middle + reach, -jnp.inf)))
    return spans


def _shared_volume(first: Spans, second: Spans, rules: VweRules) -> jax.Array:
    """Returns the volume that boxes share beyond the slack."""

    def shared(a: tuple[jax.Array, jax.Array], b: tuple[jax.Array, jax.Array]) -> jax.Array:
        # On a CPU, `minimum` and `maximum` are slower, since they look out for NaN.
        start, end = jnp.where(a[0] > b[0], a[0], b[0]), jnp.where(a[1] < b[1], a[1], b[1])
        residual = end - start - rules.collision_slack
        return jnp.where(residual > 0, residual, 0)

    x, y, z = map(shared, first, second)
    return x * y * z


def overlap_volumes(world: World, rules: VweRules) -> jax.Array:
    """Returns the volume that each pair shares beyond the slack, [N, N]."""
    spans = _solid_spans(world)
    volumes = _shared_volume(jax.tree.map(lambda x: x[:, None], spans), spans, rules)
    return jnp.where(jnp.eye(world.capacity, dtype=bool), 0, volumes)


@jax.named_scope("collision")
def find_collisions(world: World, rules: VweRules) -> jax.Array:
    """Returns a mask [N] of both objects in each colliding pair."""
    spans, slots = _solid_spans(world), jnp.arange(world.capacity, dtype=jnp.int32)
    # No box shares more than its own volume, so only the large ones are visited.
    is_large = _shared_volume(spans, spans, rules) >= rules.collision_volume
    ranks = jnp.where(is_large, jnp.cumsum(is_large, dtype=jnp.int32) - 1, world.capacity)
    order = jnp.zeros_like(slots).at[ranks].set(slots, mode="drop")  # padded with slot 0
    large, count = (order, take(spans, order)), is_large.sum(dtype=jnp.int32)

    def visit(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        first, most = carry
        for number in range(_BOXES_A_PASS):
            slot, box = take(large, jnp.minimum(first + number, world.capacity - 1))
            shared = _shared_volume(box, spans, rules)
            most = jnp.where((slots != slot) & (shared > most), shared, most)
        return first + _BOXES_A_PASS, most

    start = jnp.int32(0), jnp.zeros_like(spans[0][0])
    _, most = while_loop(lambda carry: in_any_world(carry[0] < count), visit, start)
    return most >= rules.collision_volume


@jax.named_scope("support")
def classify_heights(initial: World, final: World) -> jax.Array:
    """Returns the `Height` of each final element, [N]."""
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
        unmoved = (initial.name == name) & same_place(initial.position, place) & same_spelling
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
