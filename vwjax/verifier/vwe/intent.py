"""The four criteria and the scope check. Greedy matches are loops over masks of slots."""

import jax
import jax.numpy as jnp

from vwjax.sim.geometry import angle_between, distance
from vwjax.sim.world import Mark, World, take
from vwjax.verifier.criteria import Criteria, Kind
from vwjax.verifier.loops import for_each, pick
from vwjax.verifier.vwe.constants import ROTATION_RADIUS, SAME_PLACE, fixed, marked

Leftovers = tuple[jax.Array, jax.Array]  # removed [N] and added [N]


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
            return (before & (initial.position == place).all(-1)).any()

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

    return jax.vmap(passes)(criteria)


@jax.named_scope("scope")
def check_scope(initial: World, final: World, criteria: Criteria) -> Leftovers:
    """The removals and additions that no criterion accounts for."""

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

    leftovers = for_each(fixed(initial), match, (fixed(initial), fixed(final)), initial.order)
    removed, added = for_each(criteria.kind == Kind.MOVE, cancel_move, leftovers)
    return (
        for_each(criteria.kind == Kind.DELETE, cancel_delete, removed),
        for_each(criteria.kind == Kind.ADD, cancel_add, added),
    )


def _least(count: jax.Array, candidates: jax.Array, *keys: jax.Array) -> jax.Array:
    """Up to `count` candidates with the least keys, as a mask."""
    return jax.lax.fori_loop(
        0,
        jnp.minimum(count, candidates.sum(dtype=count.dtype)),
        lambda _, chosen: chosen | pick(candidates & ~chosen, *keys),
        jnp.zeros_like(candidates),
    )
