"""Requests to rebuild a hidden world from pictures of it."""

import random
from collections.abc import Sequence
from dataclasses import replace

from vwjax.data import maps
from vwjax.data.writing.draft import Draft, Seed
from vwjax.data.worlds.plans import GROUND, is_ground
from vwjax.data.worlds.site import Thing
from vwjax.data.worlds.visibility import pixels_of, symmetry_of
from vwjax.data.writing.wishes import UnmetError
from vwjax.data.writing.wording import Wording
from vwjax.data.writing.words import listed
from vwjax.data.case import Case
from vwjax.data.case_files import build_case
from vwjax.data.library import Library
from vwjax.data.queries import RECONSTRUCTION_SIZE
from vwjax.utils.files import JsonObject

_LEAST_PIXELS, _LEAST_PIXELS_FOR_A_YAW = 12, 48
_PLACES_A_SIDE = 20  # a place is right within this part of the plot's side, or else a metre
_LEFT_OUT = 0.2  # at most this share of a seed world's things, so that it gives many requests
_VIEWS = (("top",), ("top", "front"), ("front",), ("top", "front", "back", "left", "right"))
_SIDES = {"top": "above", **{view: f"the {view}" for view in ("front", "back", "left", "right")}}


def reconstruction(seed: Seed, draw: random.Random) -> Draft:
    """The ground is given, since a picture does not show how it is cut into pieces."""
    if not (plan := seed.plan):
        raise UnmetError
    ground = [each for each in seed.on_plot if is_ground(each, seed.theme)]
    standing = [thing for step, thing in plan if step.stage != GROUND and not thing.z]
    standing += [
        thing
        for step, thing in plan
        if thing.z and step.stage != GROUND and seed.entity(thing) in seed.theme.traffic
    ]
    kept = draw.sample(standing, round(len(standing) * draw.uniform(1 - _LEFT_OUT, 1)))
    views = draw.choice(_VIEWS)
    draft = hidden_world(kept, ground, seed.side, views, seed.library)
    draft.text = request_for(views, Wording(seed.record.split, draw), seed.side)
    return draft


def request_for(views: Sequence[str], say: Wording, side: float) -> str:
    sides, pictures = listed([_SIDES[view] for view in views]), "picture" + "s" * (len(views) > 1)
    return f"{say('rebuild', pictures=pictures, sides=sides)} {plot_sentence(side)}"


def plot_sentence(side: float) -> str:
    return f"The plot runs from 0 to {side:g} m in x and y."


def hidden_world(
    things: Sequence[Thing],
    ground: list[Thing],
    side: int,
    views: Sequence[str],
    library: Library,
    size: tuple[int, int] = RECONSTRUCTION_SIZE,
) -> Draft:
    """Drafts all but the text. A thing that the first view does not show at `size` is left out of
    the world, and one that is small in it may face any way."""
    things = sorted(things, key=lambda each: (each.x, each.y))
    match: JsonObject = {"type": "match", "views": list(views)}
    match["within"] = round(max(1, side / _PLACES_A_SIDE), 1)
    # In a construction's map, `Extend` is half of the size.
    halved = [replace(each, size=tuple(length / 2 for length in each.size)) for each in ground]
    draft = Draft(plot=side, extra=halved, constraints=[match], room=2 * len(things))
    match["ground"] = [each.element() for each in halved]
    match["objects"] = [_element(each, 0) for each in things]
    if not things:
        raise UnmetError
    case = _case_of(draft, library)
    assert case.hidden is not None
    pixels = pixels_of(case, case.hidden.world, size, views[:1])[len(ground) :].tolist()
    match["objects"] = []
    for thing, count in zip(things, pixels, strict=True):
        assert thing.asset is not None
        if count >= _LEAST_PIXELS:
            symmetry = symmetry_of(thing.asset) * (count >= _LEAST_PIXELS_FOR_A_YAW)
            match["objects"].append(_element(thing, symmetry))
    if not match["objects"]:
        raise UnmetError
    return draft


def _element(thing: Thing, symmetry: int) -> JsonObject:
    written = replace(thing, size=tuple(length / 2 for length in thing.size)).element()
    return written | {"symmetry": symmetry}


def _case_of(draft: Draft, library: Library) -> Case:
    assert draft.plot is not None
    source = maps.with_size({}, draft.plot, draft.plot)
    query = {"task_setting": "generate", "constraints": draft.constraints}
    return build_case("hidden", query, source, None, library, ("query", "plot", ""))
