"""A request to clear or keep a way of a given width across the plot, while adding an object.

Rows of objects cross the way. A row's gate is a gap that is wide enough, often under a canopy, and
the new object is wanted right in a gate. Up to level 3, some rows have no gate, and objects must be
taken out of them. From level 4 every gate is pinched shut, and the movement allowed is only just
enough to open the cheapest gap of each row.
"""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from vwjax.data.hard.barriers import NARROWER, Barriers, mask_of
from vwjax.data.hard.puzzle import (
    NOTHING_ELSE,
    ON_THE_GROUND,
    SOUND,
    Brief,
    HardType,
    Piece,
    Puzzle,
    sized,
)
from vwjax.data.hard.trials import check_seen
from vwjax.data.worlds.site import Thing
from vwjax.data.writing.wishes import UnmetError
from vwjax.data.writing.words import a, counted
from vwjax.render.ground_marks import GroundMark
from vwjax.utils.files import JsonObject

_WORDS = {
    "open": {
        "taught": ["{verb} a way {way}.", "{verb} an open way {way}.", "{verb} one way {way}."],
        "held_out": ["{verb} one open way {way}."],
    }
}
_HEIGHT = 1.4  # metres of headroom
_PINCH = (0.45, 0.6)  # the least and most metres by which a post is pushed into its gate
_TRIES, _LEAST_PIXELS = 30, 12
_NEARBY = np.array(  # offsets [K, 2], the nearest first
    sorted(
        ((x / 4, y / 4) for x in range(-12, 13) for y in range(-12, 13)),
        key=lambda p: math.hypot(*p),
    )
)


@dataclass(frozen=True)
class _Gate:
    middle: tuple[float, float]
    post: Thing  # the object in front of it


def draft(brief: Brief) -> list[Puzzle]:
    draw, picker, is_pinched = brief.draw, brief.picker, brief.level > 3
    side, shut = brief.count(8, 10, 12, 16, 19), brief.count(0, 1, 2, 0, 0)
    width, rows = draw.choice((1.2, 1.3, 1.4)), brief.count(1, 2, 3, 4, 5)
    margin = math.ceil(width + 0.4) / 2
    ends = np.array([[x, round(draw.uniform(0.3, 0.7) * side)] for x in (margin, side - margin)])
    plot = Barriers(picker.forms, side, ends, width, _HEIGHT, 0.02 if is_pinched else 0.2)
    models = [picker.pick(0.9, 2.2, tallest=2.5) for _ in range(2 + brief.level)]
    shelter = picker.find(2, 3, lambda each: picker.forms.is_shelter(each, _HEIGHT + 0.2))
    lanes = (
        np.linspace(margin + 1.7, side - margin - 1.7, rows).tolist() if rows > 1 else [side / 2]
    )
    gates = [
        gate
        for number, x in enumerate(draw.sample(lanes, rows))
        if (gate := _row(brief, plot, x, models, shelter, has_gate=number >= shut))
    ]
    present = list(plot.things)
    if (shut and plot.cuts(shut - 1)) or not (cuts := plot.cuts(shut)):
        raise UnmetError
    gone = mask_of(cut := draw.choice(cuts))
    added, aim, within = _addition(brief, plot, gone, draw.choice(gates).middle)
    ended = {present[n]: _put_aside(brief, plot, gone, present[n]) for n in cut}
    posts = [each.post for each in gates if is_pinched]
    started = {each: each.at(each.x, round(each.y - draw.uniform(*_PINCH), 2)) for each in posts}
    free = {"movable": True} | ON_THE_GROUND if ended or started else {}
    pieces = [Piece(s := started.get(t, t), ended.get(t, t), free, aim=s) for t in present]
    pieces.append(Piece(None, added, {"within": within, "symmetry": 0} | ON_THE_GROUND, aim=aim))
    for _ in range(draw.randrange(4)):
        turned = functools.partial(_quarter_turned, side=side)
        pieces = [Piece(turned(p.start), turned(p.end), p.freedom, turned(p.aim)) for p in pieces]
        ends = np.column_stack([side - ends[:, 1], ends[:, 0]])
    return [_puzzle(brief, side, pieces, ends.tolist(), width)]


