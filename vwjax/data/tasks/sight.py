"""Cases that need the views: delete one of three objects that differ only in colour."""

import functools
import random

import numpy as np
from PIL import ImageColor

from vwjax.data.writing.phrasing import PLAIN
from vwjax.data.worlds.site import Thing
from vwjax.data.writing.words import sentence
from vwjax.data.cards import COLOURS, SHADE
from vwjax.data.case import Case, Step
from vwjax.data.library import Library, asset_with_mesh
from vwjax.data.procedural.kinds import kinds, mesh_and_size
from vwjax.data.criteria import Deleted
from vwjax.data.tasks.edits import case_of
from vwjax.data.writing.small_worlds import SeedWorld, draw_ids

TRIPLETS = 3
_NAMES = ("cottage", "barn", "tent")
_COLOURS = ("red", "yellow", "blue", "purple", "white")
_LANE = 4
GENERATED_SIGHT = "generated-sight"  # as `--data` names `sight_library`


@functools.cache
def sight_library() -> Library:
    """Returns a library that has each building in each colour. An asset's id does not reveal its
    colour."""
    assets = []
    for name in _NAMES:
        for number, colour in enumerate(_COLOURS):
            main = np.array(ImageColor.getrgb(COLOURS[colour]))
            mesh, size = mesh_and_size(*kinds()[name].painted({"*": main, "**": main * SHADE}))
            described = {"name": name, "category": "building", "size": size}
            assets.append(asset_with_mesh(mesh, id=f"{name}-{number + 1:02}", **described))
    return Library(assets, GENERATED_SIGHT)


def sight_case(case_id: str) -> Case:
    """Generates one case. The map lists the objects from left to right, and the oracle's thought
    names the colour of each."""
    draw, library = random.Random(case_id), sight_library()
    name, colours = draw.choice(_NAMES), draw.sample(_COLOURS, TRIPLETS)
    variants = dict(zip(_COLOURS, (a for a in library.assets if a.name == name), strict=True))
    side, margin, ids = TRIPLETS * _LANE, _LANE // 2, draw_ids(TRIPLETS, draw)
    placed = {
        colour: Thing(name, asset, margin + lane * _LANE, y, asset.size, instance_id=ids[lane])
        for lane, colour in enumerate(colours)
        for asset, y in [(variants[colour], draw.randint(margin, side - margin))]
    }
    world = SeedWorld("sight", tuple(variants.values()), side, tuple(placed.values()))

    subject = placed[wanted := draw.choice(colours)]
    seen = " ".join(f"{colour} {each.instance_id}" for colour, each in placed.items())
    thought = f"{seen}; delete {wanted} {subject.instance_id}"
    criterion = Deleted(expected_name=name, expected_pos=subject.place)
    request = sentence(draw.choice(PLAIN.wordings["delete"]).format(it=f"the {wanted} {name}"))
    step = Step("delete", name, subject.instance_id, thought=thought)
    return case_of(case_id, world, library, request, [criterion.written()], [step])
