"""Generated cases: precise edits in plain words, each in a small world of its own."""

import random
from dataclasses import replace
from typing import Literal, get_args

from vwjax.data import maps
from vwjax.data.case import EDIT_KINDS, Case
from vwjax.data.library import Library, builtin_library
from vwjax.data.solutions import with_solution
from vwjax.data.tasks.precise_edit import MAX_STEPS, PreciseRequest
from vwjax.data.worlds.site import Site, Thing
from vwjax.data.writing.definitions import Task
from vwjax.data.writing.phrasing import PLAIN
from vwjax.data.writing.small_worlds import case_of, seed_world
from vwjax.utils.errors import InputError

Split = Literal["sft", "rl", "val", "test"]

_WORLDS_TRIED = 1000


def generate_case(
    index: int,
    *,
    split: Split = "test",
    seed: int = 0,
    objects: int = 6,
    edits: int = 1,
    library: Library | None = None,
) -> Case:
    """Generates a request for precise edits in a small world of its own.

    The same arguments always give the same case. It has criteria, and a solution for the oracle.

    Args:
        index: The case's number in its split, which has no end. As the index rises, the first edit
            cycles through add, delete, rotate and translate.
        split: `sft`, `rl`, `val` or `test`. Each gives other cases.
        seed: Each seed gives other cases too.
        objects: The number of objects in the world.
        edits: The number of edits that the request asks for, from 1 to 4.
        library: The assets to build from. By default it is `builtin_library()`.
    """
    if split not in get_args(Split):
        raise InputError(f"split must be sft, rl, val or test, not {split!r}")
    if not 1 <= edits <= min(objects, MAX_STEPS) or objects > maps.MAX_ELEMENTS:
        raise InputError(f"need 1 to 4 edits, and as many objects or more, to {maps.MAX_ELEMENTS}")
    case_id = f"{split}-{seed}-{index}"
    draw, library = random.Random(case_id), library or builtin_library()
    kinds = [EDIT_KINDS[index % len(EDIT_KINDS)], *draw.choices(EDIT_KINDS, k=edits - 1)]
    for _ in range(_WORLDS_TRIED):
        world = seed_world(library, objects, draw)
        site = Site(((0, 0), (world.side, world.side)), world.objects)
        offers = {asset.name: Thing.of(asset.name, asset) for asset in world.assets}
        if draft := PreciseRequest(site, list(offers), offers, PLAIN, draw).write(kinds):
            case = case_of(case_id, world, library, draft.text, draft.criteria, [])
            return with_solution(replace(case, query=case.query | {"referents": draft.referents}))
    raise InputError(f"no world of this library has room for these edits: {', '.join(kinds)}")


def _generated(
    case_id: str, split: Split, seed: int, index: int, library: Library, objects: int, edits: int
) -> Case:
    return generate_case(
        index, split=split, seed=seed, objects=objects, edits=edits, library=library
    )


TASK = Task(_generated)
