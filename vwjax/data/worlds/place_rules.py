"""Scores objects on a plot as a place, while a dataset is being built."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from vwjax.data import maps
from vwjax.data.catalog import Catalog
from vwjax.data.library import Library
from vwjax.data.places import read_place, rivals_among
from vwjax.data.traits import traits_of
from vwjax.data.worlds.site import Thing
from vwjax.sim.world import stack_worlds, take
from vwjax.utils.files import JsonObject
from vwjax.verifier.places.batches import score_batch
from vwjax.verifier.places.contents import Recipe
from vwjax.verifier.places.scoring import CHECKS, Place

_COMMONEST = 3


def place_like(things: Sequence[Thing], side: float, library: Library) -> JsonObject:
    """Describes a world that has no theme by its commonest objects, with the checks that it
    passes."""
    counts = Counter(library.card_of(each.asset).entity for each in things if each.asset)
    written: JsonObject = {
        "type": "place",
        "parts": [[n] for n, _ in counts.most_common(_COMMONEST)],
    }
    place = read_place({"constraints": [written]}, library)
    assert place is not None
    scores, _ = place_marks(things, side, place, rivals_among((), library), library)
    return written | {"checks": [name for name, score in scores.items() if score == 1]}


def place_marks(
    things: Sequence[Thing], side: float, place: Place, rivals: Recipe, library: Library
) -> tuple[dict[str, float], dict[str, np.ndarray]]:
    """Returns each check's score, and its blame for each thing. None of them may collide."""
    listed = {"scene": {"objects": [thing.element() for thing in things]}}
    source = maps.with_size(listed, side, side)
    worlds = stack_worlds([maps.read_world(source, Catalog(library, {}, open_library=True), 1.0)])
    sound = np.zeros_like(worlds.active)
    (scores,), (blames,) = score_batch(
        worlds, sound, sound, take(place, None), rivals, traits_of(library)
    )
    return (
        dict(zip(CHECKS, scores.tolist(), strict=True)),
        dict(zip(CHECKS, blames[:, : len(things)], strict=True)),
    )
