"""A request to fit given objects into a tight yard, which needs turning and the room under
canopies."""

import math
import random
from dataclasses import replace

import numpy as np
from scipy.ndimage import minimum_filter

from vwjax.data.hard.puzzle import (
    NOTHING_ELSE,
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
from vwjax.verifier.rules import StrictRules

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
_ORDERS = 4  # in which a naive packing is tried
_AREA_AN_OBJECT = 1.5  # square metres, without its margin


def draft(brief: Brief) -> list[Puzzle]:
    """Fills a yard with whichever objects fit, so that it is tight by construction."""
    picker, draw = brief.picker, brief.draw
    margin = brief.at_level(0.5, 0.35, 0.2, 0.1, 0.05)  # by which each object could be larger
    count = brief.count(1, 2, 4, 6, 9)
    area = count * (_AREA_AN_OBJECT**0.5 + margin) ** 2 * 1.25 + 1.5
    ratio = draw.uniform(1.1, 1.7) ** draw.choice((-1, 1))
    sides = np.sqrt(area * np.array([ratio, 1 / ratio])).round(1)
    standing = _shelters(brief, sides, brief.count(0, 1, 1, 2, 3))
    free = (headroom := _headroom(brief, sides, standing)).copy()
    costs = np.tensordot([draw.uniform(0.2, 1), draw.uniform(0.2, 1)], np.indices(free.shape), 1)
    packed: list[Thing] = []

    def is_packed(thing: Thing) -> bool:
        if len(packed) < count / 2 and not _is_long(thing):
            return False
        spot = _take_turned(thing, free, costs, margin, draw.sample((0, 90), 2))
        packed.extend(filter(None, [spot]))
        return bool(spot)

    for _ in range(count):
        if not picker.find(1.5, 2.6, is_packed, tallest=_TALLEST):
            picker.pick(0.9, 1.5, is_packed, tallest=_TALLEST)
    reached = np.max([np.add((t.x, t.y), t.reach) for t in packed], axis=0) + margin / 2
    sides = np.minimum(sides, np.ceil(reached * 10 - 1e-6) / 10)
    if standing and brief.is_demanding:
        # A packer that goes by the map's boxes, or that never turns, must not manage it.
        headroom = headroom[tuple(slice(round(each / _CELL)) for each in sides)]
        by_boxes = _headroom(brief, sides, standing, as_boxes=True)
        if _packs(packed, by_boxes, 0, draw, (0, 90)) or _packs(
            packed, headroom, margin, draw, (0,)
        ):
            raise UnmetError
    return [_puzzle(brief, sides, standing, packed)]


def _is_long(thing: Thing) -> bool:
    return max(thing.size[:2]) > 1.5 * min(thing.size[:2])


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


def _headroom(
    brief: Brief, sides: np.ndarray, standing: list[Thing], as_boxes: bool = False
) -> np.ndarray:
    """Returns the free height over each cell of the yard."""
    headroom = np.full((sides / _CELL).round().astype(int), np.inf)
    for thing in standing:
        points, bottoms = brief.picker.forms.columns(thing)
        cells = np.floor(points / _CELL).astype(int)
        inside = ((cells >= 0) & (cells < headroom.shape)).all(-1)
        np.minimum.at(headroom, tuple(cells[inside].T), 0 if as_boxes else bottoms[inside])
    return headroom


def _packs(
    things: list[Thing],
    headroom: np.ndarray,
    margin: float,
    draw: random.Random,
    yaws: tuple[int, ...],
) -> bool:
    """Whether the objects' boxes go in when they are pushed toward a corner, the largest first."""
    for _ in range(_ORDERS):
        free, way = headroom.copy(), [draw.uniform(-1, 1), draw.uniform(-1, 1)]
        order = sorted(things, key=lambda t: -t.size[0] * t.size[1] * draw.uniform(0.6, 1.4))
        costs = np.tensordot(way, np.indices(free.shape), 1)
        if all(_take_turned(t, free, costs, margin, draw.sample(yaws, len(yaws))) for t in order):
            return True
    return False


def _take_turned(
    thing: Thing, free: np.ndarray, costs: np.ndarray, margin: float, yaws: list[int]
) -> Thing | None:
    spots = (_take(replace(thing, yaw=yaw), free, costs, margin) for yaw in yaws)
    return next(filter(None, spots), None)


def _take(thing: Thing, free: np.ndarray, costs: np.ndarray, margin: float) -> Thing | None:
    """Returns the object at its cheapest free place, and marks that as taken."""
    cells = np.ceil((2 * np.array(thing.reach) + margin) / _CELL - 1e-6).astype(int)
    fits = minimum_filter(free, cells, mode="constant") > thing.size[2] + _HEADROOM
    if not fits.any():
        return None
    x, y = np.unravel_index(np.where(fits, costs, np.inf).argmin(), free.shape) - cells // 2
    free[x : x + cells[0], y : y + cells[1]] = 0
    return thing.at(*(((x, y) + cells / 2) * _CELL).tolist())


def _puzzle(brief: Brief, sides: np.ndarray, standing: list[Thing], packed: list[Thing]) -> Puzzle:
    side = max(math.ceil(sides.max()) + 4, 8)
    x, y = (round(2 * brief.draw.uniform(1.5, side - 1.5 - each)) / 2 for each in sides)
    (far_x, far_y), site = (sides + np.array([x, y])).round(1).tolist(), square(side)
    middle = ((x + far_x) / 2, (y + far_y) / 2)
    site.reserve(Thing("", None, *middle, (*sides.tolist(), 0)))
    on_ground = [-StrictRules.collision_depth, StrictRules.support_gap]
    free = {"in_yard": True, "symmetry": 0, "heights": on_ground}
    pieces = [Piece.still(site.put(each.at(each.x + x, each.y + y))) for each in standing]
    pieces += [Piece(None, each.at(each.x + x, each.y + y), free) for each in packed]
    pieces += brief.bystanders(site, 2)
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
