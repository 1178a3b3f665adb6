"""Checks what a place is made of, and in what amounts.

Axes: N slots, E entities, of which the last stands for any unknown one, P parts, T themes.
"""

from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from vwjax.verifier.footprints import grown
from vwjax.verifier.places.grids import spread, union
from vwjax.verifier.places.marks import Mark, falling
from vwjax.verifier.places.survey import USUAL_SIDE, Survey
from vwjax.verifier.traits import Role

Array = TypeVar("Array", jax.Array, np.ndarray)

MAX_PARTS = 8
KINDS = 6  # of object, which the usual plot asks for

_WITHOUT_A_PART = 0.04
_GROUND_BULK = 0.12  # for each square metre that shows
_THEMES_AT_ONCE = 1.75  # the most that one world's rewards under all the themes add up to
_MOST_LANDMARKS, _MOST_OF_A_KIND = 3, 12  # on the usual plot
_REACH, _MOST_REACH = 1.3, 3.0  # times the root of its footprint, and metres
_LEAST_LAND = 0.4  # of the plot
_IN_SIGHT, _NOTICED_BULK = 3.0, 0.7  # metres past its reach; the least bulk that breaks a void


class Recipe(struct.PyTreeNode, kw_only=True):
    """What one kind of place is made of."""

    parts: jax.Array  # [P, E] bool: the entities that count toward each defining part
    counts: jax.Array  # [P] the objects that a part needs on the usual plot, or 0
    covers: jax.Array  # [P] the share of the plot that a part must cover, or 0
    strangeness: jax.Array  # [E] from 0 for what belongs to 1 for what is plainly foreign


def count_asked(count: Array, side: float | jax.Array) -> Array:
    """Returns what a part's count comes to on a plot of that side. A count of 1 never grows."""
    return ((count * side / USUAL_SIDE + 0.26) // 1 * (count > 1)).clip(1)


def recipe_marks(
    seen: Survey, entity: jax.Array, worth: jax.Array, recipe: Recipe, rivals: Recipe
) -> dict[str, Mark]:
    """Checks `parts`, `native` and `distinct`. `worth` [N] is how far each object counts, given its
    faults, and `rivals` [T] are all the kinds of place that could have been asked for."""

    def total(values: jax.Array) -> jax.Array:
        return jnp.zeros(recipe.strangeness.shape, values.dtype).at[entity].add(values)

    counts, areas = total(worth * (seen.things | seen.ground)), total(worth * seen.area)
    bulks, ground_bulks = total(seen.bulk), total(_GROUND_BULK * seen.area * seen.ground)

    def fit(recipe: Recipe) -> tuple[jax.Array, jax.Array]:
        has = jnp.where(
            recipe.covers > 0,
            recipe.parts @ areas / (recipe.covers * seen.plot_area).clip(1e-6),
            recipe.parts @ counts / count_asked(recipe.counts, seen.side),
        )
        kept = 1 - (1 - _WITHOUT_A_PART) * (1 - has.clip(0, 1) ** 1.5)
        strange_ground = recipe.strangeness @ ground_bulks
        strange = recipe.strangeness @ bulks + strange_ground
        return (
            jnp.where(recipe.counts + recipe.covers > 0, kept, 1).prod(),
            falling(strange / (bulks.sum() + strange_ground).clip(1e-6), half=0.16),
        )

    (parts, native), nobody = fit(recipe), jnp.zeros_like(worth)
    # The themes share out the reward by the squares of their fits, so the best fit loses least.
    squares = (jnp.prod(jnp.stack(jax.vmap(fit)(rivals)), 0) ** 2).sum()
    distinct = (_THEMES_AT_ONCE * parts * native / squares.clip(1e-12)).clip(0, 1)
    is_part = recipe.parts.any(0)[entity] & (seen.things | seen.ground)
    return {
        "parts": Mark(parts, (1 - worth) * is_part * (parts < 1)),
        "native": Mark(native, recipe.strangeness[entity] * (seen.things | seen.ground)),
        "distinct": Mark(distinct, nobody),
    }


def varied(seen: Survey, entity: jax.Array, is_asked: jax.Array, most_kinds: jax.Array) -> Mark:
    """Scores whether there are enough kinds of object, and none in absurd numbers. The request
    itself asks for the entities in `is_asked` [E]."""
    own = seen.own
    counts = jnp.zeros(is_asked.shape, seen.bulk.dtype).at[entity].add(seen.things)
    most = jnp.where(own.are(Role.LANDMARK), _MOST_LANDMARKS, _MOST_OF_A_KIND)
    most = jnp.ceil(most * seen.scale * seen.scale.clip(1))
    surplus = (1 - most / counts[entity].clip(1)).clip(0) * ~(own.are(Role.MANY) | is_asked[entity])
    blame = surplus * seen.things
    kinds, asked = (counts > 0).sum(), jnp.floor(KINDS * seen.scale).clip(3).clip(1, most_kinds)
    # Litter is noticed by its number, however small each piece is.
    weight = seen.bulk.clip(1) * seen.things
    score = falling((weight * blame).sum() / weight.sum().clip(1), half=0.2)
    return Mark(score * (kinds / asked).clip(0, 1), blame)


def used(seen: Survey, worth: jax.Array) -> Mark:
    """Scores whether the land is filled, with no large void, and leaves room to walk. An object
    fills land in proportion to its size, and a hill or an object at fault fills none."""
    grid = seen.grid
    fills = seen.things & (worth > 0.5) & ~(seen.own.are(Role.DECK) & seen.own.are(Role.NATURAL))
    reach = (_REACH * jnp.sqrt(seen.bulk)).clip(0, _MOST_REACH)
    near = union(grid.footprints(grown(seen.boxes, reach)), fills)
    in_sight = union(
        grid.footprints(grown(seen.boxes, reach + _IN_SIGHT)), fills & (seen.bulk > _NOTICED_BULK)
    )
    # Flooding or paving most of the plot does not count as using it.
    land = grid.area(~seen.water).clip(seen.plot_area * _LEAST_LAND)
    filled, seen_from = (
        grid.area(each & ~seen.water) / land + (grid.area(seen.paving & ~each) / land).clip(0, 0.2)
        for each in (near, near | in_sight)
    )
    open_ground = grid.area(spread(seen.walkable)) / grid.area(~seen.water).clip(1)
    score = falling(1 - filled, half=0.68, free=0.5) * falling(1 - seen_from, half=0.3, free=0.12)
    score *= falling(1 - open_ground, half=0.6, free=0.45)
    return Mark(score, jnp.zeros_like(worth))
