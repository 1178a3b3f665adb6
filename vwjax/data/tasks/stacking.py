"""A request to put objects on others, whose real surfaces are under the tops of their boxes."""

from dataclasses import replace
from functools import partial

import numpy as np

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
from vwjax.data.hard.seats import is_covered, seat_on, seated
from vwjax.data.hard.trials import check_seen
from vwjax.data.worlds.site import Site, Thing
from vwjax.data.writing.wishes import UnmetError
from vwjax.data.writing.words import a, sentence

_WORDS = {
    "stand": {
        "taught": [
            "put {it} {where}",
            "stand {it} {where}",
            "add {it} {where}",
            "please put {it} {where}",
        ],
        "held_out": ["please stand {it} {where}"],
    }
}
# Kinds on which people would put something. Any other will do if a library lacks them.
_HOSTS = (
    *("bench", "chair", "sofa", "bed", "deckchair", "market stall", "bookshelf", "bus stop"),
    *("cart", "car", "truck", "tractor", "wheelbarrow", "sled", "fountain", "well", "statue"),
    *("cottage", "cabin", "barn", "shop", "yurt", "igloo", "bridge", "slide", "boulder", "hill"),
    *("tent", "kennel", "rock", "woodpile", "haystack"),
)
_BASES = ("crate", "box", "barrel", "chest", "stool", "stump")
_ITEMS = (
    *("pumpkin", "lantern", "teapot", "cake", "bucket", "traffic cone", "duck", "chicken"),
    *("basket", "sack", "potted plant", "vase", "mushroom", "tulip", "crab", "ball"),
)
_TABLE_SHARE, _HILL_SHARE = 0.15, 0.15
# Heights about the oracle's that must pass too: in metres, or as a share of a stated limit.
_USUAL_PLAYS, _SURE_SHARE = (-0.04, 0.06), 0.7
_LEAST_PIXELS = 4


def draft(brief: Brief) -> list[Puzzle]:
    side, within = brief.count(6, 8, 10, 14, 16), brief.at_level(0.5, 0.4, 0.3, 0.1, 0.1)
    contact = brief.at_level(0, 0, 0.1, 0.05, 0.03)  # with none, the usual limits hold
    site, puzzle, phrases = square(side), Puzzle("", side, []), list[str]()
    towers = brief.count(0, 0, 1, 2, 3)
    for number in range(brief.count(1, 2, 3, 6, 8)):
        host, item = _host_and_item(brief, site, number, is_base=number < towers)
        puzzle.pieces.append(below := Piece.still(host))
        phrases.append(_stand(brief, puzzle, item, below, within))
        if number < towers and (top := _on_top(brief, item)):
            base = puzzle.pieces[-1]
            puzzle.pieces.append(Piece(None, top, {"within": side, "symmetry": 0}, on=base))
            where = f"on that {item.name}"
            phrases.append(brief.say("stand", _WORDS, it=a(sized(top)), where=where))
        for other in _elsewhere_on(brief, host, item, brief.count(0, 0, 0, 1, 2)):
            phrases.append(_stand(brief, puzzle, other, below, within))
    added = {each: each.end for each in puzzle.pieces if each.end and not each.start}
    plays = (-_SURE_SHARE * contact, _SURE_SHARE * contact) if contact else _USUAL_PLAYS
    puzzle.right = [{p: replace(t, z=t.z + dz) for p, t in added.items()} for dz in plays]
    puzzle.pieces += brief.bystanders(site, brief.count(1, 1, 2, 2, 2))
    puzzle.goal = {"contact": contact} if contact else {}
    notes = [
        f"Each x and y counts as met within {within:g} m.",
        f"Each must be within {contact:g} m of the height at which it touches." * bool(contact),
    ]
    puzzle.text = " ".join([*map(sentence, phrases), *filter(None, notes), SOUND, NOTHING_ELSE])
    check_seen(brief, puzzle, puzzle.answer(), _LEAST_PIXELS)
    return [puzzle]


