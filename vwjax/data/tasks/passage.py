"""A request to clear or keep a way of a given width across the plot, while adding an object.

Rows of objects cross the way. One has a gap that is wide enough, often under a canopy, and the new
object is wanted right in that gap.
"""

import functools
import math
from dataclasses import replace

import numpy as np

from vwjax.data.hard.barriers import Barriers, mask_of
from vwjax.data.hard.puzzle import NOTHING_ELSE, SOUND, Brief, HardType, Piece, Puzzle, sized
from vwjax.data.hard.trials import Sight
from vwjax.data.worlds.site import Thing
from vwjax.data.writing.wishes import UnmetError
from vwjax.data.writing.words import a, counted
from vwjax.render.ground_marks import GroundMark

_WORDS = {
    "open": {
        "taught": ["{verb} a way {way}.", "{verb} an open way {way}.", "{verb} one way {way}."],
        "held_out": ["{verb} one open way {way}."],
    }
}
_HEIGHT = 1.4  # metres of headroom
_TRIES, _LEAST_PIXELS = 30, 12
_NEARBY = np.array(  # offsets [K, 2], the nearest first
    sorted(
        ((x / 4, y / 4) for x in range(-12, 13) for y in range(-12, 13)),
        key=lambda p: math.hypot(*p),
    )
)


def draft(brief: Brief) -> list[Puzzle]:
    draw, picker = brief.draw, brief.picker
    side, shut = brief.count(8, 10, 12, 14, 16), brief.count(0, 1, 1, 2, 3)
    width, rows = draw.choice((1.2, 1.4, 1.6)), brief.count(1, 2, 3, 4, 5)
    margin = math.ceil(width + 0.4) / 2
    ends = np.array([[x, round(draw.uniform(0.3, 0.7) * side)] for x in (margin, side - margin)])
    plot = Barriers(picker.forms, side, ends, width, _HEIGHT)
    models = [picker.pick(0.9, 2.2, tallest=2.5) for _ in range(2 + brief.level)]
    shelter = picker.find(2, 3, lambda each: picker.forms.is_shelter(each, _HEIGHT + 0.2))
    first, last = margin + 1.6, side - margin - 1.6
    lanes = np.linspace(first, last, rows).tolist() if rows > 1 else [side / 2]
    gates = []
    for number, x in enumerate(draw.sample(lanes, rows)):
        gate = _row(brief, plot, x, side, width, models, shelter, has_gate=number >= shut)
        gates += [gate] * bool(gate)
    present = list(plot.things)
    loose = [n for n, each in enumerate(present) if not (shelter and each.name == shelter.name)]
    if (shut and plot.cuts(shut - 1, range(len(present)))) or not (cuts := plot.cuts(shut, loose)):
        raise UnmetError
    cut = draw.choice(cuts)
    added, aim, within = _addition(brief, plot, mask_of(cut), draw.choice(gates))
    moved = {n: _put_aside(brief, plot, mask_of(cut), present[n], side) for n in cut}
    free = {"movable": True} if shut else {}
    pieces = [Piece(t, moved.get(n, t), free, aim=t) for n, t in enumerate(present)]
    pieces.append(Piece(None, added, {"within": within, "symmetry": 0}, aim=aim))
    if draw.random() < 0.5:  # the way runs along y
        turned = functools.partial(_quarter_turned, side=side)
        pieces = [Piece(turned(p.start), turned(p.end), p.freedom, turned(p.aim)) for p in pieces]
        ends = np.column_stack([side - ends[:, 1], ends[:, 0]])
    return [_puzzle(brief, side, pieces, ends.tolist(), width, shut)]


