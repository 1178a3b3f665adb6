"""A construction at the size of a town: blocks of terraces between a grid of streets."""

import itertools
import math
import random
from dataclasses import replace

import numpy as np

from vwjax.data import maps
from vwjax.data.case import Case
from vwjax.data.case_files import build_case
from vwjax.data.everyday import everyday_asset
from vwjax.data.library import Asset
from vwjax.data.themes import builtin_themes
from vwjax.data.variants import benchmark_library
from vwjax.data.worlds.plans import GROUND, plan_of
from vwjax.data.worlds.plot import Plot, facing
from vwjax.data.worlds.site import Thing
from vwjax.data.worlds.wardrobe import Wardrobe
from vwjax.data.worlds.zones import ARRANGEMENTS
from vwjax.data.writing.definitions import Task
from vwjax.data.writing.words import listed
from vwjax.utils.errors import InputError

MOST_OBJECTS = 3000
_BLOCK, _MARGIN = 40, 4  # metres between streets, and outside the outermost
_OBJECTS_A_BLOCK, _SPARE = 60, 1.03  # a scatter may not find room for all of its trees
_FRONT, _KERB, _YARD = 6.0, 2.5, 10  # metres from a street's middle, and from a block's
_HOUSES = ("cottage", "cottage", "shop", "apartment block")
_PAINTS = ("red", "yellow", "blue", "white", "brown", "green", "grey", "orange")
_KINDS = (
    *dict.fromkeys(_HOUSES),
    "lamp",
    "bench",
    "statue",
    "oak",
    "birch",
    "cypress",
    "hedge",
    "car",
    "truck",
    "bus",
)
_WAYS = np.array([(0, -1), (1, 0), (0, 1), (-1, 0)])


def town_case(case_id: str, objects: int) -> Case:
    """Asks for a town of at least that many objects, from the built-in benchmark's assets."""
    if objects > MOST_OBJECTS:
        raise InputError(f"a town may have at most {MOST_OBJECTS} objects")
    library, draw = benchmark_library(), random.Random(case_id)
    theme = builtin_themes()["town street"].model_copy(update={"tiled": True, "wild": ("birch",)})
    blocks = max(1, round(math.sqrt(objects / _OBJECTS_A_BLOCK)))
    while True:
        plot = Plot(
            theme,
            Wardrobe(library, "plain", draw),
            blocks * _BLOCK + 2 * _MARGIN,
            maps.MAX_ELEMENTS,
            draw,
        )
        _lay_out(plot, blocks)
        plan = plan_of([thing for _, thing in plot.groups], plot.side, theme, library)
        if sum(step.stage != GROUND for step in plan) >= _SPARE * objects:
            break
        blocks += 1
    query = {
        "task_setting": "generate",
        "query_type": "theme_only",
        "theme": theme.name,
        "user_query": f"Build a town of {objects:,} objects or more, on a plot that runs from 0 to "
        f"{plot.side} m in x and y. Lay streets of road pieces, and have its buildings face them. "
        f"At yaw 0 a thing faces +y. Paving does not count as objects. These kinds do: "
        f"{listed(_KINDS)}.",
        "map_size": plot.side,
        "objects_allowed": min(2 * len(plan), maps.MAX_ELEMENTS),
        "constraints": [
            {"type": "place"},
            {"type": "count", "entities": list(_KINDS), "least": objects},
        ],
    }
    case = build_case(case_id, query, {}, None, library, ("query", "map", "components"))
    return replace(case, solution=tuple(plan))


def _asset(name: str) -> Asset:
    """Finds an asset by its everyday name, dropping the first word if no variant has it."""
    return everyday_asset(benchmark_library(), name) or _asset(name.partition(" ")[2])


def _lay_out(plot: Plot, blocks: int) -> None:
    draw, lines = plot.draw, [_MARGIN + _BLOCK * n for n in range(blocks + 1)]
    for name in ("road", "lamp", "birch", "statue", "bench"):
        plot.wardrobe.choose(name, _asset(name))
    plot.tiled_streets(lines, lines)
    middles = np.array(list(itertools.product(lines[:-1], repeat=2))) + _BLOCK / 2
    for middle, way in itertools.product(middles, _WAYS):
        name = draw.choice(_HOUSES)
        asset, along = _asset(f"{draw.choice(_PAINTS)} {name}"), way[::-1]
        pitch = math.ceil(asset.size[0] + 0.3)
        count = int((31 if way[1] else 20) // pitch)  # a corner belongs to one terrace
        for step in np.arange(count) - (count - 1) / 2:
            place = middle + way * (_BLOCK / 2 - _FRONT) + along * step * pitch
            plot.stand("terraces", name, place.tolist(), facing(way), asset)
    for line, step in itertools.product(lines, range(_MARGIN + 4, int(plot.side) - _MARGIN, 8)):
        plot.stand("verges", "lamp", (step, line + _KERB), 0)
        plot.stand("verges", "lamp", (line - _KERB, step), 90)
    for path in plot.paths:
        plot.drive(
            draw.choice(plot.theme.traffic), path, draw.uniform(0.1, 0.9), draw.choice((-1, 1))
        )
    for middle in middles:
        if draw.random() < 0.25:
            ARRANGEMENTS["ring"](plot, "yards", ["statue", "bench"], middle, _YARD)
            continue
        yard = tuple(middle - _YARD + 1), tuple(middle + _YARD - 1)
        for _ in range(30):
            if spot := plot.site.spot(Thing.of("birch", _asset("birch")), draw, yard, step=0.1):
                plot.put("yards", spot)


TASK = Task(town_case, benchmark_library)
