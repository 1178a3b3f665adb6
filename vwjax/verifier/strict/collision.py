"""Finds the collisions that an agent introduced, in a whole batch at once.

Each pass is costlier than the one before, and takes only the pairs that are still undecided:
circles, boxes, the shapes as they stand, and then the shapes under each shift that might free them.

Axes: B worlds, N slots, K pairs, W shifts.
"""

import jax
import jax.numpy as jnp
import numpy as np

from vwjax.sim.control import fori_loop, while_loop
from vwjax.sim.shapes import PROBES, ShapeTable
from vwjax.sim.world import Exempt, take
from vwjax.verifier.blocks import on_rows, only_where
from vwjax.verifier.rules import StrictRules
from vwjax.verifier.strict import shape_constants as fixed
from vwjax.verifier.strict import solids
from vwjax.verifier.strict.bodies import (
    Bodies,
    bottoms_and_tops,
    flattened,
    footprint_radius,
    for_close_pairs,
    is_solid,
)
from vwjax.verifier.strict.boxes import Box, aabbs_meet, boxes_of, footprints_meet, shared_volume
from vwjax.verifier.strict.pairing import Pairing

# The pairs in a block of each pass, as tuned on `verify-xla-shapes-64`.
_CLOSE_PAIRS, _SHAPE_PAIRS, _TOUCHING_PAIRS, _TRIALS = 4096, 512, 64, 16
_WITNESSES = 8  # probes of each shape


