"""Finds spots where an object touches nothing, is held up and is on the map.

Axes: N slots, K candidate spots. It is stricter than either rule set, which allow some overlap.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from vwjax.sim.shapes import ShapeTable
from vwjax.sim.world import World, take
from vwjax.verifier.loops import for_each
from vwjax.verifier.pairs import verify_alone
from vwjax.verifier.resting import at_height, fall, upright_body
from vwjax.verifier.rules import StrictRules
from vwjax.verifier.strict import shape_constants as fixed
from vwjax.verifier.strict import solids
from vwjax.verifier.strict.bodies import Bodies, bodies_of, is_solid
from vwjax.verifier.strict.boxes import Box, boxes_of, footprints_meet, reach
from vwjax.verifier.strict.support import contacts
from vwjax.verifier.verdict import Height

_CLEARANCE = 0.02  # more than rounding a place to the centimetre takes away
_SHAPE_CLEARANCE = 0.05
_UPWARD = np.array([(0, 0, 0.4), *(w for w in fixed.DIRECTIONS if w.all() and w[2] > 0)], "f4")
_RINGS = 20
_CONE = 0.7  # the cosine of the angle within which a spot is still that way from its anchor


def _offsets() -> np.ndarray:
    """Returns offsets [K, 2] in units of the box's own width, nearest first. They are finer near
    the middle."""
    grid = np.indices((2 * _RINGS + 1,) * 2).reshape(2, -1).T - _RINGS
    offsets = grid * (0.06 + 0.01 * np.hypot(*grid.T))[:, None]
    return offsets[np.argsort(np.hypot(*offsets.T), kind="stable")]


def held_up(world: World, rules: StrictRules) -> np.ndarray:
    """Returns a mask [N] of the objects that are on the ground or supported, on the host."""
    heights = verify_alone(world, rules).verdicts[0].height[: world.capacity]
    return np.isin(heights, (Height.GROUND, Height.SUPPORTED))


class _Site(struct.PyTreeNode, kw_only=True):
    """The objects [N] among which another is being placed."""

    bodies: Bodies
    boxes: Box
    is_solid: jax.Array
    is_held: jax.Array
    is_floor: jax.Array  # the new object may stand on it
    start: jax.Array  # the height from which it is let go over each


def _site_of(world: World, held: jax.Array, shapes: ShapeTable, rules: StrictRules) -> _Site:
    """Gathers the arrays that placing needs. The floors are the raised terrain, onto which objects
    are dropped from above."""
    bodies = bodies_of(world, shapes)
    boxes = boxes_of(bodies)
    is_floor = bodies.bears_weight & bodies.is_terrain & bodies.has_shape
    return _Site(
        bodies=bodies,
        boxes=boxes,
        is_solid=is_solid(bodies, boxes.top - boxes.bottom, rules),
        is_held=held,
        is_floor=is_floor & (boxes.top > rules.support_gap),
        start=jnp.full_like(boxes.top, jnp.inf),
    )


def _settle(
    body: Bodies, site: _Site, shapes: ShapeTable, rules: StrictRules
) -> tuple[Bodies, jax.Array]:
    """Drops an object onto the site's floors. Returns it as it rests, and whether it is free and
    balanced there."""
    is_close = footprints_meet(boxes_of(body), site.boxes, _CLEARANCE)
    floors = is_close & site.is_floor & site.is_held
    z = fall(body, site.bodies, floors, site.start, shapes)
    body = at_height(body, jnp.round(z, 3))
    box = boxes_of(body)

    def touches(slot: jax.Array, found: jax.Array) -> jax.Array:
        return jax.lax.cond(found, lambda: found, lambda: _touch(body, site, slot, shapes))

    is_level = (box.bottom < site.boxes.top - rules.allowance) & (site.boxes.bottom < box.top)
    is_free = ~for_each(is_close & is_level & site.is_solid, touches, jnp.bool_(False))

    def is_balanced() -> jax.Array:
        copies = jax.tree.map(lambda x: jnp.broadcast_to(x, (len(floors), *x.shape)), body)
        sides = contacts(copies, site.bodies, floors, shapes, rules)
        return jnp.bitwise_or.reduce(sides) == solids.BALANCED

    is_raised = (floors.any() & (box.bottom > rules.support_gap)) & is_free
    return body, jax.lax.cond(is_raised, is_balanced, lambda: is_free)


def _touch(body: Bodies, site: _Site, slot: jax.Array, shapes: ShapeTable) -> jax.Array:
    """Whether an object comes too near one whose box meets its own. It is tried a little way up,
    so that resting on the other does not count, and to each side."""
    other = take(site.bodies, slot)
    own, beside = solids.solid_of(body), solids.solid_of(other)
    pair = solids.both_ways(own, beside, solids.trial_shifts(own, beside, _SHAPE_CLEARANCE))
    meets = jax.vmap(lambda way: solids.overlap(pair, way, None, shapes)[0])(_UPWARD)
    return meets.any() | ~(body.has_shape & other.has_shape | other.is_terrain)


@jax.jit(static_argnames="rules")
@jax.named_scope("place")
def nearest_spot(
    world: World,
    held: jax.Array,  # [N] from `held_up`, without the subject
    subject: jax.Array,  # [] the slot of the object to place, which is no obstacle to itself
    anchor: jax.Array,  # [] slot
    way: jax.Array,  # [2] the unit direction from the anchor, or 0 for any
    distance: jax.Array,  # [] between their middles, or NaN for just clear of it
    on_top: jax.Array,  # [] bool
    shapes: ShapeTable,
    rules: StrictRules,
) -> tuple[jax.Array, jax.Array]:
    """Returns the free and supported position [3] that is nearest to the one asked for, and whether
    there is any. Beside its anchor, an object shares the anchor's surface, or takes the ground."""
    others = world.replace(active=world.active.at[subject].set(False))
    site = _site_of(others, held, shapes, rules)
    body, box, beside = (
        take(site.bodies, subject),
        *(take(site.boxes, n) for n in (subject, anchor)),
    )
    is_anchor = jnp.arange(world.capacity) == anchor
    is_beneath = site.bodies.bears_weight & (site.boxes.bottom < beside.bottom - _CLEARANCE)
    is_beneath &= (site.boxes.top > rules.support_gap) & ~site.is_floor
    level = beside.bottom + body.position[2] - box.bottom + rules.support_gap
    site = site.replace(
        is_floor=jnp.where(
            on_top, is_anchor & site.bodies.bears_weight, (site.is_floor | is_beneath) & ~is_anchor
        ),
        start=jnp.where(is_beneath, level, site.start),
    )

    spots, cost = _spots_round(beside, box, way, distance, on_top)
    placed = box.replace(x=spots[:, 0] + box.x - body.position[0], bottom=0.0)
    placed = placed.replace(y=spots[:, 1] + box.y - body.position[1])
    cost = jnp.where(_on_map(placed, world, rules), cost, jnp.inf)
    order = jnp.argsort(cost)

    def try_next(state: Any) -> Any:
        moved = body.replace(position=body.position.at[:2].set(spots[order[state[0]]]))
        rested, fits = _settle(moved, site, shapes, rules)
        bottom = boxes_of(rested).bottom
        fits &= ~on_top | (bottom > jnp.maximum(beside.bottom, 0)) & (held & site.is_floor).any()
        return state[0] + 1, rested.position, fits & (bottom <= world.bounds[1, 2])

    count, first = jnp.isfinite(cost).sum(), (0, body.position, jnp.bool_(False))
    return jax.lax.while_loop(lambda s: (s[0] < count) & ~s[2], try_next, first)[1:]


