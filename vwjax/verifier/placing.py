"""Finds spots where a box touches nothing, stands on something and is on the map.

Axes: N slots, K candidate spots. It is stricter than either rule set, which allow some overlap.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from vwjax.sim.world import Exempt, World, take
from vwjax.verifier.rules import StrictRules
from vwjax.verifier.strict.boxes import Box, boxes_of, footprints_meet, reach
from vwjax.verifier.strict.physics import is_solid, support

_CLEARANCE = 0.02  # more than rounding a place to the centimetre takes away
_RINGS = 20
_CONE = 0.7  # the cosine of the angle within which a spot is still that way from its anchor


def _offsets() -> np.ndarray:
    """Returns offsets [K, 2] in units of the box's own width, nearest first. They are finer near
    the middle."""
    grid = np.indices((2 * _RINGS + 1,) * 2).reshape(2, -1).T - _RINGS
    offsets = grid * (0.06 + 0.01 * np.hypot(*grid.T))[:, None]
    return offsets[np.argsort(np.hypot(*offsets.T), kind="stable")]


@jax.jit(static_argnames="rules")
@jax.named_scope("place")
def nearest_spot(
    world: World,
    subject: jax.Array,  # [] the slot of the object to place, which is no obstacle to itself
    anchor: jax.Array,  # [] slot
    way: jax.Array,  # [2] the unit direction from the anchor, or 0 for any
    distance: jax.Array,  # [] between their middles, or NaN for just clear of it
    on_top: jax.Array,  # [] bool
    rules: StrictRules,
) -> tuple[jax.Array, jax.Array]:
    """The free and supported position [3] that is nearest to the one asked for, and whether there
    is any. Beside its anchor, an object shares the anchor's surface, or else takes the ground."""
    boxes = boxes_of(world)
    box, beside, origin = take(boxes, subject), take(boxes, anchor), world.position[subject]
    others = world.replace(active=world.active.at[subject].set(False))

    reaches = jnp.stack(reach(box)) + jnp.stack(reach(beside)) + 3 * _CLEARANCE
    sideways = (jnp.abs(way) * reaches).sum()
    has_way, has_distance = way.any(), ~jnp.isnan(distance)
    middle = jnp.stack([beside.x, beside.y])
    width = 2 * jnp.maximum(jnp.maximum(box.half_x, box.half_y), 0.05)
    # With no way given, the search spreads from the anchor and must get past its edge.
    around = jnp.maximum(jnp.maximum(beside.half_x, beside.half_y), jnp.nan_to_num(distance)) / 3
    unit = jnp.where(has_way, width, jnp.maximum(width, around))
    spots = middle + way * jnp.where(has_distance, distance, sideways) + unit * _offsets()
    spots = jnp.round(spots, 2)  # [K, 2]

    points = box.replace(x=spots[:, :1], y=spots[:, 1:], half_x=0.0, half_y=0.0)
    over = footprints_meet(points, boxes, 0)  # [K, N]
    level = jnp.where(on_top, beside.top, beside.bottom)
    bears = support(others, rules)[1] & (world.scatter == 0) & (world.exempt & Exempt.SUPPORT == 0)
    bears &= (boxes.bottom < level - _CLEARANCE) & (level <= boxes.top + rules.support_gap)
    raised = (over & bears).any(-1)
    bottoms = jnp.where(raised, level, 0)
    placed = box.replace(
        x=spots[:, 0] + box.x - origin[0],
        y=spots[:, 1] + box.y - origin[1],
        bottom=bottoms,
        top=bottoms + box.top - box.bottom,
    )
    touches = jax.vmap(lambda spot: _touches(spot, boxes, rules), (_SPOT_AXES,))(placed) & is_solid(
        others
    )
    gaps = jnp.hypot(*(spots - middle).T)
    on_its_side = ~has_way | (((spots - middle) * way).sum(-1) > _CONE * gaps)
    suits = jnp.where(on_top, over[:, anchor] & bears[anchor], on_its_side)
    usable = suits & ~touches.any(-1) & _on_map(placed, world, rules)

    off_ring = jnp.abs(gaps - distance)
    cost = jnp.where(has_distance & ~has_way & ~on_top, off_ring, jnp.arange(len(spots)))
    best = jnp.where(usable, cost, jnp.inf).argmin()
    return jnp.append(spots[best], bottoms[best] + origin[2] - box.bottom), usable[best]


_SPOT_AXES = Box(x=0, y=0, half_x=None, half_y=None, cos=None, sin=None, bottom=0, top=0)  # type: ignore[arg-type]


@jax.jit(static_argnames=("most", "rules"))
@jax.named_scope("fit")
def fit_in_order(
    world: World,
    size: jax.Array,
    spots: jax.Array,
    wanted: jax.Array,
    most: int,
    rules: StrictRules,
) -> jax.Array:
    """Stands a box of `size` [3] on the ground at each of `spots` [K, 3] (x, y and yaw) that is
    still free, until `wanted` of them stand. Returns which were taken, [K]. NaN is never taken."""
    x, y, yaw = spots.T
    same = jnp.ones_like(x)
    tried = Box(
        x=x,
        y=y,
        half_x=same * size[0] / 2,
        half_y=same * size[1] / 2,
        cos=jnp.cos(jnp.radians(yaw)),
        sin=jnp.sin(jnp.radians(yaw)),
        bottom=same * 0,
        top=same * size[2],
    )
    boxes, solid, on_map = boxes_of(world), is_solid(world), _on_map(tried, world, rules)

    def try_next(state: Any) -> Any:
        index, count, taken, stood = state
        box = take(tried, index)
        free = on_map[index] & ~(_touches(box, boxes, rules) & solid).any()
        free &= ~(_touches(box, stood, rules) & (jnp.arange(most) < count)).any()
        stood = jax.tree.map(lambda every, own: every.at[count].set(own), stood, box)
        return index + 1, count + free, taken.at[index].set(free), stood

    start = (0, 0, jnp.zeros(len(x), bool), jax.tree.map(lambda _: jnp.zeros(most, x.dtype), tried))
    return jax.lax.while_loop(lambda s: (s[0] < len(x)) & (s[1] < wanted), try_next, start)[2]


def _touches(box: Box, others: Box, rules: StrictRules) -> jax.Array:
    """Returns a mask [N] of the boxes that this one touches. Resting on one another does not
    count."""
    level = (box.bottom < others.top - rules.allowance) & (others.bottom < box.top)
    return level & footprints_meet(box, others, _CLEARANCE)


def _on_map(boxes: Box, world: World, rules: StrictRules) -> jax.Array:
    low, high = jnp.nan_to_num(world.bounds, posinf=rules.reach, neginf=-rules.reach)
    middles, reaches = jnp.stack([boxes.x, boxes.y], -1), jnp.stack(reach(boxes), -1)
    inside = (middles - reaches >= low[:2]) & (middles + reaches <= high[:2])
    return inside.all(-1) & (boxes.bottom <= high[2])
