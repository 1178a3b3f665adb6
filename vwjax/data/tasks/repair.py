"""A request to mend the objects that collide or float, with little movement.

Beside each fault stand pairs that only seem to be at fault, since their boxes overlap and their
shapes do not. A floating object is at the top of the box beneath it, so the map shows no gap.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from vwjax.data.hard.puzzle import SOUND, Brief, HardType, Piece, Puzzle, found, square
from vwjax.data.hard.seats import HIDDEN_DROP, is_covered, seat_on
from vwjax.data.hard.trials import check_seen, world_of
from vwjax.data.library import Library
from vwjax.data.worlds.site import Site, Thing
from vwjax.data.writing.wishes import UnmetError
from vwjax.data.writing.words import counted
from vwjax.sim.world import World, stack_worlds, take
from vwjax.verifier.criteria import criteria_from_rows, stack_criteria
from vwjax.verifier.verify import verify_batch

_WORDS = {
    "mend": {
        "taught": [
            "Objects collide or float, with {faults} in all. Mend that with the least movement.",
            "This world has {faults}: objects collide or float. Mend it with the least movement.",
        ],
        "held_out": [
            "This world has {faults}: objects collide or float. Mend that with the least movement."
        ],
    }
}
_LEAST_DEPTH = 0.3  # metres that a collision takes to mend
_LEAST_PIXELS = 12

Pair = tuple[Thing, Thing, Thing]  # a large object, and a small one as it starts and as it ends


def draft(brief: Brief) -> list[Puzzle]:
    side, draw = brief.count(8, 10, 13, 16, 18), brief.draw
    faults, site = brief.count(1, 2, 4, 6, 9), square(side)
    makers: list[Callable[[Brief], Pair]] = [_colliding, _floating, _sunk]
    chosen = draw.sample(makers[:2], 1) if faults == 1 else draw.sample(makers, min(faults, 3))
    chosen += [_colliding] * (faults - len(chosen))
    chosen += draw.sample([_sheltered, _seated] * 3, brief.count(1, 2, 3, 4, 4))
    pairs = [_made(brief, each) for each in chosen]
    puzzle, movement = Puzzle("", side, []), 0.0
    for pair in sorted(pairs, key=lambda each: -_extent(each).max()):
        large, start, end = _stood(pair, site, brief)
        free = {"movable": True}
        puzzle.pieces += [Piece(large, large, free), Piece(start, end, free, aim=start)]
        movement += math.dist(start.place, end.place)
        if start.place != end.place:
            puzzle.wrong.append({puzzle.pieces[-1]: start})
    budget = math.ceil(10 * (movement + faults * brief.at_level(0.8, 0.4, 0.15, 0.02, 0))) / 10
    puzzle.goal = {"most_movement": budget}
    said = counted(faults, "fault") if brief.level < 4 else "several faults"
    puzzle.text = (
        f"{brief.say('mend', _WORDS, faults=said)} The objects may end at most {budget:g} m in all "
        f"from where they are. {SOUND} Do not add, delete or turn anything."
    )
    check_seen(brief, puzzle, puzzle.start, _LEAST_PIXELS)
    return [puzzle]


def _made(brief: Brief, make: Callable[[Brief], Pair]) -> Pair:
    """Makes a pair at the origin. A pack may have no canopy or seat, and then gets a collision,
    or one that is already mended."""
    for _ in range(2):
        try:
            return make(brief)
        except UnmetError:
            continue
    large, start, end = _colliding(brief)
    return (large, end, end) if make in (_sheltered, _seated) else (large, start, end)


def _extent(pair: Pair) -> np.ndarray:
    return np.ptp(_corners(pair), axis=0)


def _corners(pair: Pair) -> np.ndarray:
    return np.array(
        [np.add((t.x, t.y), sign * np.array(t.reach)) for t in pair for sign in (-1, 1)]
    )


def _stood(pair: Pair, site: Site, brief: Brief) -> Pair:
    room, corners = Thing("", None, 0, 0, (*_extent(pair).tolist(), 0)), _corners(pair)
    site.reserve(room := found(site.spot(room, brief.draw, step=0.5)))
    dx, dy = ((room.x, room.y) - (corners.min(0) + corners.max(0)) / 2).round(1).tolist()
    large, start, end = (each.at(each.x + dx, each.y + dy) for each in pair)
    return large, start, end


def _turned(brief: Brief, thing: Thing) -> Thing:
    return replace(thing, yaw=brief.draw.randrange(0, 360, 90 if brief.level < 3 else 15))


def _inside_box(brief: Brief, small: Thing, large: Thing) -> Thing:
    """Returns the small object at some place in the large one's box."""
    x, y = (round(brief.draw.uniform(-each, each), 1) for each in large.reach)
    return _turned(brief, small).at(x, y)


