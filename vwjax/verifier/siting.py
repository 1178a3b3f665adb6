"""Finds the objects of one world that stand where nobody would put them. Axes: N slots."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from vwjax.sim.world import Exempt, World, take
from vwjax.verifier.footprints import (
    as_column,
    gap,
    in_frame,
    lengthwise,
    outside,
    point_of,
    ramp,
    reach_along,
)
from vwjax.verifier.loops import for_each
from vwjax.verifier.strict.boxes import Box, boxes_of
from vwjax.verifier.traits import Role, Traits, traits_in

# Lengths are in metres.
_FEET = np.array([(0, 0), (-0.5, 0), (0.5, 0), (0, -0.5), (0, 0.5)]).T  # in half-lengths
_KERB = (0.3, 0.55)  # of the way from its edge to its middle, for no blame and for all of it
PAVEMENT_WIDTH = 2.5
_YARD_BLAME = 0.2  # for standing on pieces of way that lie side by side
_OFF_THE_GROUND, _PORTABLE, _TABLE_HEIGHT, _STOREYS = 0.5, 1.0, 1.5, 2.2
_TILTS = np.cos(np.radians([15, 35]))  # for no blame, and for all of it
_RESIZED = (1.5, 2.5)  # times larger or smaller than its asset, likewise
_DEEP = (0.15, 0.6)  # of an object's width, as the overlap that begins and ends its burial


class Siting(NamedTuple):
    """How much each object is to blame, from 0 to 1. Each field has shape [N]."""

    in_the_way: jax.Array  # on a way or in water
    aground: jax.Array
    unsteady: jax.Array  # tipped over, perched on something, or far from its true size


def siting_of(world: World, own: Traits) -> Siting:
    boxes = boxes_of(world)
    feet = point_of(boxes, _FEET[0, :, None] * boxes.half_x, _FEET[1, :, None] * boxes.half_y)
    long, ways = lengthwise(boxes), world.active & own.are(Role.WAY)

    def survey(slot: jax.Array, found: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        piece, kind = take((long, own), slot)
        covers = (outside(piece, feet) <= 0) & (jnp.arange(world.capacity) != slot)  # [5, N]
        water_top, land_top, blocks, on_square, on_deck = found
        # Paving and decks are dry wherever they lie, and a floor only where it is the higher.
        top = jnp.where(kind.are(Role.PAVING | Role.DECK), jnp.inf, piece.top)
        is_yard = (ways & (own.entity == kind.entity) & _lies_beside(piece, long)).any()
        blame = _blocks(piece, boxes, own) * jnp.where(is_yard, _YARD_BLAME, 1)
        return (
            jnp.where(covers & kind.are(Role.WATER), water_top.clip(top), water_top),
            jnp.where(covers & ~kind.are(Role.WATER), land_top.clip(top), land_top),
            jnp.maximum(blocks, blame * kind.are(Role.WAY)),
            on_square | covers[0] & kind.are(Role.SQUARE),
            on_deck | covers[0] & kind.are(Role.DECK) & (boxes.bottom <= piece.top + 0.1),
        )

    nowhere, no = jnp.full_like(feet[0], -jnp.inf), jnp.zeros_like(world.active)
    first: tuple[jax.Array, ...] = (nowhere, nowhere, jnp.zeros_like(boxes.x), no, no)
    water_top, land_top, blocks, on_square, on_deck = for_each(
        world.active & own.are(Role.GROUND | Role.DECK) & (boxes.top > 0), survey, first
    )
    wet = ((water_top > -jnp.inf) & (water_top >= land_top)).mean(0)
    over_water = (water_top > -jnp.inf).mean(0)
    in_water = ramp(wet, 0.4, 0.8) * ~own.are(Role.AFLOAT | Role.WADING)
    on_way = blocks * ~(on_square | own.are(Role.TRAFFIC))

    height = boxes.top - boxes.bottom
    may_stack = own.are(Role.STACKING) | (world.size.max(-1) <= _PORTABLE)
    highest = jnp.where(may_stack, jnp.maximum(_STOREYS * height, _TABLE_HEIGHT), _OFF_THE_GROUND)
    uprightness = jnp.cos(jnp.radians(world.rotation[:, :2])).prod(-1)
    is_perched = (boxes.bottom > highest) & ~on_deck
    unsteady = jnp.stack([is_perched, ramp(uprightness, *_TILTS), resized(world, own)]).max(0)
    judged = world.active & ~own.are(Role.GROUND) & (world.scatter == 0)
    judged &= (world.exempt & Exempt.SUPPORT) == 0
    return Siting(
        in_the_way=jnp.maximum(on_way, in_water) * judged,
        aground=(over_water == 0) * own.are(Role.AFLOAT) * judged * jnp.ones_like(wet),
        unsteady=unsteady * judged,
    )


def resized(world: World, own: Traits) -> jax.Array:
    """Returns how far each object is from its asset's size, from 0 to 1, [N]. A barrier may be cut
    or stretched to any length."""
    ratios = jnp.abs(jnp.log(world.size.clip(0.05) / own.size.clip(0.05)))
    worst = jnp.where(own.are(Role.BARRIER), ratios[:, 2], ratios.max(-1))
    return ramp(jnp.exp(worst), *_RESIZED) * (own.entity >= 0)


def _lies_beside(piece: Box, others: Box) -> jax.Array:
    along, across = map(jnp.abs, in_frame(piece, (others.x, others.y)))
    is_parallel = jnp.abs(piece.cos * others.cos + piece.sin * others.sin) > 0.98
    is_next = (across > piece.half_y) & (across < 1.1 * (piece.half_y + others.half_y))
    return is_parallel & is_next & (along < piece.half_x) & (piece.half_x > 1.2 * piece.half_y)


def _blocks(way: Box, boxes: Box, own: Traits) -> jax.Array:
    """Returns how far each object blocks a road or path, from 0 to 1. It blocks if it stands well
    within the road, or if its side reaches the middle, unless it is past the road's end."""
    along, across = map(jnp.abs, in_frame(way, (boxes.x, boxes.y)))
    reach = reach_along(way, boxes)[1] * ~own.are(Role.NATURAL | Role.OPEN)
    half = way.half_y.clip(0.01)
    blame = jnp.maximum(ramp(1 - across / half, *_KERB), ramp((across - reach) / half, 0.3, 0))
    is_pavement = own.are(Role.KERBSIDE) & (2 * way.half_y < PAVEMENT_WIDTH)
    return blame * (along <= way.half_x) * ~is_pavement


