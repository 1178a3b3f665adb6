"""The four criteria and the scope check, decided together by who may claim each changed object.

Masks are [C, N]: a criterion by the slots of the initial or of the final world.
"""

import jax
import jax.numpy as jnp

from vwjax.sim.control import fori_loop, while_loop
from vwjax.sim.geometry import angle_between, distance
from vwjax.sim.world import NO_ASSET, World
from vwjax.verifier.criteria import Criteria, Kind
from vwjax.verifier.loops import for_each, pick
from vwjax.verifier.rules import StrictRules
from vwjax.verifier.strict.claims import claim, held
from vwjax.verifier.strict.heights import is_buried
from vwjax.verifier.strict.pairing import compare, gone, same_asset

Intent = tuple[jax.Array, jax.Array, jax.Array]


@jax.named_scope("criteria_and_scope")
def check_intent(
    initial: World, final: World, source: jax.Array, criteria: Criteria, rules: StrictRules
) -> Intent:
    """Returns the criteria passed [C], and the objects removed [N] and added [N] unasked."""
    adds, deletes = criteria.kind == Kind.ADD, criteria.kind == Kind.DELETE
    moves, rotates = criteria.kind == Kind.MOVE, criteria.kind == Kind.ROTATE
    at_origin = _namesakes(initial, criteria) & (
        distance(initial.position, criteria.origin[:, None])
        <= rules.subject_radius + rules.allowance
    )
    rides = _riders(criteria, at_origin.any(-1), rules)  # [C, C]
    riding = rides.any(-1)
    subjects = _find_subjects(initial, gone(initial, source), criteria, at_origin, riding, rules)
    subject = subjects.argmax(-1)  # [C] the one object of a move or rotation

    # `licensed` objects may be a criterion's doing, right or wrong. `right` ones satisfy it.
    like = jax.vmap(lambda slot: compare(initial, slot, final, rules))(subject)
    body = like.body & subjects.any(-1)[:, None]
    licensed = (
        adds[:, None] & _addable(initial, final, criteria)
        | moves[:, None] & body & (like.yaw | rides.any(0)[:, None])
        | rotates[:, None] & body & like.place
    )
    limit = (criteria.tolerance + rules.allowance)[:, None]
    from_target = distance(final.position, criteria.target[:, None])
    facing = angle_between(final.rotation[:, 2], criteria.yaw[:, None]) <= limit
    # An object that was already sunk may be moved, but no lower than the request says.
    too_low = final.position[:, 2] < criteria.target[:, None, 2] - rules.allowance
    hidden = is_buried(final, rules) & (adds[:, None] | too_low)
    longest, asked = jnp.abs(final.size).max(-1), criteria.length[:, None]
    is_resized = (2 * longest < asked - rules.allowance) | (longest > 2 * asked + rules.allowance)
    hidden |= adds[:, None] & (asked > 0) & is_resized
    arrived = (from_target <= limit) & (adds[:, None] | ~like.place) & ~hidden
    right = licensed & jnp.where(rotates[:, None], facing, arrived)

    source = _unpair_successors(initial, source, subjects, right, adds, moves)
    left, new = gone(initial, source), final.active & (source < 0)
    changed = (moves | rotates) & (subjects & left).any(-1)
    from_origin = distance(final.position, criteria.origin[:, None])
    done, tried = _assign(
        right & new,
        licensed & new,
        jnp.concatenate([from_target, from_origin]),
        changed.astype(jnp.int32),
        jnp.where(adds, criteria.count, 0),
    )

    claimed = done | tried
    outcome = claimed | (source == subject[:, None]) & subjects.any(-1)[:, None]
    ridden = (rides[:, :, None] & outcome).any(1)
    passed = (
        (adds | moves) & (done.sum(-1) == criteria.count)
        | deletes & ((subjects & left).sum(-1) == criteria.count)
        | rotates & (jnp.where(riding[:, None], ridden, outcome) & facing).any(-1)
    )
    accounted = (subjects & (deletes | claimed.any(-1))[:, None]).any(0)
    return passed, left & ~accounted, new & ~claimed.any(0)


def _namesakes(world: World, criteria: Criteria) -> jax.Array:
    return world.active & (world.scatter == 0) & (world.name == criteria.name[:, None])