@jax.named_scope("collision")
def find_collisions(
    initial: Bodies, final: Bodies, pairing: Pairing, shapes: ShapeTable, rules: StrictRules
) -> jax.Array:
    """Returns a mask [B, N] of both objects in each collision that the agent introduced."""
    bottom, top = bottoms_and_tops(final)
    solid, (worlds, slots) = is_solid(final, top - bottom, rules), final.active.shape
    # With a threshold of 0, it is enough that the axis-aligned boxes round two footprints meet.
    radius = footprint_radius(final) * (1 if rules.collision_volume else 2**0.5) + rules.allowance
    now, before, standing = flattened(final), flattened(initial), pairing.standing.ravel()

    def check(
        first: jax.Array, second: jax.Array, is_real: jax.Array, colliding: jax.Array
    ) -> jax.Array:
        pairs = jnp.stack([first, second])
        sources = standing[pairs]
        earlier = take(before, pairs // slots * slots + sources.clip(0))
        is_new = _new_collisions(
            take(now, pairs), earlier, is_real, (sources >= 0).all(0), shapes, rules
        )
        return colliding.at[pairs].max(is_new)

    changed, nothing = solid & (pairing.untouched < 0), jnp.zeros(worlds * slots, bool)
    found = for_close_pairs(final, radius, changed, solid, _CLOSE_PAIRS, check, nothing)
    return found.reshape(worlds, slots)


def _new_collisions(
    now: Bodies,  # [2, K]
    earlier: Bodies,  # [2, K]
    is_real: jax.Array,  # [K]
    were_there: jax.Array,  # [K] whether both stand where they stood, so that `earlier` is theirs
    shapes: ShapeTable,
    rules: StrictRules,
) -> jax.Array:
    """Returns a mask [K] of the pairs that collide now, and did not as they stood at first."""

    # The pairs now and as they were go through one copy of the kernels, which halves compiling.
    def test(is_earlier: jax.Array, is_new: jax.Array) -> jax.Array:
        pairs = jax.tree.map(lambda old, new: jnp.where(is_earlier, old, new), earlier, now)
        found = _collide(pairs, is_new & (were_there | (is_earlier == 0)), shapes, rules)
        return is_new & (found != (is_earlier == 1))

    return fori_loop(1 + (is_real & were_there).any(), test, is_real)


def _collide(
    pairs: Bodies, is_real: jax.Array, shapes: ShapeTable, rules: StrictRules
) -> jax.Array:
    boxes, has_shapes = boxes_of(pairs), pairs.has_shape.all(0)
    first, second = take(boxes, 0), take(boxes, 1)
    is_close = is_real & aabbs_meet(first, second)
    # An object with no mesh is judged wholly by the box rule, under which terrain never collides.
    as_boxes = is_close & ~has_shapes & ((pairs.exempt & Exempt.COLLISION) == 0).all(0)
    found = only_where(
        as_boxes,
        _TOUCHING_PAIRS,
        lambda rows: _boxes_collide(take(first, rows), take(second, rows), rules),
        jnp.zeros_like(is_real),
    )
    is_close &= has_shapes & footprints_meet(first, second, 0)

    def by_shapes(rows: jax.Array) -> jax.Array:
        both = solids.solid_of(take(pairs, np.s_[:, rows]))
        is_listed = jnp.diff(rows, prepend=-1) > 0  # rows rise, until the padding
        return _shapes_collide(take(both, 0), take(both, 1), is_listed, shapes, rules)

    return only_where(is_close, _SHAPE_PAIRS, by_shapes, found)


def _boxes_collide(first: Box, second: Box, rules: StrictRules) -> jax.Array:
    margin = rules.collision_slack / 2
    deep = shared_volume(first.shrunk(margin), second.shrunk(margin))
    larger = jnp.maximum(first.volume, second.volume)
    return (deep >= rules.collision_volume * (1 - rules.allowance)) | (
        shared_volume(first, second) > (rules.collision_share + rules.allowance) * larger
    )


@jax.named_scope("shapes")
def _shapes_collide(
    first: solids.Solid,
    second: solids.Solid,
    is_real: jax.Array,
    shapes: ShapeTable,
    rules: StrictRules,
) -> jax.Array:
    """Whether each pair of shapes collides. It does if the smaller is hidden in the larger, or if
    no trial shift frees it."""
    depth, ways = rules.collision_depth, jnp.asarray(fixed.WAYS, first.size.dtype)  # [W, 3]
    small, large = jax.vmap(solids.smaller_first)(first, second)
    shifts = jax.vmap(solids.trial_shifts, (0, 0, None))(small, large, depth)
    lookups = jax.vmap(solids.both_ways)(small, large, shifts)

    def try_way(pair: solids.Lookup, way: jax.Array) -> tuple[jax.Array, jax.Array]:
        meets, is_hidden = solids.overlap(pair, ways[way], depth, shapes)
        return meets, is_hidden & (way == 0)

    def try_next_ways(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        is_stuck, untried = state
        way, no = untried.argmax(-1), jnp.zeros_like(is_stuck)
        test = on_rows(try_way, lookups, way)
        is_stuck, is_hidden = only_where(untried.any(-1), _TRIALS, test, (is_stuck, no))
        untried &= (is_stuck & ~is_hidden)[:, None] & (jnp.arange(len(ways)) > way[:, None])
        return is_stuck, untried

    start = _screen(lookups, is_real, depth, shapes)
    return while_loop(lambda state: state[1].any(), try_next_ways, start)[0]


def _screen(
    lookups: solids.Lookup, is_real: jax.Array, depth: float, shapes: ShapeTable
) -> tuple[jax.Array, jax.Array]:
    """Settles most upright pairs cheaply. A few probes that meet the other shape as it stands will
    usually still meet it after a small shift, and so rule that shift out.

    Returns:
        Whether each pair may collide [K], and the shifts [K, W] that must still be tried.
    """
    ways = fixed.WAYS.astype(lookups.origin.dtype)

    def as_it_stands(lookup: solids.Lookup) -> tuple[jax.Array, ...]:
        probes = shapes.probes[lookup.own_shape]
        meets, is_covered = solids.look_up(lookup, probes, None, None, shapes)
        # One array holds both answers and the probe's number, so that XLA makes one pass.
        ranks = (2 * is_covered + meets) * PROBES + jnp.arange(PROBES, dtype=jnp.int32)
        best = ranks.reshape(_WITNESSES, -1).max(-1)
        is_hidden = (ranks >= 2 * PROBES).sum() >= fixed.HIDDEN_SHARE * PROBES
        return (best >= PROBES).any(), is_hidden, probes[best % PROBES]

    def may_free(pair: solids.Lookup, witnesses: jax.Array) -> jax.Array:
        def meets(lookup: solids.Lookup, probe: jax.Array) -> jax.Array:
            return solids.look_up(lookup, probe, ways.T, depth, shapes)[0].astype(jnp.int32)

        found = jax.vmap(jax.vmap(meets, (None, 0)))(pair, witnesses)  # [2, _WITNESSES, W]
        return found.reshape(-1, len(ways)).max(0) == 0

    meets, is_hidden, witnesses = jax.vmap(jax.vmap(as_it_stands))(lookups)
    touch, is_tilted = meets.any(-1), lookups.is_tilted[:, 0] & is_real
    untried = only_where(
        is_real & touch & ~is_hidden[:, 0] & ~is_tilted,
        _TOUCHING_PAIRS,
        on_rows(may_free, lookups, witnesses),
        jnp.zeros((len(touch), len(fixed.WAYS)), bool),
    )
    return touch, untried | is_tilted[:, None]
