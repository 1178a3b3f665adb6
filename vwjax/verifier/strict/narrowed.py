"""Pairs the objects and checks the criteria, on only the slots that can affect either."""

import jax
import jax.numpy as jnp

from vwjax.sim.control import scan
from vwjax.sim.world import NO_ASSET, World
from vwjax.verifier.criteria import Criteria, Kind
from vwjax.verifier.narrowing import may_be_near, on_few_slots, spread
from vwjax.verifier.rules import StrictRules
from vwjax.verifier.strict.intent import Intent, check_intent
from vwjax.verifier.strict.pairing import Pairing, kept_in_place, pair


def pair_and_check(
    initial: World, final: World, criteria: Criteria, rules: StrictRules
) -> tuple[Pairing, Intent]:
    def check(initial: World, final: World) -> tuple[Pairing, Intent]:
        pairing = pair(initial, final, rules)
        return pairing, check_intent(initial, final, pairing.untouched, criteria, rules)

    def widen(found: tuple[Pairing, Intent], slots: jax.Array) -> tuple[Pairing, Intent]:
        pairing, (passed, *masks) = found
        own = jnp.where(final.active, jnp.arange(final.capacity, dtype=jnp.int32), -1)
        pairing = jax.tree.map(
            lambda source: own.at[slots].set(jnp.where(source < 0, -1, slots[source]), mode="drop"),
            pairing,
        )
        removed, added = (spread(each, slots, final.capacity) for each in masks)
        return pairing, (passed, removed, added)

    return on_few_slots(
        check, initial, final, lambda: slots_that_matter(initial, final, criteria, rules), widen
    )


def slots_that_matter(
    initial: World, final: World, criteria: Criteria, rules: StrictRules
) -> jax.Array:
    """Returns a mask [N] of the slots that changed, and of the others that a criterion may be
    about. Those have its name, and stand at its origin or its target, or show another asset that an
    add's name stands for."""
    slack = 2 * (rules.still_length + rules.allowance)

    def add(matters: jax.Array, criterion: Criteria) -> tuple[jax.Array, None]:
        adds, moves = criterion.kind == Kind.ADD, criterion.kind == Kind.MOVE
        found = may_be_near(initial, criterion.origin, rules.subject_radius + slack)
        found |= (adds | moves) & may_be_near(
            initial, criterion.target, criterion.tolerance + slack
        )
        found |= adds & (initial.asset != criterion.asset) & (initial.asset != NO_ASSET)
        found &= (initial.name == criterion.name) & (criterion.kind != Kind.PADDING)
        return matters | found, None

    changed = ~kept_in_place(initial, final, rules)
    return scan(add, changed, criteria)[0] & (initial.active | final.active)