def _spots_round(
    anchor: Box, box: Box, way: jax.Array, distance: jax.Array, on_top: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Returns spots [K, 2] for a box near its anchor, and the cost [K] of each, which is infinite
    where a spot is not in the asked relation."""
    reaches = jnp.stack(reach(box)) + jnp.stack(reach(anchor)) + 3 * _CLEARANCE
    sideways = (jnp.abs(way) * reaches).sum()
    has_way, has_distance = way.any(), ~jnp.isnan(distance)
    middle = jnp.stack([anchor.x, anchor.y])
    width = 2 * jnp.maximum(jnp.maximum(box.half_x, box.half_y), 0.05)
    # With no way given, the search spreads from the anchor and must get past its edge.
    around = jnp.maximum(jnp.maximum(anchor.half_x, anchor.half_y), jnp.nan_to_num(distance)) / 3
    unit = jnp.where(has_way, width, jnp.maximum(width, around))
    spots = middle + way * jnp.where(has_distance, distance, sideways) + unit * _offsets()
    spots = jnp.round(spots, 2)

    points = box.replace(x=spots[:, 0], y=spots[:, 1], half_x=0.0, half_y=0.0)
    gaps = jnp.hypot(*(spots - middle).T)
    on_its_side = ~has_way | (((spots - middle) * way).sum(-1) > _CONE * gaps)
    suits = jnp.where(on_top, footprints_meet(points, anchor, 0), on_its_side)
    is_ring = has_distance & ~has_way & ~on_top
    cost = jnp.where(is_ring, jnp.abs(gaps - distance), jnp.arange(len(spots)))
    return spots, jnp.where(suits, cost, jnp.inf)


@jax.jit(static_argnames=("most", "rules"))
@jax.named_scope("fit")
def fit_in_order(
    world: World,
    held: jax.Array,
    asset: jax.Array,
    size: jax.Array,
    spots: jax.Array,
    wanted: jax.Array,
    most: int,
    shapes: ShapeTable,
    rules: StrictRules,
) -> jax.Array:
    """Stands an asset of `size` [3] on the ground or terrain at each of `spots` [K, 3] (x, y and
    yaw) that is still free, until `wanted` of them stand. Spots of NaN pad the end.

    Returns:
        The z [K] at each spot that was taken, and NaN at the others.
    """
    tried = jax.vmap(upright_body, (None, 0, None))(shapes.rows(asset), spots, size)
    on_map = _on_map(boxes_of(tried), world, rules)
    site = jax.tree.map(
        lambda x: jnp.pad(x, [(0, most)] + [(0, 0)] * (x.ndim - 1)),
        _site_of(world, held, shapes, rules),
    )

    def try_next(state: Any) -> Any:
        index, count, heights, site = state
        body, fits = _settle(take(tried, index), site, shapes, rules)
        fits &= on_map[index]
        row = take(site, 0).replace(
            bodies=body, boxes=boxes_of(body), is_solid=fits, is_held=fits, is_floor=False
        )
        site = jax.tree.map(lambda every, own: every.at[world.capacity + count].set(own), site, row)
        heights = heights.at[index].set(jnp.where(fits, body.position[2], jnp.nan))
        return index + 1, count + fits, heights, site

    last, start = jnp.isfinite(spots[:, 0]).sum(), (0, 0, jnp.full_like(spots[:, 0], jnp.nan), site)
    return jax.lax.while_loop(lambda s: (s[0] < last) & (s[1] < wanted), try_next, start)[2]


def _on_map(boxes: Box, world: World, rules: StrictRules) -> jax.Array:
    low, high = jnp.nan_to_num(world.bounds, posinf=rules.reach, neginf=-rules.reach)
    middles, reaches = jnp.stack([boxes.x, boxes.y], -1), jnp.stack(reach(boxes), -1)
    inside = (middles - reaches >= low[:2]) & (middles + reaches <= high[:2])
    return inside.all(-1) & (boxes.bottom <= high[2])
