"""Checks that a world is a certain kind of place, such as a harbour.

Axes: N slots, E entities, P defining parts, G cells of the ground.
"""

import enum
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from vwjax.sim.world import Exempt, World, take
from vwjax.verifier.constraints import Traits, is_in_scale, traits_in
from vwjax.verifier.loops import for_each
from vwjax.verifier.rules import StrictRules
from vwjax.verifier.strict.boxes import Box, boxes_of

CHECKS = ("parts", "native", "afloat", "facing", "clear", "used", "varied")
MAX_PARTS = 8

_KEPT_PER_FAULT = 0.4  # of the score, for each missing part and each foreign object
_LEAST_SCORE = 0.1  # of a check on the arrangement, so that the others still show in the reward
_LOOKS_AHEAD = np.array([1.0, 2.5, 4.0])  # metres from a building's front, for its way
_SQUARELY = np.cos(np.radians(25))
_FACING_SHARE = 0.75  # of the buildings, for full marks
_STRAYS_FOR_NOTHING = 0.2  # the share of things on ways and water at which `clear` is least
_CELLS = 12  # along each side
_REACH = 3.0  # metres from a thing's edge, within which ground is in use
_USED_SHARES = (0.25, 0.6)  # of the land, for no marks and for full ones
_METRES_A_KIND, _LEAST_KINDS = (
    5,
    3,
)  # a plot asks for one more kind for each such length of its side


class Role(enum.IntFlag):
    GROUND = 1  # it is laid out under the things, and is not one of them
    WAY = 2
    SQUARE = 4  # a way on which things may stand
    WATER = 8
    AFLOAT = 16  # it must be on water
    CROSSING = 32  # it may be on a way or on water
    FRONT = 64  # it must face a way
    MAY_FRONT = 128  # it may stand anywhere, and counts as a front if it faces a way
    FOREIGN = 256


class Place(struct.PyTreeNode, kw_only=True):
    """What makes one kind of place. The last entity stands for any unknown asset."""

    roles: jax.Array  # [E + 1] int32 of `Role`
    parts: jax.Array  # [P, E + 1] bool. A part is there if any of its entities is
    kinds: jax.Array  # [] the most kinds of thing that are asked for, however large the plot
    checked: jax.Array  # [len(CHECKS)] bool


@partial(jax.jit, static_argnames="rules")
@jax.named_scope("place")
def score_places(worlds: World, places: Place, traits: Traits, rules: StrictRules) -> jax.Array:
    """Returns each of `CHECKS` from 0 to 1, as [B, len(CHECKS)]. Their product is the score."""
    return jax.vmap(partial(_scores, traits=traits, rules=rules))(worlds, places)


