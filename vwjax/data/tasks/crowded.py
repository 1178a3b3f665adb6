"""A task of adding an object to a crowded world, where the spot that the request names is usually
taken.

Large objects stand in the cells of a grid, so that one put in a taken cell collides under either
rule set, and one in a free cell touches nothing.
"""

import itertools
import math
import random

from vwjax.data.case import DIRECTIONS, Case, Step
from vwjax.data.criteria import Added
from vwjax.data.library import builtin_library
from vwjax.data.worlds.site import Thing
from vwjax.data.writing.definitions import Task
from vwjax.data.writing.small_worlds import SeedWorld, case_of, draw_ids

MOST_TAKEN = 2  # cells in a row, from the one that is named
LEAST_OBJECTS = MOST_TAKEN + 1
_NAMES = ("pine", "oak", "palm", "cottage", "barn", "tower", "windmill")
_CELL = 4
_FULL_SHARE = 0.5
_REQUEST = (
    "Add a {name} {cell} m {direction} of the {anchor}, at x {x}, y {y}, "
    "or nearby if that is taken."
)


def crowded_case(case_id: str, objects: int) -> Case:
    """Generates one case. Its oracle tries the named spot, looks, and moves on by one cell at a
    time until the spot is free."""
    draw, library = random.Random(case_id), builtin_library()
    assets = [library.assets[library.index_of_name[name]] for name in _NAMES]
    added, anchor, *others = draw.sample(assets, len(assets))
    across = max(MOST_TAKEN + 2, round(math.sqrt(objects / _FULL_SHARE)))
    cells = list(itertools.product(range(_CELL // 2, across * _CELL, _CELL), repeat=2))

    direction, taken = draw.choice(list(DIRECTIONS)), draw.randint(0, MOST_TAKEN)
    dx, dy = (_CELL * unit for unit in DIRECTIONS[direction])
    rays = ([(x + n * dx, y + n * dy) for n in range(MOST_TAKEN + 2)] for x, y in cells)
    ray = draw.choice([each for each in rays if each[-1] in cells])
    spare = [cell for cell in cells if cell not in ray[: taken + 2]]
    spots = ray[: taken + 1] + draw.sample(spare, objects - taken - 1)
    chosen, ids = [anchor, *draw.choices(others, k=objects - 1)], draw_ids(objects, draw)
    placed = [
        Thing(a.name, a, x, y, a.size, instance_id=n)
        for a, n, (x, y) in zip(chosen, ids, spots, strict=True)
    ]
    world = SeedWorld("crowded", tuple(assets), across * _CELL, tuple(draw.sample(placed, objects)))

    (x, y), name = ray[1], added.name
    relation = f"{_CELL} m {direction} of {ids[0]}"
    first = Step("add", name, None, (x, y), f"x {x}, y {y}", relation=relation)
    onward = Step("translate", name, max(ids) + 1, (dx, dy), f"{direction} {_CELL}", waits=True)
    radius = MOST_TAKEN * _CELL + 0.5
    criterion = Added(expected_element_name=name, expected_pos=[x, y, 0], acceptance_radius=radius)
    request = _REQUEST.format(
        name=name, cell=_CELL, direction=direction, anchor=anchor.name, x=x, y=y
    )
    return case_of(
        case_id, world, library, request, [criterion.written()], [first, *[onward] * taken]
    )


TASK = Task(crowded_case)
