"""Writes the `place` constraint of a theme, and scores the oracle's plan under it."""

import math
from collections import Counter
from collections.abc import Sequence

import jax
import numpy as np

from vwjax.data import maps
from vwjax.data.building.site import Thing, map_of
from vwjax.data.building.themes import SQUARE, Theme
from vwjax.data.catalog import Catalog
from vwjax.data.constraints import traits_of
from vwjax.data.everyday import variants_of
from vwjax.data.library import Library
from vwjax.data.places import read_place
from vwjax.sim.world import stack_worlds
from vwjax.utils.files import JsonObject
from vwjax.verifier.places import CHECKS, score_places
from vwjax.verifier.rules import StrictRules

_CAPACITY = 128  # one shape, and so one compilation, for every plan that a request is written for
_COMMONEST, _MOST_KINDS = 3, 8


def place_of(theme: Theme, library: Library) -> JsonObject:
    zoned = (name for zone in theme.zones.values() for name in zone.names)
    anywhere = {
        *theme.centre,
        *theme.verge,
        *(theme.wild or theme.entities),
        *theme.faceless,
        *zoned,
    }
    fronts = theme.frontage if theme.path else ()
    roles = {
        "floors": [theme.floor, theme.water, *theme.floors],
        "ways": [theme.path, theme.junction, *theme.ways],
        "squares": [SQUARE] * (SQUARE in variants_of(library)),
        "waters": [theme.water, *theme.waters],
        "afloat": [*theme.afloat, *(theme.centre if theme.plan == "shore" else ())],
        "crossing": [theme.pier, *theme.traffic, *theme.crossing],
        "fronts": [name for name in fronts if name not in anywhere],
        "may_front": [name for name in fronts if name in anywhere],
        "foreign": [*theme.foreign, *theme.misfits],
    }
    return {
        "type": "place",
        "kinds": min(math.ceil(len(theme.entities) / 3), _MOST_KINDS),
        "parts": [_entities(part) for part in theme.defining_parts],
        "roles": {role: found for role, names in roles.items() if (found := _entities(names))},
    }


def place_like(things: Sequence[Thing], side: float, library: Library) -> JsonObject:
    """Describes a world that has no theme by its commonest things, with the checks that it
    passes."""
    counts = Counter(library.card_of(each.asset).entity for each in things if each.asset)
    place: JsonObject = {"type": "place", "parts": [[n] for n, _ in counts.most_common(_COMMONEST)]}
    scores = place_scores(place, things, side, library)
    return place | {"checks": [name for name, score in scores.items() if score == 1]}


def place_scores(
    place: JsonObject, things: Sequence[Thing], side: float, library: Library
) -> dict[str, float]:
    source = map_of(side, "grass", [("", thing) for thing in things])
    world = maps.read_world(source, Catalog(library, {}, open_library=True), 1.0)
    worlds = stack_worlds([world], room=max(_CAPACITY - world.capacity, 0))
    rules = read_place({"constraints": [place]}, library)
    batch = jax.tree.map(lambda array: array[None], rules)
    (scores,) = np.asarray(score_places(worlds, batch, traits_of(library), StrictRules()))
    return dict(zip(CHECKS, scores.tolist(), strict=True))


def _entities(stacks: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(stack.split(" + ")[0] for stack in stacks if stack))
