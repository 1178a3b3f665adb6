"""Generated cases whose object or place is given by its relation to others, in a small world.

They are the benchmark's spatial referents with few words and whole-metre coordinates, so that a
small model can learn them in minutes.
"""

import random
from dataclasses import replace

from vwjax.data.case import EDIT_KINDS, Case, EditKind
from vwjax.data.library import Library
from vwjax.data.solutions import with_solution
from vwjax.data.tasks.precise_edit import PreciseRequest
from vwjax.data.worlds.site import Site, Thing
from vwjax.data.writing.definitions import Task
from vwjax.data.writing.phrasing import PLAIN
from vwjax.data.writing.small_worlds import case_of, seed_world
from vwjax.utils.errors import InputError

_OF_OBJECTS, _OF_PLACES = ("extreme", "nearest", "farthest", "between"), ("offset", "midway")
_CHANGES = [kind for kind in EDIT_KINDS if kind != "add"]
_STYLE = replace(PLAIN, relates=True)
_SIZES = range(6, 19)  # a theme has ten names, and landmarks need one each
_WORLDS_TRIED = 1000


def generate(
    case_id: str, index: int, library: Library, objects: int, referents: list[str] | None = None
) -> Case:
    """Generates one edit in a world of more than half of `objects` objects, and at most so many.
    Half of them share a name. Cases take the `referents` in turn."""
    known = (*_OF_OBJECTS, *_OF_PLACES)
    if not {*(wanted := referents or known)} <= {*known}:
        raise InputError(f"the task relations: referents: expected some of {', '.join(known)}")
    if objects not in _SIZES:
        raise InputError(f"the task relations needs from {_SIZES[0]} to {_SIZES[-1]} objects")
    draw, referent = random.Random(case_id), wanted[index % len(wanted)]
    kind: EditKind = "add" if referent in _OF_PLACES else draw.choice(_CHANGES)
    size = draw.randint(objects // 2 + 1, objects)
    for _ in range(_WORLDS_TRIED):
        world = seed_world(library, size, draw, namesakes=size // 2)
        offers = {asset.name: Thing.of(asset.name, asset) for asset in world.assets}
        site = Site(((0, 0), (world.side, world.side)), world.objects)
        draft = PreciseRequest(site, list(offers), offers, _STYLE, draw, referent).write([kind])
        if draft and draft.referents == [referent]:
            case = case_of(case_id, world, library, draft.text, draft.criteria, [])
            return with_solution(replace(case, query=case.query | {"referents": [referent]}))
    raise InputError(f"no world of this library allows a request by the referent {referent}")


TASK = Task(generate)
