"""What an open-ended query asks for, where a kernel can check it.

Axes: K constraints, S entities that one of them names, N slots.
"""

import enum
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from vwjax.sim.world import World
from vwjax.verifier.criteria import columns_of
from vwjax.verifier.footprints import ramp
from vwjax.verifier.loops import for_each
from vwjax.verifier.rules import StrictRules
from vwjax.verifier.siting import siting_of
from vwjax.verifier.strict.heights import is_buried
from vwjax.verifier.strict.pairing import gone, pair
from vwjax.verifier.traits import Traits, is_in_scale, traits_in

MAX_ENTITIES = 16
ANY, NONE = -1, -2  # as a colour; as an entity or a colour that no asset has

_GRACE = 0.25  # metres past a loose edge that cost nothing
_SOFT_SHARE, _SOFT_GAP = 0.2, 3.0  # of a zone's shorter side, and metres, over which credit fades
_MISPLACED_CREDIT, _MISPLACED_STRAY = 0.1, 0.5
_KEPT_PER_STRAY, _FORGIVEN_IN_PLACE = 0.3, 0.815  # a stray among companions keeps 0.8
_FREE_COMPANIONS, _KEPT_PER_COMPANION = 4, 0.8
_EVIDENT_SHARE = 0.5  # of the reward, which is lost if an evident constraint is not met


class Rule(enum.IntEnum):
    PADDING = 0  # and `place`, `match` and `goal`, which have kernels of their own
    COUNT = 1  # `present` and `absent` too
    NEAR = 2
    INSIDE = 3
    UNTOUCHED = 4  # nothing is removed but its entities, and nothing is added unasked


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
    companions: jax.Array  # [K, S] int32 entities of which a few may be added in the same place
    loose: jax.Array  # [K] bool: the request gives no numbers, so it is met by degrees
    evident: jax.Array  # [K] bool: it can be met without reading the request


class ConstraintVerdict(struct.PyTreeNode, kw_only=True):
    """How well an open-ended request's constraints were met, and the reward for them."""

    scores: jax.Array  # [K] from 0 to 1
    met_at_start: jax.Array  # [K] bool
    found: jax.Array  # [K] int32 objects of the final world that each is about
    reward: jax.Array  # []
    # For a `place`, each check's score from 0 to 1. For a `match`, its counts of objects.
    # For a `goal`, its measures of movement and of the way.
    aspects: dict[str, jax.Array] = struct.field(default_factory=dict)
    # How much each final object [N] is at fault, from 0 to 1: as `stray`, as `misplaced`, as
    # `extra` in a match or a goal, and in each check of a place or a goal.
    blame: dict[str, jax.Array] = struct.field(default_factory=dict)
    missing: jax.Array | None = None  # [T] bool: the missed objects of a match or a goal

    @property
    def met(self) -> jax.Array:
        """A mask [K] of the constraints that were met in full."""
        return self.scores == 1


_DEFAULTS: dict[str, Any] = {
    "rule": np.int32(Rule.PADDING),
    **dict.fromkeys(("entities", "companions"), np.full(MAX_ENTITIES, NONE, np.int32)),
    "colour": np.int32(ANY),
    "least": np.int32(1),
    "most": np.int32(2**31 - 1),
    "anchor": np.int32(NONE),
    "gap": np.float64(0),
    "zone": np.zeros((2, 2)),
    **dict.fromkeys(("loose", "evident"), np.False_),
}


def constraints_from_rows(rows: Sequence[Mapping[str, object]]) -> Constraints:
    return Constraints(**columns_of(rows, _DEFAULTS))


@partial(jax.jit, static_argnames="rules")
def check_constraints(
    initial: World, final: World, constraints: Constraints, traits: Traits, rules: StrictRules
) -> ConstraintVerdict:
    """Does what `check_alone` does, for a batch."""
    return jax.vmap(partial(check_alone, traits=traits, rules=rules))(initial, final, constraints)


