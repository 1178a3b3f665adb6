"""Checks a world against a goal, which describes every object that the world must have.

The world's objects are paired one to one with the goal's by kind and pose, and never by id. So any
edits that end in a right world pass.

Axes: B worlds, N slots, T objects of a goal.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from vwjax.sim.geometry import angle_between, distance
from vwjax.sim.shapes import ShapeTable
from vwjax.sim.world import World, stack_worlds, take, take_slots, unstack
from vwjax.verifier.criteria import criteria_from_rows, stack_criteria
from vwjax.verifier.loops import for_each
from vwjax.verifier.passages import Way, is_open
from vwjax.verifier.rules import StrictRules
from vwjax.verifier.shape_tables import shapes_for, without_shapes
from vwjax.verifier.strict import solids
from vwjax.verifier.strict.bodies import Bodies, bodies_of
from vwjax.verifier.strict.pairing import same_asset
from vwjax.verifier.verdict import Height
from vwjax.verifier.verify import verify_batch

MAX_OBJECTS = 56  # of a goal
YARD_TOLERANCE = 0.05  # metres by which a shape may cross the edge of a yard
BLAMES = ("extra", "unseated", "outside", "unsound")
MEASURES = ("moved", "movement", "way_open")

# Every batch is cut into chunks of one shape, so that the kernel compiles once. A world with more
# objects than this has one too many among its first.
_CHUNK, _SLOTS = 8, 64
_SIZE_TOLERANCE = 0.02  # of each side
_MOVING, _UNFIT = 100.0, 1e4  # costs of a pair, beside its distance in metres


class Goal(struct.PyTreeNode, kw_only=True):
    """The objects that a world must have, and the limits on reaching it."""

    active: jax.Array  # [T] bool
    name: jax.Array  # [T] int32
    asset: jax.Array  # [T] int32
    size: jax.Array  # [T, 3]
    position: jax.Array  # [T, 3]
    within: jax.Array  # [T] metres from that x and y
    heights: jax.Array  # [T, 2] the lowest and highest z
    yaw: jax.Array  # [T]
    degrees: jax.Array  # [T] by which the yaw may differ
    symmetry: jax.Array  # [T] int32: how many yaws are the same, or 0 if all are
    on: jax.Array  # [T] int32: the goal's object that it must rest on, or -1
    in_yard: jax.Array  # [T] bool
    movable: jax.Array  # [T] bool: its distance from `position` counts toward the limits
    yard: jax.Array  # [2, 2] lowest and highest x and y
    contact: jax.Array  # [] metres by which an object may be above or below what it is `on`
    most_moved: jax.Array  # [] objects
    most_movement: jax.Array  # [] metres in all
    way: Way


class GoalVerdict(struct.PyTreeNode, kw_only=True):
    """What was found in a batch of worlds."""

    passed: jax.Array  # [B] bool
    missing: jax.Array  # [B, T] bool: no object fits it
    extra: jax.Array  # [B, N] bool: it fits no object of the goal
    unseated: jax.Array  # [B, N] bool: it does not rest on what it must
    outside: jax.Array  # [B, N] bool: it is not wholly in the yard
    unsound: jax.Array  # [B, N] bool: it collides, floats or is off the map
    moved: jax.Array  # [B] objects
    movement: jax.Array  # [B] metres
    way_open: jax.Array  # [B] bool


def check_goals(final: World, goals: Goal, rules: StrictRules) -> GoalVerdict:
    """Checks a batch [B, N] on the host. A physical fault counts even if the map began with it."""
    worlds: Any = jax.device_get(final)
    count, shapes = len(worlds.active), shapes_for(worlds)
    slots = np.argsort(~worlds.active, axis=-1, kind="stable")[:, :_SLOTS]
    listed = [take_slots(*each) for each in zip(unstack(worlds), slots, strict=True)]
    worlds = stack_worlds(listed, room=_SLOTS - slots.shape[1])
    no_criteria, chunks = stack_criteria([criteria_from_rows([])] * _CHUNK), []
    for start in range(0, count, _CHUNK):
        rows = np.arange(start, start + _CHUNK)
        own, wanted = take((worlds, goals), rows.clip(max=count - 1))
        empty = own.replace(active=np.zeros_like(own.active))
        physics: Any = verify_batch(empty, own, no_criteria, rules)
        unsound = physics.colliding | (physics.height == Height.FLAGGED)
        chunks.append(_check(*without_shapes(own), wanted, unsound, rows < count, shapes, rules))
    found: Any = jax.tree.map(lambda *each: np.concatenate(each)[:count], *chunks)

    def in_own_slots(mask: np.ndarray) -> np.ndarray:
        spread = np.zeros(final.active.shape, bool)
        np.put_along_axis(spread, slots, mask[:, : slots.shape[1]], -1)
        return spread

    return found.replace(**{name: in_own_slots(getattr(found, name)) for name in BLAMES})


@partial(jax.jit, static_argnames="rules")
@jax.named_scope("goal")
def _check(
    worlds: World,
    goals: Goal,
    unsound: jax.Array,
    is_real: jax.Array,
    shapes: ShapeTable,
    rules: StrictRules,
) -> GoalVerdict:
    def one(world: World, goal: Goal, unsound: jax.Array, is_real: jax.Array) -> GoalVerdict:
        slots, is_paired = _pairs(world, goal, rules)
        bodies = take(bodies_of(world, shapes), slots)

        def of_slots(mask: jax.Array) -> jax.Array:
            return jnp.zeros_like(world.active).at[slots].max(mask)

        def check_seat(row: jax.Array, failed: jax.Array) -> jax.Array:
            upper, lower = (solids.solid_of(take(bodies, n)) for n in (row, goal.on[row]))
            rests = _rests_on(upper, lower, goal.contact, shapes, rules)
            return failed.at[row].set(~(rests & is_paired[goal.on[row]]))

        def check_yard(row: jax.Array, failed: jax.Array) -> jax.Array:
            return failed.at[row].set(~_is_inside(take(bodies, row), goal.yard, shapes))

        none = jnp.zeros_like(is_paired)
        unseated = of_slots(for_each(is_paired & (goal.on >= 0), check_seat, none))
        outside = of_slots(for_each(is_paired & goal.in_yard, check_yard, none))
        shifts = distance(bodies.position, goal.position) * (is_paired & goal.movable)
        moved, movement = (shifts > rules.still_length + rules.allowance).sum(), shifts.sum()
        way_open = jax.lax.cond(
            is_real & (goal.way.width > 0),
            lambda: is_open(world, goal.way, shapes, rules),
            lambda: jnp.bool_(True),
        )
        missing, extra = goal.active & ~is_paired, world.active & ~of_slots(is_paired)
        is_within = (moved <= goal.most_moved) & (movement <= goal.most_movement + rules.allowance)
        is_faulty = missing.any() | (extra | unseated | outside | unsound).any()
        return GoalVerdict(
            passed=is_within & way_open & ~is_faulty,
            missing=missing,
            extra=extra,
            unseated=unseated,
            outside=outside,
            unsound=unsound,
            moved=moved,
            movement=movement,
            way_open=way_open,
        )

    return jax.lax.map(lambda each: one(*each), (worlds, goals, unsound, is_real))


def _pairs(world: World, goal: Goal, rules: StrictRules) -> tuple[jax.Array, jax.Array]:
    """Returns the slot [T] that is paired with each object of a goal, and whether there is one.
    Of the largest pairings it takes the one that moves the least."""
    from optax.assignment import hungarian_algorithm  # slow to import

    still, z = rules.still_length + rules.allowance, world.position[:, 2]
    offsets = goal.position[:, None] - world.position  # [T, N, 3]
    repeats = goal.symmetry[:, None]
    turns = angle_between(world.rotation[:, 2] * repeats, goal.yaw[:, None] * repeats)
    misfits = jnp.abs(goal.size[:, None] - world.size) - _SIZE_TOLERANCE * goal.size[:, None]
    is_upright = (angle_between(world.rotation[:, :2], jnp.zeros(2)) <= rules.still_angle).all(-1)
    fits = (
        (goal.active[:, None] & world.active & (world.scatter == 0) & is_upright)
        & ((goal.name[:, None] == world.name) & same_asset(goal.asset[:, None], world.asset))
        & (misfits <= still).all(-1)
        & (jnp.hypot(offsets[..., 0], offsets[..., 1]) <= goal.within[:, None] + still)
        & ((goal.heights[:, :1] - still <= z) & (z <= goal.heights[:, 1:] + still))
        & (turns <= (goal.degrees[:, None] + rules.still_angle + rules.allowance) * repeats)
    )
    gaps = jnp.linalg.norm(offsets, axis=-1).clip(max=_MOVING)
    costs = jnp.where(fits, (gaps + _MOVING * (gaps > still)) * goal.movable[:, None], _UNFIT)

    def assigned() -> jax.Array:
        rows, columns = hungarian_algorithm(costs)
        return jnp.zeros(len(fits), jnp.int32).at[rows].set(columns.astype(jnp.int32))

    best = jnp.where(fits, costs + gaps, jnp.inf).argmin(-1).astype(jnp.int32)
    is_contested = jnp.zeros(world.capacity, jnp.int32).at[best].add(fits.any(-1)).max() > 1
    slots = jax.lax.cond(is_contested, assigned, lambda: best)
    return slots, fits[jnp.arange(len(fits)), slots]


def _rests_on(
    upper: solids.Solid,
    lower: solids.Solid,
    contact: jax.Array,
    shapes: ShapeTable,
    rules: StrictRules,
) -> jax.Array:
    """Whether one solid is balanced on another, within `contact` of the height where they touch."""
    gap = rules.support_gap + rules.allowance
    play = jnp.minimum(contact + lower.cell[2], gap)  # a shape's heights are rounded to its cells
    is_balanced, touches = (
        solids.contact_sides(upper, lower, each, shapes) for each in (gap, play)
    )
    lifted = solids.both_ways(upper.raised(play), lower, jnp.eye(3, dtype=play.dtype))
    is_sunk = solids.overlap(lifted, None, None, shapes)[0] & jnp.isfinite(contact)
    return (is_balanced == solids.BALANCED) & (touches != 0) & ~is_sunk


def _is_inside(body: Bodies, yard: jax.Array, shapes: ShapeTable) -> jax.Array:
    """Whether all of an upright object's shape is over a rectangle [2, 2]."""
    *place, bottom = solids.from_above(body, shapes)
    points = jnp.stack(place, -1)
    is_over = ((points >= yard[0] - YARD_TOLERANCE) & (points <= yard[1] + YARD_TOLERANCE)).all(-1)
    return (is_over | jnp.isinf(bottom)).all()