def clashes(world: World, own: Traits, colliding: jax.Array) -> jax.Array:
    """Returns how much each object is to blame for the verifier's collisions, from 0 to 1, [N].

    The blame grows with the overlap, up to 1 for an object that is lost inside another. Foliage
    that mingles and barriers that join have none, unless they stand on one spot.
    """
    boxes = boxes_of(world)
    column, width = as_column(boxes), 2 * jnp.minimum(boxes.half_x, boxes.half_y)
    depth = jnp.minimum(
        -gap(column, boxes), jnp.minimum(column.top - boxes.bottom, boxes.top - column.bottom)
    )
    meets = (depth > 0) & colliding & colliding[:, None] & ~jnp.eye(world.capacity, dtype=bool)

    def both(first: Role, second: Role) -> jax.Array:
        either = own.are(first)[:, None] & own.are(second)
        return either | either.T

    may_meet = both(Role.FOLIAGE, Role.FOLIAGE) | both(Role.BARRIER, Role.BARRIER | Role.POST)
    length = jnp.maximum(boxes.half_x, boxes.half_y)
    apart = jnp.hypot(column.x - boxes.x, column.y - boxes.y)
    may_meet &= apart > 0.5 * jnp.minimum(length[:, None], length)
    # The smaller of two objects is the one that is lost from sight.
    lost = ramp(depth / width[:, None].clip(0.1), *_DEEP) * ramp(
        boxes.volume / boxes.volume[:, None].clip(1e-6), 0.2, 1
    )
    return jnp.where(meets & ~may_meet, 0.15 + 0.85 * lost, 0).max(-1)


@jax.jit
def real_clashes(worlds: World, traits: Traits, colliding: jax.Array) -> jax.Array:
    """Returns a mask [B, N] of the colliding objects that `clashes` blames at all."""

    def of_one(own: tuple[World, jax.Array]) -> jax.Array:
        return clashes(own[0], traits_in(own[0], traits), own[1]) > 0

    return jax.lax.map(of_one, (worlds, colliding))
