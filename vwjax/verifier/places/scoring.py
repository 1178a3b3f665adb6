"""Runs all the checks of a place. Axes: B worlds, N slots, E entities, T themes."""

from functools import partial

import jax
import jax.numpy as jnp
from flax import struct

from vwjax.sim.world import World
from vwjax.verifier.places import contents, layout
from vwjax.verifier.places.contents import Recipe
from vwjax.verifier.places.marks import Mark, by_bulk
from vwjax.verifier.places.survey import survey_of
from vwjax.verifier.siting import clashes, siting_of
from vwjax.verifier.traits import Traits, traits_in

CHECKS = (
    *("parts", "native", "distinct", "varied", "used"),
    *("sound", "afloat", "clear", "facing", "paths", "orderly", "mixed"),
)


class Place(struct.PyTreeNode, kw_only=True):
    """One kind of place, as the kernels check it. The last entity stands for any unknown asset."""

    recipe: Recipe
    roles: jax.Array  # [E] int32 of `Role`
    is_asked: jax.Array  # [E] bool: the request names it
    kinds: jax.Array  # [] the most kinds of object that are asked for
    checked: jax.Array  # [len(CHECKS)] bool


@partial(jax.jit, static_argnames="cells")
@jax.named_scope("place")
def score_places(
    worlds: World,
    plots: jax.Array,  # [B, 2, 2] corners
    colliding: jax.Array,  # [B, N] bool, from the verifier
    unsupported: jax.Array,  # [B, N] bool, likewise
    places: Place,
    rivals: Recipe,  # [T]
    traits: Traits,
    cells: int,
) -> Mark:
    """Returns each of `CHECKS` from 0 to 1 as [B, checks], and the blame for it as [B, checks, N].
    The product of the checks is the score."""
    score = partial(_marks, rivals=rivals, traits=traits, cells=cells)
    return jax.lax.map(lambda own: score(*own), (worlds, plots, colliding, unsupported, places))


def _marks(
    world: World,
    plot: jax.Array,
    colliding: jax.Array,
    unsupported: jax.Array,
    place: Place,
    rivals: Recipe,
    traits: Traits,
    cells: int,
) -> Mark:
    own = traits_in(world, traits)
    entity = jnp.where(own.entity < 0, len(place.roles) - 1, own.entity)
    own = own.replace(roles=place.roles[entity])
    seen, siting = survey_of(world, own, plot, cells), siting_of(world, own)

    faults = [clashes(world, own, colliding), unsupported, siting.unsteady]
    marks = {
        "sound": by_bulk(seen, jnp.stack(faults).max(0), half=0.25),
        "afloat": by_bulk(seen, siting.aground, half=0.15),
        "clear": by_bulk(seen, siting.in_the_way, half=0.2),
        "facing": layout.facing(seen),
    }
    # An object counts toward the place only as far as it can be seen and used.
    worth = 1 - jnp.stack([mark.blame for mark in marks.values()]).max(0)
    marks |= contents.recipe_marks(seen, entity, worth, place.recipe, rivals)
    marks |= {
        "varied": contents.varied(seen, entity, place.is_asked, place.kinds),
        "used": contents.used(seen, worth),
        "paths": layout.paths(seen),
        "orderly": layout.orderly(seen),
        "mixed": layout.mixed(seen),
    }
    scores, blames = (jnp.stack(each) for each in zip(*map(marks.get, CHECKS), strict=True))
    return Mark(
        jnp.where(place.checked, scores, 1) * seen.things.any(), blames * place.checked[:, None]
    )
