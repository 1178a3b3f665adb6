"""Decides whether a way of a given width leads from one place to another.

A way is open if an upright cylinder of its width and height can slide between its ends, on the
map, and touch no object's shape. The ground is a grid of cells, which are packed 32 to a word while
the free ones are flooded.

Axes: N slots, G cells along a side.
"""

import jax
import jax.numpy as jnp
from flax import struct

from vwjax.sim.control import fori_loop, while_loop
from vwjax.sim.shapes import ShapeTable
from vwjax.sim.world import World, take
from vwjax.verifier.loops import for_each
from vwjax.verifier.rules import StrictRules
from vwjax.verifier.strict import solids
from vwjax.verifier.strict.bodies import bodies_of, is_solid

_CELLS, _WORD = 512, 32
# Cells that are taken off the radius, so that rounding never closes a way that is open.
_LENIENCE = 1.25


class Way(struct.PyTreeNode, kw_only=True):
    """A way that must be open. One of no width asks for nothing."""

    ends: jax.Array  # [2, 2] the x and y of each
    width: jax.Array  # [] metres
    height: jax.Array  # [] metres of headroom


@jax.named_scope("passage")
def is_open(world: World, way: Way, shapes: ShapeTable, rules: StrictRules) -> jax.Array:
    """Returns whether a way is open in one world of upright objects, whose map has a size."""
    sides = world.bounds[1, :2]
    cell = sides.max() / _CELLS
    radius = way.width / 2 / cell - _LENIENCE
    middles = jnp.arange(_CELLS) + 0.5
    x_fits, y_fits = ((middles >= radius) & (middles <= side / cell - radius) for side in sides)
    blocked = _dilated(_obstacles(world, cell, way.height, shapes, rules), radius)
    free = _packed(x_fits[:, None] & y_fits & ~blocked)
    start, end = (
        _packed(jnp.zeros_like(blocked).at[x, y].set(True))
        for x, y in (way.ends / cell).astype(jnp.int32)
    )

    def spread(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        reached = _with_neighbours(state[0]) & free
        return reached, (reached != state[0]).any() & ~(reached & end).any()

    return (while_loop(lambda state: state[1], spread, (start & free, True))[0] & end).any()


def _obstacles(
    world: World, cell: jax.Array, height: jax.Array, shapes: ShapeTable, rules: StrictRules
) -> jax.Array:
    """Returns a mask [G, G] of the cells over which some shape is lower than `height`."""
    bodies = bodies_of(world, shapes)

    def mark(slot: jax.Array, cells: jax.Array) -> jax.Array:
        *place, bottom = solids.from_above(take(bodies, slot), shapes)
        rows, columns = (
            jnp.where(bottom < height, jnp.floor(each / cell), -1).astype(jnp.int32)
            for each in place
        )
        return cells.at[rows, columns].set(True, mode="drop", wrap_negative_indices=False)

    solid = is_solid(bodies, world.size[:, 2], rules)
    return for_each(solid, mark, jnp.zeros((_CELLS, _CELLS), bool))


def _dilated(cells: jax.Array, radius: jax.Array) -> jax.Array:
    """Returns a mask [G, G] of the cells that are less than `radius` cells from a set one."""
    reach = jnp.ceil(radius).clip(0, _CELLS).astype(jnp.int32)

    def least_along(axis: int, squares: jax.Array) -> jax.Array:
        """Adds one axis to the squared distances."""
        margins = [(_CELLS, _CELLS) if each == axis else (0, 0) for each in range(2)]
        padded = jnp.pad(squares, margins, constant_values=jnp.inf)

        def nearer(step: jax.Array, least: jax.Array) -> jax.Array:
            shifted = jax.lax.dynamic_slice_in_dim(padded, _CELLS + step - reach, _CELLS, axis)
            return jnp.minimum(least, shifted + (step - reach) ** 2)

        return fori_loop(2 * reach + 1, nearer, squares)

    return least_along(1, least_along(0, jnp.where(cells, jnp.float32(0), jnp.inf))) < radius**2


def _packed(cells: jax.Array) -> jax.Array:
    bits = cells.reshape(_CELLS, -1, _WORD).astype(jnp.uint32)
    return (bits << jnp.arange(_WORD, dtype=jnp.uint32)).sum(-1, dtype=jnp.uint32)


def _with_neighbours(words: jax.Array) -> jax.Array:
    """Sets the eight neighbours of each set cell."""
    beside = jnp.pad(words, [(0, 0), (1, 1)])
    words |= words << 1 | words >> 1 | beside[:, :-2] >> _WORD - 1 | beside[:, 2:] << _WORD - 1
    beside = jnp.pad(words, [(1, 1), (0, 0)])
    return words | beside[:-2] | beside[2:]
