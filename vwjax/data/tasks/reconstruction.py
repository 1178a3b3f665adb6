"""Requests to rebuild a hidden world from pictures of it."""

import math
import random
from collections.abc import Sequence
from dataclasses import replace

from vwjax.data import maps
from vwjax.data.case import Case
from vwjax.data.case_files import build_case
from vwjax.data.datasets.records import WorldRecord, case_from_record
from vwjax.data.hidden_worlds import MAX_HIDDEN
from vwjax.data.library import Library
from vwjax.data.queries import RECONSTRUCTION_SIZE
from vwjax.data.worlds.plans import GROUND, is_ground
from vwjax.data.worlds.site import Site, Thing
from vwjax.data.worlds.visibility import pixels_of, symmetry_of
from vwjax.data.writing.definitions import QueryType, Task
from vwjax.data.writing.draft import Draft, Seed
from vwjax.data.writing.storing import record_of
from vwjax.data.writing.wishes import UnmetError
from vwjax.data.writing.wording import Wording
from vwjax.data.writing.words import listed, plot_sentence
from vwjax.render.cameras import VIEWS
from vwjax.utils.errors import InputError
from vwjax.utils.files import JsonObject

_LEAST_PIXELS, _LEAST_PIXELS_FOR_A_YAW = 12, 48
_PLACES_A_SIDE = 20  # a place is right within this part of the plot's side, or else a metre
_LEFT_OUT = 0.2  # at most this share of a seed world's objects, so that it gives many requests
_AREA_AN_OBJECT, _LEAST_SIDE = 24, 12
_TRIES = 20
_VIEWS = (("top",), ("top", "front"), ("front",), ("top", "front", "back", "left", "right"))
_SIDES = {"top": "above", **{view: f"the {view}" for view in ("front", "back", "left", "right")}}


def draft_from_seed(seed: Seed, draw: random.Random) -> Draft:
    """Drafts a request to rebuild most of a seed world. The ground is given, since a picture
    does not show how it is cut into pieces."""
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
    return f"{say('rebuild', pictures=pictures, sides=sides)} {plot_sentence(side, side)}"


def hidden_world(
    things: Sequence[Thing],
    ground: list[Thing],
    side: int,
    views: Sequence[str],
    library: Library,
    size: tuple[int, int] = RECONSTRUCTION_SIZE,
) -> Draft:
    """Drafts all but the text. An object that the first view does not show at `size` is left out of
    the world, and one that is small in it may face any way."""
    things = sorted(things, key=lambda each: (each.x, each.y))
    match: JsonObject = {"type": "match", "views": list(views)}
    match["within"] = round(max(1, side / _PLACES_A_SIDE), 1)
    # In a construction's map, `Extend` is half of the size.
    halved = [replace(each, size=tuple(length / 2 for length in each.size)) for each in ground]
    draft = Draft(plot=side, extra=halved, constraints=[match], room=2 * len(things))
    match["ground"] = [each.element() for each in halved]
    match["objects"] = [hidden_element(each, 0) for each in things]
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
            match["objects"].append(hidden_element(thing, symmetry))
    if not match["objects"]:
        raise UnmetError
    return draft


def hidden_element(thing: Thing, symmetry: int) -> JsonObject:
    written = replace(thing, size=tuple(length / 2 for length in thing.size)).element()
    return written | {"symmetry": symmetry}


def _case_of(draft: Draft, library: Library) -> Case:
    assert draft.plot is not None
    source = maps.with_size({}, draft.plot, draft.plot)
    query = {"task_setting": "generate", "constraints": draft.constraints}
    return build_case("hidden", query, source, None, library, ("query", "plot", ""))


def picture_request(side: float) -> str:
    return "Rebuild the place in the picture." + f" {plot_sentence(side, side)}" * math.isfinite(
        side
    )


def case_of_draft(case_id: str, draft: Draft, library: Library) -> Case:
    """Returns the case of a reconstruction that comes from no seed world."""
    world = WorldRecord(id=case_id, split="test", theme="copy", offers={}, map={})
    case = case_from_record(record_of(case_id, "reconstruction", world, draft), world, library)
    return replace(case, seed_world=None)


def reconstruction_case(
    case_id: str,
    library: Library,
    objects: int,
    view_size: tuple[int, int] | None,
    names: list[str] | None = None,
    views: list[str] | None = None,
) -> Case:
    """Generates a reconstruction of a small world, whose objects stand on whole metres and face
    along an axis. By default they are of any asset. It asks only for what views of `view_size`
    show."""
    names, views = names or [], views or ["top", "front"]
    width, height = map(min, view_size or RECONSTRUCTION_SIZE, RECONSTRUCTION_SIZE)
    if unknown := [name for name in names if name not in library.index_of_name]:
        raise InputError(
            f"the task reconstruction: names: the library has no asset named {unknown[0]!r}"
        )
    if not (views and set(views) <= set(VIEWS) and objects <= MAX_HIDDEN):
        raise InputError(
            f"the task reconstruction needs views among {', '.join(VIEWS)}, "
            f"and at most {MAX_HIDDEN} objects"
        )
    assets = [
        library.assets[library.index_of_name[name]] for name in names or library.index_of_name
    ]
    draw, side = random.Random(case_id), max(_LEAST_SIDE, round((objects * _AREA_AN_OBJECT) ** 0.5))
    for _ in range(_TRIES):
        site = Site(((0, 0), (side, side)))
        for asset in draw.choices(assets, k=objects):
            thing = Thing.of(asset.name, asset, yaw=draw.randrange(0, 360, 90))
            if spot := site.spot(thing, draw):
                site.put(spot)
        try:
            draft = hidden_world(site.things, [], side, views, library, (width, height))
        except UnmetError:
            side = round(1.2 * side)
            continue
        draft.text = picture_request(side)
        return case_of_draft(case_id, draft, library)
    raise InputError("no asset of this library is of a size that the views can show")


QUERY_TYPE = QueryType(
    draft_from_seed, count=500, extra_counts={"val": 40, "test-large": 160}, starts_empty=True
)
TASK = Task(reconstruction_case)
