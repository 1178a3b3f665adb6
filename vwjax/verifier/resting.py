"""Finds the height at which a falling object comes to rest. It keeps its angles as it falls.

Axes: N slots.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from vwjax.sim.control import fori_loop
from vwjax.sim.edits import Vector
from vwjax.sim.shapes import ShapeTable
from vwjax.sim.world import World, check_world, take
from vwjax.verifier.loops import for_each
from vwjax.verifier.shape_tables import shapes_for, without_shapes
from vwjax.verifier.strict import solids
from vwjax.verifier.strict.bodies import Bodies, bodies_of
from vwjax.verifier.strict.boxes import boxes_of, footprints_meet

_HALVINGS = 14  # which find a fall of 16 m to a millimetre
_HEADROOM = 0.01  # metres above another's box, from which a higher fall need not be followed


def rest_height(
    world: World,
    asset: ArrayLike,
    place: Vector,
    size: Vector,
    yaw: ArrayLike = 0.0,
    start: ArrayLike = math.inf,
    shapes: ShapeTable | None = None,
) -> jax.Array:
    """Returns the z at which an upright asset would come to rest, if it were dropped at a place.

    It falls until its shape first touches another object's, or the ground. It neither slides nor
    topples, so `verify` may still find it unsupported there. The kernel is jitted, and works under
    `jit` and `vmap`.

    Args:
        world: A single world.
        asset: The asset's index in the world's library. One with no mesh falls as a box.
        place: [2] Its x and y, in metres.
        size: [3] Its full size along x, y and z, in metres.
        yaw: Its angle in degrees, clockwise from above.
        start: The height of its base when it is let go. By default it falls from above everything,
            and so lands on a tree. Start it lower to put it under the tree.
        shapes: A table from `shapes_for`, as `verify` takes.
    """
    check_world(world, batch_axes=0)
    shapes = shapes or shapes_for(world, assets=asset)
    numbers = (jnp.asarray(each, float) for each in (place, size, yaw, start))
    return _rest_height(*without_shapes(world), jnp.asarray(asset), *numbers, shapes)


@jax.jit
@jax.named_scope("rest")
def _rest_height(
    world: World, asset: Any, place: Any, size: Any, yaw: Any, start: Any, shapes: ShapeTable
) -> jax.Array:
    others = bodies_of(world, shapes)
    body = upright_body(shapes.rows(asset), jnp.append(place, yaw), size)
    in_the_way = others.bears_weight & footprints_meet(boxes_of(body), boxes_of(others), 0)
    return fall(body, others, in_the_way, jnp.broadcast_to(start, in_the_way.shape), shapes)


def upright_body(shape: jax.Array, spot: jax.Array, size: jax.Array) -> Bodies:
    """Returns an object on the ground at a `spot` [3], which is an x, a y and a yaw."""
    none = jnp.int32(0)
    return Bodies(
        active=jnp.bool_(True),
        position=spot.at[2].set(0),
        rotation=spot.at[:2].set(0),
        size=size,
        scatter=none,
        exempt=none,
        shape=shape,
    )


def at_height(body: Bodies, z: ArrayLike) -> Bodies:
    return body.replace(position=body.position.at[2].set(z))


def ground_height(body: Bodies, shapes: ShapeTable) -> jax.Array:
    """Returns the z at which an object just touches the ground."""
    solid = solids.solid_of(at_height(body, 0))
    return jnp.where(solid.is_tilted, -solids.lowest_point(solid, shapes), 0)


def fall(
    body: Bodies, others: Bodies, in_the_way: jax.Array, starts: jax.Array, shapes: ShapeTable
) -> jax.Array:
    """Returns the highest z at which an object lands on the ground or on one of a mask [N] of the
    others. It is let go over each from that one's height in `starts` [N]."""

    def land(slot: jax.Array, z: jax.Array) -> jax.Array:
        return jnp.maximum(z, landing_height(body, take(others, slot), starts[slot], shapes))

    return for_each(in_the_way, land, ground_height(body, shapes))


def landing_height(body: Bodies, lower: Bodies, start: jax.Array, shapes: ShapeTable) -> jax.Array:
    """Returns the z at which an object that is let go at `start` lands on one other, or minus
    infinity if it falls past it. One that already stands in the other stays at `start`."""
    body = at_height(body, 0)
    own, below = boxes_of(body), boxes_of(lower)
    upper, other = solids.solid_of(body), solids.solid_of(lower)
    start = jnp.minimum(start, below.top - own.bottom + _HEADROOM)
    end = jnp.minimum(jnp.maximum(below.bottom, 0) - own.top, start)

    # The first pass tries the whole fall, and each later one the upper half of what is left.
    def halve(step: jax.Array, bounds: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        free, touching = bounds
        tried = jnp.where(step == 0, touching, (free + touching) / 2)
        touches = solids.contact_sides(upper.raised(free), other, free - tried, shapes) != 0
        return jnp.where(touches, free, tried), jnp.where(touches, tried, touching)

    free, _ = fori_loop(1 + _HALVINGS, halve, (start, end))
    return jnp.where(free > end, free, -jnp.inf)
