"""A request to fit given objects into a tight yard, which needs turning and the room under
canopies."""

import math
import random
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from vwjax.data.hard.puzzle import (
    NOTHING_ELSE,
    ON_THE_GROUND,
    SOUND,
    Brief,
    HardType,
    Piece,
    Puzzle,
    found,
    sized,
    square,
)
from vwjax.data.worlds.site import Thing
from vwjax.data.writing.wishes import UnmetError
from vwjax.data.writing.words import a, listed
from vwjax.render.ground_marks import GroundMark
from vwjax.verifier.goals import YARD_TOLERANCE

_WORDS = {
    "fit": {
        "taught": [
            "Fit {things} into the yard.",
            "Put {things} in the yard.",
            "Add {things} in the yard.",
        ],
        "held_out": ["Fit {things} in the yard."],
    }
}
_CELL = 0.1  # metres
_TALLEST, _HEADROOM = 1.3, 0.2  # of what is fitted, and over it
_NARROWEST = 7  # cells, of the ground that an object takes
_STRETCH = 1.3  # by which an asset's proportions may change


def draft(brief: Brief) -> list[Puzzle]:
    """Cuts the yard's free ground into rectangles and gives each an object of its size, so that
    the yard is full by construction."""
    margin = brief.at_level(0.5, 0.35, 0.1, -0.05, -0.08)  # by which each object could be larger
    area, ratio = brief.at_level(4, 10, 19, 32, 48), brief.draw.uniform(1.2, 1.9)
    sides = np.sqrt(area * np.array(brief.draw.sample([ratio, 1 / ratio], 2))).round(1)
    standing = _shelters(brief, sides, brief.count(0, 1, 1, 2, 3))
    free = _free_cells(brief, sides, standing)
    lots = _lots(free, brief.draw, round(margin / _CELL)) if standing else [(0, 0, *free.shape)]
    brief.picker.is_lettered |= len(lots) > 4
    brief.draw.shuffle(lots)  # or the letters would give the order away
    packed = [_filling(brief, np.reshape(lot, (2, 2)) * _CELL, margin) for lot in lots]
    is_sheltered = any(thing.gap(other) < -1 for thing in packed for other in standing)
    if not packed or (brief.is_demanding and standing and not is_sheltered):
        raise UnmetError
    return [_puzzle(brief, sides, standing, packed)]


def _shelters(brief: Brief, sides: np.ndarray, count: int) -> list[Thing]:
    """Stands objects with canopies in the yard, or any objects if the library has none."""
    picker, draw, standing = brief.picker, brief.draw, list[Thing]()
    for _ in range(count):
        model = picker.find(2, 3.3, lambda t: picker.forms.is_shelter(t, _TALLEST + _HEADROOM))
        model = replace(model or picker.pick(1.2, 2), yaw=draw.randrange(0, 360, 90))
        spots = (
            model.at(*(round(draw.uniform(0, n), 1) for n in sides.tolist())) for _ in range(20)
        )
        apart = (s for s in spots if all(picker.forms.gap(s, other) > 0.05 for other in standing))
        standing.append(found(next(apart, None)))
    return standing


def _free_cells(brief: Brief, sides: np.ndarray, standing: list[Thing]) -> np.ndarray:
    """Returns a mask of the yard's cells that have enough headroom."""
    free = np.ones((sides / _CELL).round().astype(int), bool)
    for thing in standing:
        points, bottoms = brief.picker.forms.columns(thing)
        cells = np.floor(points[bottoms < _TALLEST + _HEADROOM] / _CELL).astype(int)
        free[tuple(cells[((cells >= 0) & (cells < free.shape)).all(-1)].T)] = False
    return free


def _lots(free: np.ndarray, draw: random.Random, margin: int) -> list[tuple[int, int, int, int]]:
    """Cuts free cells into rectangles, each as its first cell and its numbers of cells. A side
    grows to take in any strip that is too narrow to use."""
    free, lots, least = free.copy(), [], _NARROWEST + max(margin, 0)

    def side(wanted: int, is_free: ArrayLike) -> int:
        room = int(np.append(is_free, False).argmin())
        return room if room < wanted + least else wanted

    while (fits := sliding_window_view(free, (least, least)).all((2, 3))).any():
        x, y = map(int, np.unravel_index(fits.argmax(), fits.shape))
        wanted = draw.sample([draw.randint(least, 17), draw.randint(16, 28)], 2)
        down = side(wanted[0], free[x : x + least, y:].all(0))
        across = side(wanted[1], free[x:, y : y + down].all(1))
        free[x : x + across, y : y + down] = False
        lots.append((x, y, across, down))
    return lots


def _filling(brief: Brief, lot: np.ndarray, margin: float) -> Thing:
    """Returns an object that is stretched to fill a lot, given as its corner and its sides."""
    sides, picker = lot[1] - margin, brief.picker
    fullness = brief.at_level(0, 0, 0.6, 0.8, 0.8) * brief.is_demanding
    stretch = _STRETCH if brief.is_demanding else 2 * _STRETCH

    def suits(thing: Thing) -> bool:
        is_alike = 1 / stretch < min(thing.size[:2]) / sides.min() < stretch
        return is_alike and picker.forms.fullness(thing) >= fullness

    thing = picker.pick(sides.max(), sides.max(), suits, tallest=_TALLEST * stretch**2)
    is_turned = (thing.size[0] > thing.size[1]) != (sides[0] > sides[1])
    size = (*sides[:: -1 if is_turned else 1].round(2).tolist(), min(thing.size[2], _TALLEST))
    return replace(thing, size=size, yaw=90 * int(is_turned)).at(*(lot[0] + lot[1] / 2).tolist())


def _puzzle(brief: Brief, sides: np.ndarray, standing: list[Thing], packed: list[Thing]) -> Puzzle:
    side = max(math.ceil(sides.max()) + 4, 8)
    x, y = (round(2 * brief.draw.uniform(1.5, side - 1.5 - each)) / 2 for each in sides)
    (far_x, far_y), site = (sides + np.array([x, y])).round(1).tolist(), square(side)
    middle = ((x + far_x) / 2, (y + far_y) / 2)
    site.reserve(Thing("", None, *middle, (*sides.tolist(), 0)))
    free = {"in_yard": True, "symmetry": 0} | ON_THE_GROUND
    pieces = [Piece.still(site.put(each.at(each.x + x, each.y + y))) for each in standing]
    pieces += [Piece(None, each.at(each.x + x, each.y + y), free) for each in packed]
    pieces += brief.bystanders(site, 0 if standing else 2)
    things = listed([a(sized(each)) for each in sorted(packed, key=lambda each: each.name)])
    text = (
        f"{brief.say('fit', _WORDS, things=things)} It runs from x {x:g} to {far_x:g} and y {y:g} "
        f"to {far_y:g}. Each must stand on the ground at any yaw, with no part over "
        f"{YARD_TOLERANCE:g} m outside the yard. {SOUND} {NOTHING_ELSE}"
    )
    mark = GroundMark(shape="rectangle", colour="white", at=middle, reach=tuple(sides / 2))
    puzzle = Puzzle(text, side, pieces, {"yard": [[x, y], [far_x, far_y]]}, [mark])
    if not puzzle.start:
        raise UnmetError
    return puzzle


HARD_TYPE = HardType(draft, is_plain_at_level_1=True)