def _row(
    brief: Brief,
    plot: Barriers,
    x: float,
    side: int,
    width: float,
    models: list[Thing],
    shelter: Thing | None,
    has_gate: bool,
) -> tuple[float, float] | None:
    """Lays a row from the back edge to the front one, and returns the middle of its gate."""
    draw, last, gate = brief.draw, None, None
    gate_at = draw.uniform(0.1, 0.5) * side if has_gate else math.inf
    while last is None or plot.edge_gaps(last)[1] > width:
        is_gate = last is not None and gate is None and last.y > gate_at
        least, most = (width + 0.2, width + 0.6) if is_gate else (0.1, width - 0.35)
        reached = brief.picker.forms.outline(last, _HEIGHT)[:, 1].max() if last else 0
        for tried in range(_TRIES):
            is_sheltered = tried < _TRIES // 2 and draw.random() < (0.9 if is_gate else 0.1)
            model = shelter if shelter and is_sheltered else draw.choice(models)
            thing = replace(model, yaw=draw.randrange(0, 360, 90 if brief.level < 3 else 30))
            back = brief.picker.forms.outline(thing, _HEIGHT)[:, 1].min()
            y = reached - back + draw.uniform(least - 0.2, most)
            thing = thing.at(round(x + draw.uniform(-0.4, 0.4), 1), round(y, 1))
            gap = plot.gap(last, thing) if last else plot.edge_gaps(thing)[0]
            if least <= gap <= most and plot.put(thing):
                break
        else:
            raise UnmetError
        if is_gate and last:
            gate = (round((last.x + thing.x) / 2, 1), round(float(reached + gap / 2), 1))
        last = thing
    if has_gate and not gate:
        raise UnmetError
    return gate


def _addition(
    brief: Brief, plot: Barriers, gone: int, gate: tuple[float, float] | None
) -> tuple[Thing, Thing, float]:
    """Returns an object where it leaves the way open, the same in the gate, and how far from the
    gate it may be."""
    assert gate is not None
    aim = brief.picker.pick(0.7, 1.2, tallest=1.3).at(*gate)
    for dx, dy in _NEARBY.tolist():
        if _stays_open(plot, gone, thing := aim.at(aim.x + dx, aim.y + dy)):
            slack = brief.at_level(1, 0.7, 0.4, 0.2, 0.1)
            return thing, aim, math.ceil(10 * (math.hypot(dx, dy) + slack)) / 10
    raise UnmetError


def _put_aside(brief: Brief, plot: Barriers, gone: int, thing: Thing, side: int) -> Thing:
    for _ in range(3 * _TRIES):
        moved = thing.at(*(brief.draw.randrange(2 * side) / 2 for _ in "xy"))
        if _stays_open(plot, gone, moved):
            return moved
    raise UnmetError


def _stays_open(plot: Barriers, gone: int, thing: Thing) -> bool:
    """Adds an object if it fits and leaves the way open."""
    if not plot.put(thing, gone, is_exact=False):
        return False
    if not (is_open := plot.is_open(gone)):
        plot.pop()
    return is_open


def _quarter_turned(thing: Thing | None, side: int) -> Thing | None:
    return thing and replace(thing.at(side - thing.y, thing.x), yaw=(thing.yaw + 90) % 360)


def _puzzle(
    brief: Brief, side: int, pieces: list[Piece], ends: list[list[float]], width: float, shut: int
) -> Puzzle:
    new, ((x0, y0), (x1, y1)) = pieces[-1], ends
    assert new.aim is not None
    way = f"{width:g} m wide and {_HEIGHT:g} m high from x {x0:g}, y {y0:g} to x {x1:g}, y {y1:g}"
    text = [
        brief.say("open", _WORDS, verb="Clear" if shut else "Keep", way=way),
        "It may bend, and must stay on the plot.",
        f"You may move {counted(shut, 'object')} to any place, without turning." * bool(shut),
        f"Also add {a(sized(new.aim))} within {new.freedom['within']:g} m of x {new.aim.x:g}, "
        f"y {new.aim.y:g}.",
        SOUND,
        NOTHING_ELSE,
    ]
    goal = {"way": {"ends": ends, "width": width, "height": _HEIGHT}, "most_moved": shut}
    reach = (width / 2, width / 2)
    marks = [GroundMark(shape="ring", colour="white", at=(x, y), reach=reach) for x, y in ends]
    puzzle = Puzzle(" ".join(filter(None, text)), side, pieces, goal, marks)
    moved = [p for p in pieces if p.start and p.end and p.start.place != p.end.place]
    puzzle.wrong = [{new: new.aim}, *({each: each.start} for each in moved)]
    pixels = Sight(puzzle, brief.picker.library, brief.view_size).pixels(puzzle.start)
    if min(pixels.values()) < _LEAST_PIXELS:
        raise UnmetError
    return puzzle


HARD_TYPE = HardType(draft)