def _scores(world: World, place: Place, traits: Traits, rules: StrictRules) -> jax.Array:
    own, boxes = traits_in(world, traits), boxes_of(world)
    entity = jnp.where(own.entity < 0, len(place.roles) - 1, own.entity)
    roles, shows = place.roles[entity], world.active & (boxes.top + boxes.bottom > 0)

    def are(role: Role) -> jax.Array:
        return (roles & int(role)) != 0

    # Ground may be stretched, as it is in seed worlds.
    ground = shows & are(Role.GROUND | Role.WATER) & (3 * world.size >= own.size)[:, :2].all(-1)
    things = shows & ~are(Role.GROUND) & (own.entity >= 0) & is_in_scale(world, own, rules)
    things &= (world.exempt & Exempt.SUPPORT) == 0
    solids = things & ((world.exempt & Exempt.COLLISION) == 0)

    middles, (low, high) = jnp.stack([boxes.x, boxes.y], -1), _plot(world, things | ground)
    shares = (np.indices((_CELLS, _CELLS)).reshape(2, -1).T + 0.5) / _CELLS
    cells = low + shares * (high - low)  # [G, 2]
    fronts = jnp.stack([-boxes.sin, boxes.cos], -1)  # an asset faces +y
    ahead = middles + fronts * (boxes.half_y + _LOOKS_AHEAD[:, None])[..., None]  # [3, N, 2]

    def survey(slot: jax.Array, found: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        (under, under_cells, faces), box, role = found, take(boxes, slot), roles[slot]
        is_round = (role & int(Role.SQUARE)) != 0
        # The cosines between each front and the box's sides. A long way is faced from its side.
        on_x, on_y = jnp.abs(_in_frame(box, fronts)).T
        on_side = jnp.where(box.half_x > box.half_y, on_y, on_x)
        is_long = jnp.maximum(box.half_x, box.half_y) > 1.5 * jnp.minimum(box.half_x, box.half_y)
        squarely = is_round | (jnp.where(is_long, on_side, jnp.maximum(on_x, on_y)) > _SQUARELY)
        is_way = (role & int(Role.WAY | Role.SQUARE)) != 0
        return (
            under | jnp.where(_covers(box, middles), role, 0),
            under_cells | jnp.where(_covers(box, cells), role, 0),
            faces | is_way & squarely & _covers(box, ahead).any(0),
        )

    nothing: tuple[jax.Array, ...] = (
        jnp.zeros_like(roles),
        jnp.zeros(len(cells), roles.dtype),
        jnp.zeros_like(things),
    )
    under, under_cells, faces = for_each(
        ground & are(Role.WAY | Role.SQUARE | Role.WATER), survey, nothing
    )

    present = jnp.zeros(len(place.roles), bool).at[entity].max(things | ground)
    missing = place.parts.any(-1) & ~(place.parts & present).any(-1)
    kinds = (present & ((place.roles & int(Role.GROUND | Role.FOREIGN)) == 0)).sum()
    judged = solids & (are(Role.FRONT) | are(Role.MAY_FRONT) & faces)
    kept_off = solids & ~are(Role.AFLOAT | Role.CROSSING)
    in_the_way = ((under & int(Role.WAY | Role.WATER)) != 0) & ((under & int(Role.SQUARE)) == 0)
    gaps = jnp.linalg.norm(cells[:, None] - middles, axis=-1) - jnp.hypot(
        boxes.half_x, boxes.half_y
    )
    land = (under_cells & int(Role.WAY | Role.WATER)) == 0
    # Paving or flooding most of the plot does not count as using it.
    used = (land & (things & (gaps <= _REACH)).any(-1)).sum() / land.sum().clip(len(cells) / 2)
    kinds_asked = jnp.floor((high - low).mean() / _METRES_A_KIND).clip(_LEAST_KINDS)
    scores = {
        "parts": _KEPT_PER_FAULT ** missing.sum(),
        "native": _KEPT_PER_FAULT ** (world.active & are(Role.FOREIGN)).sum(),
        "afloat": _graded(_share((under & int(Role.WATER)) != 0, solids & are(Role.AFLOAT))),
        "facing": _graded(_share(faces, judged) / _FACING_SHARE),
        "clear": _graded(1 - (1 - _share(~in_the_way, kept_off)) / _STRAYS_FOR_NOTHING),
        "used": jnp.interp(used, np.array(_USED_SHARES), np.array([0.0, 1.0])),
        "varied": (kinds / kinds_asked.clip(1, place.kinds)).clip(0, 1),
    }
    return jnp.where(place.checked, jnp.stack([scores[name] for name in CHECKS]), 1) * things.any()


def _plot(world: World, objects: jax.Array) -> jax.Array:
    """Returns the map's corners [2, 2], or those of its objects if it has no size."""
    places, counted = world.position[:, :2], objects[:, None]
    low, high = places.min(0, where=counted, initial=1e6), places.max(0, where=counted, initial=0)
    return jnp.where(jnp.isfinite(world.bounds[:, :2]), world.bounds[:, :2], jnp.stack([low, high]))


def _in_frame(box: Box, vectors: jax.Array) -> jax.Array:
    x, y = vectors[..., 0], vectors[..., 1]
    return jnp.stack([box.cos * x + box.sin * y, box.cos * y - box.sin * x], -1)


def _covers(box: Box, points: jax.Array) -> jax.Array:
    offsets = _in_frame(box, points - jnp.stack([box.x, box.y]))
    return (jnp.abs(offsets) <= jnp.stack([box.half_x, box.half_y])).all(-1)


def _share(good: jax.Array, among: jax.Array) -> jax.Array:
    """It is exactly 1 if there is no bad one."""
    return 1 - (among & ~good).sum() / among.sum().clip(1)


def _graded(score: jax.Array) -> jax.Array:
    return score.clip(_LEAST_SCORE, 1)
