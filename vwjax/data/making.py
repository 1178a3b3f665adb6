"""Makes a case from a list of objects or from a theme, for a task of a user's own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from vwjax.data.case import Case, Step
from vwjax.data.case_files import build_case
from vwjax.data.criteria import Criterion
from vwjax.data.library import Library, builtin_library
from vwjax.data.places import theme_named
from vwjax.data.solutions import with_solution
from vwjax.data.worlds.site import Thing
from vwjax.data.writing.small_worlds import SeedWorld, case_of
from vwjax.data.writing.words import a
from vwjax.utils.errors import InputError


def make_case(
    request: str,
    objects: Mapping[int, Sequence[Any]],
    criteria: Sequence[Criterion],
    *,
    solution: Sequence[Step] | None = None,
    side: int = 12,
    library: Library | None = None,
) -> Case:
    """Makes a verified case on a square of ground.

    Args:
        request: What the agent is asked.
        objects: For each instance id, `(name, x, y)` or `(name, x, y, yaw)`. The name is that of an
            asset in the library. The map lists them in this order.
        criteria: What decides the reward: `Added`, `Deleted`, `Moved`, `Rotated`, or your own.
        solution: The edits that the oracle plays for SFT. By default, they follow from built-in
            criteria, and with a criterion of your own there is none.
        side: The length of the ground, in metres.
        library: The assets to use. By default it is `builtin_library()`.
    """
    library, things = library or builtin_library(), []
    if not (objects and criteria):
        raise InputError("a case needs at least one object and one criterion")
    for number, (name, *place) in objects.items():
        if name not in library.index_of_name:
            raise InputError(f"the library has no asset named {name!r}")
        thing = Thing.of(
            name, library.assets[library.index_of_name[name]], *np.array(place).tolist()
        )
        things.append(replace(thing, instance_id=int(number)))
    world = SeedWorld("task", (), side, tuple(things))
    case = case_of("case", world, library, request, [each.written() for each in criteria], [])
    return with_solution(case) if solution is None else replace(case, solution=tuple(solution))


def make_place(
    theme: str, side: int, *, solution: Sequence[Step] = (), library: Library | None = None
) -> Case:
    """Makes a construction on empty ground, whose reward is the checks of a place.

    Args:
        theme: The kind of place, such as `camp`. It is a built-in theme, or one of the dataset that
            the library belongs to.
        side: The length of the ground, in metres.
        solution: The edits that the oracle plays for SFT. By default there are none.
        library: The assets to use. By default it is `builtin_library()`.
    """
    library = library or builtin_library()
    name = theme_named(theme, library).name
    query = {
        "task_setting": "generate",
        "query_type": "theme_only",
        "theme": name,
        "user_query": f"Build {a(name)}.",
        "map_size": side,
        "constraints": [{"type": "place"}],
    }
    case = build_case("case", query, {}, None, library, ("make_place", "map", ""))
    return replace(case, solution=tuple(solution))