def _colliding(brief: Brief) -> Pair:
    large = _turned(brief, brief.picker.pick(1.4, 2.6, tallest=3.5))
    model = brief.picker.pick(0.7, 1.3, tallest=1.4)
    for _ in range(4):
        small = _inside_box(brief, model, large)
        shift = _least_shift(large, small, brief.picker.library)
        if shift is not None and (length := np.hypot(*shift)) >= _LEAST_DEPTH:
            beyond = brief.at_level(0.15, 0.15, 0.1, 0.04, 0.03)
            dx, dy = (shift * (1 + beyond / length)).round(2).tolist()
            return large, small, small.at(small.x + dx, small.y + dy)
    raise UnmetError


def _least_shift(large: Thing, small: Thing, library: Library) -> np.ndarray | None:
    """Returns the shortest shift [2] after which the verifier finds no collision, to 0.02 m."""
    pair = stack_worlds([world_of([large, small], 1, library)])
    coarse = _first_free(pair, np.arange(1, 17) / 10, 16)
    if coarse is None or np.hypot(*coarse) < _LEAST_DEPTH:
        return None
    return _first_free(pair, np.hypot(*coarse) - np.arange(8)[::-1] * 0.02, 32)


def _first_free(pair: World, lengths: np.ndarray, bearings: int) -> np.ndarray | None:
    """Tries each length of shift in so many directions, and returns the first that parts a pair."""
    angles = np.linspace(0, 2 * np.pi, bearings, endpoint=False)
    shifts = (lengths[:, None, None] * np.stack([np.cos(angles), np.sin(angles)], -1)).reshape(
        -1, 2
    )
    worlds: Any = take(pair, copies := np.zeros(len(shifts), int))
    worlds.position[:, 1, :2] += shifts
    empty = worlds.replace(active=np.zeros_like(worlds.active))
    nothing = take(stack_criteria([criteria_from_rows([])]), copies)
    is_free = np.asarray(verify_batch(empty, worlds, nothing).collision_pass)
    return shifts[is_free.argmax()] if is_free.any() else None


def _sheltered(brief: Brief) -> Pair:
    picker = brief.picker
    small = picker.pick(0.7, 1.1, lambda each: each.size[2] > 0.5, tallest=1.2)
    large = _turned(
        brief, picker.pick(1.8, 3.2, lambda t: picker.forms.is_shelter(t, 1.4), tallest=4)
    )
    for _ in range(20):
        placed = _inside_box(brief, small, large)
        if 0.15 < picker.forms.gap(large, placed) < 0.5:
            return large, placed, placed
    raise UnmetError


def _seated(brief: Brief) -> Pair:
    picker = brief.picker
    item = picker.pick(0.55, 0.85, lambda each: min(each.size) > 0.35, tallest=1)

    def seat(host: Thing) -> Thing | None:
        thing = seat_on(item, host, picker.forms, brief.draw)
        return thing if thing and not is_covered(thing, host, picker.forms) else None

    host = _turned(brief, picker.pick(1.5, 3.0, seat, tallest=3))
    thing = found(next(filter(None, (seat(host) for _ in range(4))), None))
    return host, thing, thing


def _floating(brief: Brief) -> Pair:
    host, thing, _ = _seated(brief)
    assert host.size[2] - thing.z >= HIDDEN_DROP - 0.02
    return host, replace(thing, z=host.size[2]), thing


def _sunk(brief: Brief) -> Pair:
    host, thing, _ = _seated(brief)
    if thing.size[2] < 0.55:  # too little of it would show
        raise UnmetError
    return host, replace(thing, z=round(thing.z - 0.3, 2)), thing


HARD_TYPE = HardType(draft)
