"""Deletions that only sight can resolve: one of three that are alike in the map, by its colour."""

import functools
import random

import numpy as np
from PIL import ImageColor

from vwjax.data.building.phrasing import PLAIN
from vwjax.data.building.words import sentence
from vwjax.data.cards import COLOURS, SHADE
from vwjax.data.case import Case, Step
from vwjax.data.library import Library, asset_with_mesh
from vwjax.data.procedural.kinds import kinds, mesh_and_size
from vwjax.data.tasks.edits import case_of
from vwjax.data.tasks.seed_worlds import Placed, SeedWorld, draw_ids

TRIPLETS = 3
_NAMES = ("cottage", "barn", "tent")
_COLOURS = ("red", "yellow", "blue", "purple", "white")
_LANE = 4


@functools.cache
def sight_library() -> Library:
    """Each name in each colour. An asset's id does not say which."""
    assets = []
    for name in _NAMES:
        for number, colour in enumerate(_COLOURS):
            main = np.array(ImageColor.getrgb(COLOURS[colour]))
            mesh, size = mesh_and_size(*kinds()[name].painted({"*": main, "**": main * SHADE}))
            described = {"name": name, "category": "building", "size": size}
            assets.append(asset_with_mesh(mesh, id=f"{name}-{number + 1:02}", **described))
    return Library(assets)


def sight_case(case_id: str) -> Case:
    """The map lists them from left to right. Its oracle says what colour it sees each to be."""
    draw, library = random.Random(case_id), sight_library()
    name, colours = draw.choice(_NAMES), draw.sample(_COLOURS, TRIPLETS)
    variants = dict(zip(_COLOURS, (a for a in library.assets if a.name == name), strict=True))
    side, margin, ids = TRIPLETS * _LANE, _LANE // 2, draw_ids(TRIPLETS, draw)
    placed = {
        colour: Placed(variants[colour], ids[lane], margin + lane * _LANE, y, 0)
        for lane, colour in enumerate(colours)
        for y in [draw.randint(margin, side - margin)]
    }
    world = SeedWorld("sight", tuple(variants.values()), side, tuple(placed.values()))

    subject = placed[wanted := draw.choice(colours)]
    seen = " ".join(f"{colour} {each.instance_id}" for colour, each in placed.items())
    thought = f"{seen}; delete {wanted} {subject.instance_id}"
    criterion = {
        "type": "exact_match",
        "expected_name": name,
        "expected_pos": [float(subject.x), float(subject.y), 0.0],
    }
    request = sentence(draw.choice(PLAIN.wordings["delete"]).format(it=f"the {wanted} {name}"))
    step = Step("delete", name, subject.instance_id, thought=thought)
    return case_of(case_id, world, library, request, [criterion], [step])
