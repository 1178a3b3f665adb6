"""The four criteria and the scope check. Greedy matches are loops over masks of slots."""

import jax
import jax.numpy as jnp

from vwjax.sim.control import fori_loop, scan
from vwjax.sim.geometry import angle_between, distance, same_place
from vwjax.sim.world import Mark, World, take
from vwjax.verifier.criteria import Criteria, Kind
from vwjax.verifier.loops import for_each, pick
from vwjax.verifier.narrowing import may_be_near, on_few_slots, spread
from vwjax.verifier.vwe.constants import ROTATION_RADIUS, SAME_PLACE, fixed, marked

Leftovers = tuple[jax.Array, jax.Array]  # removed [N] and added [N]
Intent = tuple[jax.Array, jax.Array, jax.Array]


def check_intent(initial: World, final: World, criteria: Criteria) -> Intent:
    """Returns the criteria passed [C], and the elements removed [N] and added [N] unasked."""

    def check(initial: World, final: World) -> Intent:
        return check_criteria(initial, final, criteria), *check_scope(initial, final, criteria)

    def widen(found: Intent, slots: jax.Array) -> Intent:
        removed, added = (spread(each, slots, final.capacity) for each in found[1:])
        return found[0], removed, added

    return on_few_slots(
        check, initial, final, lambda: slots_that_matter(initial, final, criteria), widen
    )


def slots_that_matter(initial: World, final: World, criteria: Criteria) -> jax.Array:
    """Returns a mask [N] of the slots that are unsettled, and of those with a criterion's name
    that stand near its origin or its target."""

    def add(matters: jax.Array, criterion: Criteria) -> tuple[jax.Array, None]:
        has_target = (criterion.kind == Kind.ADD) | (criterion.kind == Kind.MOVE)
        found = may_be_near(final, criterion.origin, ROTATION_RADIUS)
        found |= has_target & may_be_near(final, criterion.target, criterion.tolerance)
        return matters | found & fixed(final) & (final.name == criterion.name), None

    return scan(add, jnp.logical_or(*_unsettled(initial, final)), criteria)[0]


@jax.named_scope("criteria")
def check_criteria(initial: World, final: World, criteria: Criteria) -> jax.Array:
    """Returns a mask [C] of the criteria that pass. Each is judged alone, so one element may
    satisfy several."""

    def passes(criterion: Criteria) -> jax.Array:
        before = fixed(initial) & (initial.name == criterion.name)
        after = fixed(final) & (final.name == criterion.name)
        from_origin = distance(final.position, criterion.origin)
        on_target = after & (distance(final.position, criterion.target) <= criterion.tolerance)

        def stood_at(place: jax.Array) -> jax.Array:
            return (before & same_place(initial.position, place)).any()

        added = for_each(
            on_target & (criterion.kind == Kind.ADD),
            lambda slot, found: found | ~stood_at(final.position[slot]),
            jnp.bool_(False),
        )
        deleted = stood_at(criterion.origin) & ~(after & (from_origin < SAME_PLACE)).any()
        rotated = (
            pick(after, from_origin, final.order)
            & (from_origin < ROTATION_RADIUS)
            & marked(final, Mark.HAS_ROTATE)
            & (angle_between(final.rotation[:, 2], criterion.yaw) <= criterion.tolerance)
        ).any()
        return (
            added
            | (criterion.kind == Kind.DELETE) & deleted
            | (criterion.kind == Kind.MOVE) & on_target.any()
            | (criterion.kind == Kind.ROTATE) & rotated
        )

    return jax.lax.map(passes, criteria)


@jax.named_scope("scope")
def check_scope(initial: World, final: World, criteria: Criteria) -> Leftovers:
    """Returns the removals and additions that no criterion accounts for."""

    def match(slot: jax.Array, leftovers: Leftovers) -> Leftovers:
        removed, added = leftovers
        gap = distance(final.position, initial.position[slot])
        twin = pick(
            added & (final.name == initial.name[slot]) & (gap <= SAME_PLACE), gap, final.order
        )
        return removed.at[slot].set(~twin.any()), added & ~twin

    def at_origin(criterion: Criteria, removed: jax.Array) -> tuple[jax.Array, jax.Array]:
        gap = distance(initial.position, criterion.origin)
        return removed & (initial.name == criterion.name) & (gap <= SAME_PLACE), gap

    def cancel_move(index: jax.Array, leftovers: Leftovers) -> Leftovers:
        removed, added = leftovers
        criterion = take(criteria, index)
        gap = distance(final.position, criterion.target)
        gap = jnp.where(gap <= criterion.tolerance + SAME_PLACE, gap, jnp.inf)
        return (
            removed & ~pick(*at_origin(criterion, removed), initial.order),
            added & ~pick(added & (final.name == criterion.name), gap, final.order),
        )

    def cancel_delete(index: jax.Array, removed: jax.Array) -> jax.Array:
        criterion = take(criteria, index)
        return removed & ~_least(criterion.count, *at_origin(criterion, removed), initial.order)

    def cancel_add(index: jax.Array, added: jax.Array) -> jax.Array:
        named = added & (final.name == criteria.name[index])
        return added & ~_least(criteria.count[index], named, final.order)

    unsettled = _unsettled(initial, final)
    leftovers = for_each(unsettled[0], match, unsettled, initial.order)
    removed, added = for_each(criteria.kind == Kind.MOVE, cancel_move, leftovers)
    return (
        for_each(criteria.kind == Kind.DELETE, cancel_delete, removed),
        for_each(criteria.kind == Kind.ADD, cancel_add, added),
    )


def _unsettled(initial: World, final: World) -> Leftovers:
    """Returns the elements of each world that the greedy match has to look at.

    One that kept its slot, name and place is matched with itself or its like, unless a changed
    namesake stands near enough to take its match. Then all of them are looked at.
    """
    before, after = fixed(initial), fixed(final)
    kept = before & after & (initial.name == final.name)
    kept &= same_place(initial.position, final.position)

    def disturbs(slot: jax.Array, found: jax.Array) -> jax.Array:
        for world, listed in ((initial, before), (final, after)):
            is_near = may_be_near(final, world.position[slot], SAME_PLACE)
            found |= listed[slot] & (kept & is_near & (final.name == world.name[slot])).any()
        return found

    settled = kept & ~for_each((before | after) & ~kept, disturbs, jnp.bool_(False))
    return before & ~settled, after & ~settled


def _least(count: jax.Array, candidates: jax.Array, *keys: jax.Array) -> jax.Array:
    """Returns a mask of up to `count` candidates with the least keys."""
    return fori_loop(
        jnp.minimum(count, candidates.sum(dtype=count.dtype)),
        lambda _, chosen: chosen | pick(candidates & ~chosen, *keys),
        jnp.zeros_like(candidates),
    )