def _stand(brief: Brief, puzzle: Puzzle, item: Thing, below: Piece, within: float) -> str:
    """Adds the step that stands an item on a host, and returns its words."""
    host, freedom = found(below.start), {"within": within, "symmetry": 0}
    where, heights = f"on the {host.name} at x {item.x:g}, y {item.y:g}", {}
    if is_covered(item, host, brief.picker.forms):
        _check_second_from_top(brief, item, host)
        heights = {"heights": [0, round(item.z + item.size[2], 2)]}
        where = f"{where}, on its surface that is second from the top there"
    puzzle.pieces.append(piece := Piece(None, item, freedom | heights, on=below))
    if host.size[2] - item.z > 0.4 and not puzzle.wrong:
        puzzle.wrong.append({piece: replace(item, z=host.size[2])})
    return brief.say("stand", _WORDS, it=a(sized(item)), where=where)


def _on_top(brief: Brief, base: Thing) -> Thing | None:
    """Returns an item on the middle of another, or None if the pack has none that stands there."""

    def stood(thing: Thing) -> Thing | None:
        return seated(thing.at(base.x, base.y), base, picker.forms, base.z + base.size[2])

    picker = brief.picker
    top = picker.find(0.3, 0.55, stood, _ITEMS, 1) or picker.find(0.3, 0.55, stood, tallest=1)
    return stood(found(top)) if top or brief.is_demanding else None


def _elsewhere_on(brief: Brief, host: Thing, first: Thing, count: int) -> list[Thing]:
    """Returns up to so many more items on a host, in the open and each at another height."""
    placed, forms = [first], brief.picker.forms
    for _ in range(count):
        item = _item(brief, _ITEMS, 0.3, 0.45)
        seats = (seat_on(item, host, forms, brief.draw, is_sloping=n < 6) for n in range(8))
        for thing in filter(None, seats):
            is_elsewhere = all(thing.gap(t) > 0 and abs(thing.z - t.z) > 0.05 for t in placed)
            if is_elsewhere and not is_covered(thing, host, forms):
                placed.append(thing)
                break
    return placed[1:]


def _item(brief: Brief, kinds: tuple[str, ...], least: float, most: float) -> Thing:
    picker = brief.picker
    return picker.find(least, most, kinds=kinds, tallest=1) or picker.pick(least, most, tallest=1)


def _host_and_item(brief: Brief, site: Site, number: int, is_base: bool) -> tuple[Thing, Thing]:
    """Stands a host on the site, and returns it with an item on it.

    From level 4 the seat slopes if any can, since a level one's height follows from its host's
    proportions. A seat at the top of its box is a rare table's, or the last resort.
    """
    picker, draw, seats = brief.picker, brief.draw, list[Thing | None]()
    item = _item(brief, _BASES, 0.5, 0.7) if is_base else _item(brief, _ITEMS, 0.3, 0.55)
    yaw, chance = draw.randrange(0, 360, 15 if brief.level > 3 else 90), draw.random()
    is_table = number > 0 and brief.level < 4 and chance < _TABLE_SHARE
    # Each has kinds of host, a range of lengths, and whether the seat is hidden and slopes.
    ways: list[tuple[tuple[str, ...] | None, float, float, bool, bool]] = [
        *[(("table",), 1.2, 2.5, False, False)] * is_table,
        *[(("hill",), 3.5, 4.5, True, False)] * (chance > 1 - _HILL_SHARE),
        *[(_HOSTS, 1.5, 3.6, True, True)] * (brief.level > 3),
        (_HOSTS, 1.5, 3.6, True, False),
        (None, 1.5, 3.6, True, False),
        *[(None, 1.5, 3.6, False, False)] * (not brief.is_demanding),
    ]

    def has_seat(how: list[bool], thing: Thing) -> Thing | None:
        seats.append(seat_on(item, replace(thing, yaw=yaw), picker.forms, draw, *how))
        return seats[-1]

    hosts = (picker.find(a, b, partial(has_seat, how), kinds, 3.6) for kinds, a, b, *how in ways)
    host = replace(found(next(filter(None, hosts), None)), yaw=yaw)
    host, seat = site.put(found(site.spot(host, draw, step=0.5))), found(seats[-1])
    return host, seat.at(seat.x + host.x, seat.y + host.y)


def _check_second_from_top(brief: Brief, item: Thing, host: Thing) -> None:
    """Refuses a covered place unless it has just these two surfaces."""
    tops = brief.picker.forms.spans_at(host, np.array([[item.x, item.y]]))[1]
    if (tops > 0).sum() != 2:
        raise UnmetError


HARD_TYPE = HardType(draft)