@jax.named_scope("constraints")
def check_alone(
    initial: World, final: World, constraints: Constraints, traits: Traits, rules: StrictRules
) -> ConstraintVerdict:
    """Checks one world's constraints. Its reward leaves out collisions and support.

    The reward is the mean score of the constraints that the initial world did not meet, times the
    scores of those that it did.
    """
    pairing, own = pair(initial, final, rules), traits_in(final, traits)
    # An object that was moved or turned is both removed and new.
    removed, new = gone(initial, pairing.untouched), final.active & (pairing.untouched < 0)
    siting = siting_of(final, own)  # a boat may be aground, since a request can ask for that
    misplaced = jnp.maximum(siting.in_the_way, siting.unsteady) * new
    sunk = is_buried(final, rules) & (pairing.standing < 0)
    none, before = jnp.zeros_like(new), traits_in(initial, traits)
    had = _tally(initial, before, none, none, jnp.zeros_like(misplaced), constraints, rules)
    has = _tally(final, own, new, sunk, misplaced, constraints, rules)

    guards, is_counted = constraints.rule == Rule.UNTOUCHED, _is_counted(constraints)
    wants_more = is_counted & (had.counted < constraints.least)
    held = ~is_counted | ~wants_more & (had.placed <= constraints.most)
    in_place = (2 * has.within).clip(0, 1) * wants_more[:, None]  # [K, N]
    asked_for = (in_place * has.subjects).max(0)
    companions = (in_place * _named(own.entity, constraints.companions)).max(0) * (1 - asked_for)
    welcomes = (constraints.companions != NONE).any(-1, keepdims=True)
    strays = (1 - asked_for - companions) * (1 - _FORGIVEN_IN_PLACE * (in_place * welcomes).max(0))
    strays = jnp.maximum(strays, _MISPLACED_STRAY * misplaced)
    strays *= new & guards.any()
    clutter = ((companions * new).sum() - _FREE_COMPANIONS).clip(0)
    in_scope = ~(removed & ~_named(before.entity, constraints.entities)).any(-1)
    in_scope *= _KEPT_PER_STRAY ** strays.sum() * _KEPT_PER_COMPANION**clutter

    scores = jnp.where(guards, in_scope, jnp.where(is_counted, _scores(had, has, constraints), 1))
    is_paid = ~held & ~(constraints.evident & (~held & ~constraints.evident).any())
    factors = jnp.where(held, scores, jnp.where(is_paid, 1, 1 - _EVIDENT_SHARE * (1 - scores)))
    return ConstraintVerdict(
        scores=scores,
        met_at_start=held,
        found=jnp.where(has.placed > constraints.most, has.placed, has.counted).round().astype(int),
        reward=(scores * is_paid).sum() / is_paid.sum().clip(1) * factors.prod(),
        blame={"stray": strays, "misplaced": misplaced},
    )


def _is_counted(constraints: Constraints) -> jax.Array:
    return (constraints.rule != Rule.PADDING) & (constraints.rule != Rule.UNTOUCHED)


def _named(entity: jax.Array, entities: jax.Array) -> jax.Array:
    """Returns a mask [K, N] of the objects [N] whose entity is among each constraint's [K, S]."""
    return (entity[:, None] == entities[:, None]).any(-1) & (entity != NONE)


class _Tally(NamedTuple):
    subjects: jax.Array  # [K, N] bool: it is of the kind that is asked for, and can be seen
    within: jax.Array  # [K, N] how far it is in the place that is asked for, from 0 to 1
    counted: jax.Array  # [K] the objects that count toward `least`
    placed: jax.Array  # [K] and toward `most`


def _tally(
    world: World,
    own: Traits,
    new: jax.Array,
    sunk: jax.Array,
    misplaced: jax.Array,
    constraints: Constraints,
    rules: StrictRules,
) -> _Tally:
    rule, colour, loose = (
        getattr(constraints, key)[:, None] for key in ("rule", "colour", "loose")
    )
    of_kind = world.active & _named(own.entity, constraints.entities)
    of_kind &= (colour == ANY) | (colour == own.colour) & (colour != NONE)
    lifelike = is_in_scale(world, own, rules) & ~sunk

    place, radius = world.position[:, :2], jnp.hypot(world.size[:, 0], world.size[:, 1]) / 2
    anchors = world.active & lifelike & _named(own.entity, constraints.anchor[:, None])

    def nearer(slot: jax.Array, gaps: jax.Array) -> jax.Array:
        found = (jnp.hypot(*(place - place[slot]).T) - radius - radius[slot]).at[slot].set(jnp.inf)
        return jnp.where(anchors[:, slot, None], jnp.minimum(gaps, found), gaps)

    gaps = for_each(anchors.any(0), nearer, jnp.full(of_kind.shape, jnp.inf, radius.dtype))
    start, end = constraints.zone[:, None, 0], constraints.zone[:, None, 1]
    past_zone = jnp.linalg.norm(jnp.maximum(start - place, place - end).clip(0), axis=-1)
    past = jnp.where(rule == Rule.NEAR, gaps - constraints.gap[:, None], past_zone)
    fade = jnp.where(rule == Rule.NEAR, _SOFT_GAP, _SOFT_SHARE * (end - start).min(-1) + 1e-3)
    # What already stood near a loose edge is not the agent's work, and so earns nothing.
    within = jnp.where(loose & new, ramp(past, _GRACE + fade, _GRACE), past <= rules.allowance)
    within = jnp.where((rule == Rule.NEAR) | (rule == Rule.INSIDE), within, 1)
    credit = jnp.where(loose, 1 - (1 - _MISPLACED_CREDIT) * misplaced, misplaced < 0.5)
    subjects = of_kind & lifelike
    counted, placed = (within * subjects * credit).sum(-1), (within * of_kind).sum(-1)
    return _Tally(subjects, within, counted, placed)


def _scores(had: _Tally, has: _Tally, constraints: Constraints) -> jax.Array:
    """Scores each constraint from 0 to 1. A loose one scores the square of its progress toward the
    bounds."""
    least, most = constraints.least, constraints.most
    start = jnp.where(had.counted < least, had.counted, 0)
    enough = jnp.where(has.counted >= least, 1, (has.counted - start) / (least - start).clip(1))
    thinned = (had.placed - has.placed) / (had.placed - most).clip(1)
    few = jnp.where(had.placed > most, thinned, most / has.placed.clip(1))
    by_degrees = (enough.clip(0, 1) * jnp.where(has.placed <= most, 1, few.clip(0, 1))) ** 2
    return jnp.where(constraints.loose, by_degrees, (has.counted >= least) & (has.placed <= most))
