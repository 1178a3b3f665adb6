"""Generated reconstructions: a few objects in a small world of their own, to be copied from
pictures."""

import math
import random
from collections.abc import Sequence
from dataclasses import replace

from vwjax.data.writing.storing import record_of
from vwjax.data.tasks.reconstruction import hidden_world, plot_sentence
from vwjax.data.worlds.site import Site, Thing
from vwjax.data.writing.wishes import UnmetError
from vwjax.data.case import Case
from vwjax.data.datasets.records import WorldRecord, case_from_record
from vwjax.data.hidden_worlds import MAX_HIDDEN
from vwjax.data.library import Library
from vwjax.data.queries import RECONSTRUCTION_SIZE
from vwjax.render.cameras import VIEWS
from vwjax.utils.errors import InputError

_AREA_AN_OBJECT, _LEAST_SIDE = 24, 12
_TRIES = 20


def picture_request(side: float) -> str:
    return "Rebuild the place in the picture." + f" {plot_sentence(side)}" * math.isfinite(side)


def reconstruction_case(
    case_id: str,
    library: Library,
    objects: int,
    names: Sequence[str],
    views: Sequence[str],
    size: tuple[int, int] | None = None,
) -> Case:
    """Its objects stand on whole metres, and face along an axis. By default they are of any
    asset. Only what views of `size` show is asked for."""
    width, height = map(min, size or RECONSTRUCTION_SIZE, RECONSTRUCTION_SIZE)
    if unknown := [name for name in names if name not in library.index_of_name]:
        raise InputError(f"names: the library has no asset named {unknown[0]!r}")
    if not (views and set(views) <= set(VIEWS) and objects <= MAX_HIDDEN):
        raise InputError(f"need views among {', '.join(VIEWS)}, and at most {MAX_HIDDEN} objects")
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
        world = WorldRecord(id=case_id, split="test", theme="copy", offers={}, map={})
        case = case_from_record(record_of(case_id, "reconstruction", world, draft), world, library)
        return replace(case, seed_world=None)
    raise InputError("no asset of this library is of a size that the views can show")