def _row(
    brief: Brief,
    plot: Barriers,
    x: float,
    models: list[Thing],
    shelter: Thing | None,
    has_gate: bool,
) -> _Gate | None:
    """Lays a row from the back edge to the front one. Where its gate will be pinched, that is only
    just wide enough, and its post stands close to the next object."""
    draw, forms, last, gate = brief.draw, brief.picker.forms, None, None
    gate_at, is_pinched = draw.uniform(0.05, 0.7) * plot.side, brief.level > 3
    while last is None or plot.edge_gaps(last)[1] > plot.width:
        is_gate = has_gate and last is not None and gate is None and last.y > gate_at
        if is_gate:
            least = plot.width + plot.spare
            most = least + (0.05 if is_pinched else 0.4)
        elif is_pinched:
            least, most = (0.05, 0.25) if gate and gate.post is last else (0.1, plot.width - 0.6)
        else:
            least, most = 0.1, plot.width - NARROWER
        reached = forms.outline(last, _HEIGHT)[:, 1].max() if last else 0
        for tried in range(_TRIES):
            is_sheltered = tried < _TRIES // 2 and draw.random() < (0.6 if is_gate else 0.15)
            model = shelter if shelter and is_sheltered else draw.choice(models)
            thing = replace(model, yaw=draw.randrange(0, 360, 90 if brief.level < 3 else 15))
            wanted, back = draw.uniform(least, most), forms.outline(thing, _HEIGHT)[:, 1].min()
            thing = thing.at(round(x + draw.uniform(-0.4, 0.4), 2), reached - back + wanted)
            for _ in range(2):  # the nearest points may not be in line
                gap = plot.gap(last, thing) if last else plot.edge_gaps(thing)[0]
                thing = thing.at(thing.x, round(float(thing.y + wanted - gap), 2))
            gap = plot.gap(last, thing) if last else plot.edge_gaps(thing)[0]
            if least <= gap <= most and plot.put(thing):
                break
        else:
            raise UnmetError
        if is_gate and last:
            middle = round((last.x + thing.x) / 2, 1), round(float(reached + gap / 2), 1)
            gate = _Gate(middle, thing)
        last = thing
    if has_gate and not gate:
        raise UnmetError
    return gate


def _addition(
    brief: Brief, plot: Barriers, gone: int, gate: tuple[float, float]
) -> tuple[Thing, Thing, float]:
    """Returns an object where it leaves the way open, the same in the gate, and how far from the
    gate it may be."""
    aim = brief.picker.pick(0.7, 1.2, tallest=1.3).at(*gate)
    for dx, dy in _NEARBY.tolist():
        if _stays_open(plot, gone, thing := aim.at(aim.x + dx, aim.y + dy)):
            slack = brief.at_level(1, 0.7, 0.4, 0.2, 0.1)
            return thing, aim, math.ceil(10 * (math.hypot(dx, dy) + slack)) / 10
    raise UnmetError


def _put_aside(brief: Brief, plot: Barriers, gone: int, thing: Thing) -> Thing:
    for _ in range(3 * _TRIES):
        moved = thing.at(*(brief.draw.randrange(2 * int(plot.side)) / 2 for _ in "xy"))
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
    brief: Brief, side: int, pieces: list[Piece], ends: list[list[float]], width: float
) -> Puzzle:
    new, ((x0, y0), (x1, y1)) = pieces[-1], ends
    assert new.aim is not None
    way = f"{width:g} m wide and {_HEIGHT:g} m high from x {x0:g}, y {y0:g} to x {x1:g}, y {y1:g}"
    moves = {p: math.dist(p.start.place, p.end.place) for p in pieces if p.start and p.end}
    moves = {piece: metres for piece, metres in moves.items() if metres}
    if brief.level > 3:
        spare = len(moves) * brief.at_level(0, 0, 0, 0.05, 0)
        limit: JsonObject = {"most_movement": math.ceil(10 * (sum(moves.values()) + spare)) / 10}
        allowed = f"objects by {limit['most_movement']:g} m in all"
    else:
        limit, allowed = {"most_moved": len(moves)}, f"{counted(len(moves), 'object')} to any place"
    text = [
        brief.say("open", _WORDS, verb="Clear" if moves else "Keep", way=way),
        "It may bend, and must stay on the plot.",
        f"You may move {allowed}, without turning." * bool(moves),
        f"Also add {a(sized(new.aim))} within {new.freedom['within']:g} m of x {new.aim.x:g}, "
        f"y {new.aim.y:g}.",
        "Everything must stand on the ground.",
        SOUND,
        NOTHING_ELSE,
    ]
    goal = {"way": {"ends": ends, "width": width, "height": _HEIGHT}, **limit}
    reach = (width / 2, width / 2)
    marks = [GroundMark(shape="ring", colour="white", at=(x, y), reach=reach) for x, y in ends]
    puzzle = Puzzle(" ".join(filter(None, text)), side, pieces, goal, marks)
    puzzle.wrong = [{new: new.aim}, *({each: each.start} for each in moves)]
    check_seen(brief, puzzle, puzzle.start, _LEAST_PIXELS)
    return puzzle


HARD_TYPE = HardType(draft)