def _riders(criteria: Criteria, has_object: jax.Array, rules: StrictRules) -> jax.Array:
    """Returns a mask [rotation, carrier] of the rotations that concern the object of a move or an
    add."""

    def starts_at(places: jax.Array) -> jax.Array:
        return distance(criteria.origin[:, None], places) <= rules.subject_radius + rules.allowance

    adds, moves = criteria.kind == Kind.ADD, criteria.kind == Kind.MOVE
    return (
        (criteria.kind == Kind.ROTATE)[:, None]
        & (criteria.name[:, None] == criteria.name)
        & (
            moves & starts_at(criteria.origin)
            | (adds | moves) & starts_at(criteria.target) & ~has_object[:, None]
        )
    )


def _find_subjects(
    initial: World,
    left: jax.Array,
    criteria: Criteria,
    at_origin: jax.Array,
    riding: jax.Array,
    rules: StrictRules,
) -> jax.Array:
    """Finds the distinct initial objects that each criterion is about."""

    def find(index: jax.Array, subjects: jax.Array) -> jax.Array:
        gap = distance(initial.position, criteria.origin[index])

        def take_one(_: jax.Array, subjects: jax.Array) -> jax.Array:
            free = at_origin[index] & ~subjects.any(0)
            nearest = free & (gap <= jnp.where(free, gap, jnp.inf).min() + rules.still_length)
            # Of twins in one place, the request means the one that the agent changed.
            chosen = pick(nearest, (~left).astype(jnp.int32), initial.order)
            return subjects.at[index].set(subjects[index] | chosen)

        count = jnp.minimum(criteria.count[index], at_origin[index].sum())
        return fori_loop(count, take_one, subjects)

    has_subject = jnp.isin(criteria.kind, jnp.array([Kind.DELETE, Kind.MOVE, Kind.ROTATE]))
    return for_each(has_subject & ~riding, find, jnp.zeros_like(at_origin))


def _addable(initial: World, final: World, criteria: Criteria) -> jax.Array:
    """Returns a mask of the final objects that have an add's name, and an asset that this name is
    known to stand for."""
    known = _namesakes(initial, criteria) & (initial.asset != NO_ASSET)

    def fits(known: jax.Array, stated: jax.Array) -> jax.Array:
        start = jnp.where(stated == NO_ASSET, ~known.any(), same_asset(final.asset, stated))
        return for_each(
            known, lambda slot, ok: ok | same_asset(final.asset, initial.asset[slot]), start
        )

    wanted = known & (criteria.kind == Kind.ADD)[:, None]
    return _namesakes(final, criteria) & jax.vmap(fits)(wanted, criteria.asset)


def _unpair_successors(
    initial: World,
    source: jax.Array,
    subjects: jax.Array,
    right: jax.Array,
    adds: jax.Array,
    moves: jax.Array,
) -> jax.Array:
    """Unpairs objects that only look untouched, because a twin was asked into their place.

    A chain must start from a real change, so doing nothing never unpairs anything.
    """

    def unpair(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        source, _ = state
        served = (right & (source < 0)).any(-1)
        under_way = moves & (subjects & gone(initial, source)).any(-1)
        wanted = right & ~served[:, None] & (source >= 0)
        by_move = (wanted & under_way[:, None]).any(0) & subjects.any(0)[source]
        by_add = (wanted & adds[:, None]).any(0) & (subjects & (moves & served)[:, None]).any(0)[
            source
        ]
        return jnp.where(by_move | by_add, -1, source), (by_move | by_add).any()

    return while_loop(lambda state: state[1], unpair, (source, jnp.bool_(True)))[0]


def _assign(
    right: jax.Array, licensed: jax.Array, cost: jax.Array, changes: jax.Array, adds: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Shares out the new objects: those that satisfy each criterion, and its failed attempts.

    Changed objects are accounted for before any add, so that a move cannot count as one.
    """
    count, slots = right.shape
    eligible = jnp.concatenate([right, licensed])

    def serve(stage: jax.Array, owner: jax.Array) -> jax.Array:
        unmet = jnp.where(stage < 2, changes, adds) - held(owner, count).sum(-1)
        in_stage = jnp.arange(2 * count) // count == stage % 2
        return claim(owner, eligible, cost, jnp.where(in_stage, jnp.tile(unmet, 2), 0))

    holds = held(fori_loop(4, serve, jnp.full(slots, -1)), 2 * count)
    return holds[:count], holds[count:]
