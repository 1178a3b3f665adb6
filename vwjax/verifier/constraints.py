"""What an open-ended query asks for, where a kernel can check it.

Axes: K constraints, S entities that one of them names, N slots, A assets.
"""

import enum
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from vwjax.sim.world import World, stack_padded
from vwjax.verifier.criteria import columns_of
from vwjax.verifier.loops import for_each
from vwjax.verifier.rules import StrictRules
from vwjax.verifier.strict.heights import is_buried
from vwjax.verifier.strict.pairing import gone, pair

MAX_ENTITIES = 16
ANY, NONE = -1, -2  # as a colour; as an entity or a colour that no asset has
_LEAST_CONSTRAINTS = 16
_SCALES = (1 / 3, 3.0)  # of its own size, between which an object passes for its kind


class Rule(enum.IntEnum):
    PADDING = 0  # and `place` and `match`, which have kernels of their own
    COUNT = 1  # `present` and `absent` too
    NEAR = 2
    INSIDE = 3
    UNTOUCHED = 4  # nothing is removed but its entities, and nothing is added unasked


class Traits(struct.PyTreeNode, kw_only=True):
    """The entity, colour and size of each asset. The last entry stands for any asset that is not in
    the library."""

    entity: jax.Array  # [A + 1] int32
    colour: jax.Array  # [A + 1] int32
    size: jax.Array  # [A + 1, 3]


class Constraints(struct.PyTreeNode, kw_only=True):
    """The constraints of one query, or of a batch along leading axes."""

    rule: jax.Array  # [K] int32 of `Rule`
    entities: jax.Array  # [K, S] int32, padded with NONE
    colour: jax.Array  # [K] int32
    least: jax.Array  # [K] int32 objects
    most: jax.Array  # [K] int32
    anchor: jax.Array  # [K] int32: the entity to be near
    gap: jax.Array  # [K] metres, between the circles round two footprints
    zone: jax.Array  # [K, 2, 2] lowest and highest x and y


class ConstraintVerdict(struct.PyTreeNode, kw_only=True):
    """Which of an open-ended request's constraints were met, and the reward for them."""

    met: jax.Array  # [K] bool
    met_at_start: jax.Array  # [K] bool
    found: jax.Array  # [K] int32 objects of the final world that each is about
    reward: jax.Array  # []
    # For a `place`, each check's score from 0 to 1. For a `match`, its counts of objects.
    aspects: dict[str, jax.Array] = struct.field(default_factory=dict)


_DEFAULTS: dict[str, Any] = {
    "rule": np.int32(Rule.PADDING),
    "entities": np.full(MAX_ENTITIES, NONE, np.int32),
    "colour": np.int32(ANY),
    "least": np.int32(1),
    "most": np.int32(2**31 - 1),
    "anchor": np.int32(NONE),
    "gap": np.float64(0),
    "zone": np.zeros((2, 2)),
}


def constraints_from_rows(rows: Sequence[Mapping[str, object]]) -> Constraints:
    return Constraints(**columns_of(rows, _DEFAULTS))


def check_constraints(
    initial: World,
    final: World,
    constraints: Sequence[Constraints],
    traits: Traits,
    rules: StrictRules,
) -> ConstraintVerdict:
    """Checks a batch, and returns the result on the host. Its reward is `share_met`."""
    length = max(_LEAST_CONSTRAINTS, *(len(each.rule) for each in constraints))
    stacked = jax.tree.map(lambda *arrays: stack_padded(arrays, length), *constraints)
    before, after, found = jax.device_get(
        _met_before_and_after(initial, final, stacked, traits, rules)
    )
    return ConstraintVerdict(
        met=after, met_at_start=before, found=found, reward=share_met(before, after)
    )


def share_met(before: jax.Array, after: jax.Array) -> jax.Array:
    """Returns the share met of the constraints [..., K] that were not met before, or 0 if one that
    was met is now broken."""
    unmet = (~before).sum(-1).clip(1)
    return (after & ~before).sum(-1) / unmet * ~(before & ~after).any(-1)


@jax.named_scope("constraints")
def constraints_met(
    initial: World, final: World, constraints: Constraints, traits: Traits, rules: StrictRules
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Returns, for one world, which constraints [K] hold before and after the edits, and how many
    objects each finds."""
    pairing = pair(initial, final, rules)
    sunk = is_buried(final, rules) & (pairing.standing < 0)
    had = _tally(initial, jnp.zeros_like(sunk), constraints, traits, rules)
    has = _tally(final, sunk, constraints, traits, rules)

    # An object that was moved or turned is both removed and new.
    removed, new = gone(initial, pairing.untouched), final.active & (pairing.untouched < 0)
    spared = _named(traits_in(initial, traits).entity, constraints.entities)
    guards = constraints.rule == Rule.UNTOUCHED
    wants_more = ~guards & (had.counted.sum(-1) < constraints.least)
    asked_for = (has.counted & wants_more[:, None]).any(0)
    in_scope = ~(removed & ~spared).any(-1) & ~(new & ~asked_for).any()
    return had.holds | guards, jnp.where(guards, in_scope, has.holds), has.found


@partial(jax.jit, static_argnames="rules")
def _met_before_and_after(
    initial: World, final: World, constraints: Constraints, traits: Traits, rules: StrictRules
) -> tuple[jax.Array, ...]:
    return jax.vmap(partial(constraints_met, traits=traits, rules=rules))(
        initial, final, constraints
    )


def traits_in(world: World, traits: Traits) -> Traits:
    """Returns the traits [N] of the asset in each slot."""
    known = (world.asset >= 0) & (world.asset < len(traits.entity)) & (world.scatter == 0)
    return jax.tree.map(lambda column: column[jnp.where(known, world.asset, -1)], traits)


def is_in_scale(world: World, own: Traits, rules: StrictRules) -> jax.Array:
    """Returns a mask [N] of the objects that are near their asset's size. Shrinking an object
    neither removes it nor earns its place."""
    low, high = (scale * own.size for scale in _SCALES)
    return ((world.size >= low - rules.allowance) & (world.size <= high + rules.allowance)).all(-1)


def _named(entity: jax.Array, entities: jax.Array) -> jax.Array:
    """Returns a mask [K, N] of the objects [N] whose entity is among each constraint's [K, S]."""
    return (entity[:, None] == entities[:, None]).any(-1) & (entity != NONE)


class _Tally(NamedTuple):
    counted: jax.Array  # [K, N] the objects that count toward each constraint's `least`
    holds: jax.Array  # [K]
    found: jax.Array  # [K] the number that decides it


def _tally(
    world: World, sunk: jax.Array, constraints: Constraints, traits: Traits, rules: StrictRules
) -> _Tally:
    own, colour = traits_in(world, traits), constraints.colour[:, None]
    subjects = world.active & _named(own.entity, constraints.entities)
    subjects &= (colour == ANY) | (colour == own.colour) & (colour != NONE)
    lifelike = is_in_scale(world, own, rules) & ~sunk

    place, radius = world.position[:, :2], jnp.hypot(world.size[:, 0], world.size[:, 1]) / 2
    anchors = world.active & lifelike & _named(own.entity, constraints.anchor[:, None])

    def mark_near(slot: jax.Array, near: jax.Array) -> jax.Array:
        gaps = (jnp.hypot(*(place - place[slot]).T) - radius - radius[slot]).at[slot].set(jnp.inf)
        return near | anchors[:, slot, None] & (gaps <= constraints.gap[:, None] + rules.allowance)

    near = for_each(anchors.any(0), mark_near, jnp.zeros_like(subjects))
    start, end = constraints.zone[:, None, 0], constraints.zone[:, None, 1]
    inside = ((place >= start - rules.allowance) & (place <= end + rules.allowance)).all(-1)

    rule = constraints.rule[:, None]
    placed = subjects & (near | (rule != Rule.NEAR)) & (inside | (rule != Rule.INSIDE))
    counted = placed & lifelike
    in_bounds = (counted.sum(-1) >= constraints.least) & (placed.sum(-1) <= constraints.most)
    found = jnp.where(placed.sum(-1) > constraints.most, placed.sum(-1), counted.sum(-1))
    holds = in_bounds | (constraints.rule == Rule.PADDING)
    return _Tally(counted & (rule != Rule.PADDING), holds, found)
