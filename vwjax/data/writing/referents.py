"""Ways to pick one object out by where it stands. Each holds by a margin, whether distance is
measured between centres or between edges, so it has one reading."""

import itertools
import math
import random
from collections.abc import Iterator
from dataclasses import dataclass

from vwjax.data.worlds.site import Site, Thing

MARGIN = 1.0
_EXTREMES = {
    (-1, 0): ("the leftmost {it}", "the {it} farthest to the left"),
    (1, 0): ("the rightmost {it}", "the {it} farthest to the right"),
    (0, 1): ("the frontmost {it}", "the {it} farthest forward"),
    (0, -1): ("the rearmost {it}", "the {it} farthest back"),
}
_PAIRS_TRIED = 30


@dataclass(frozen=True)
class Referent:
    kind: str
    words: str
    subject: Thing
    mentions: tuple[str, ...] = ()  # the other names that it depends on


def landmarks(site: Site, names: list[str]) -> list[Thing]:
    """Returns the objects that can be measured from: each is the only one of its name, is visible,
    and is compact."""
    alone = (found[0] for name in names if len(found := site.named(name)) == 1)
    return [
        thing for thing in alone if thing.is_visible and (not thing.exempt or thing.name == "pond")
    ]


def spatial_referents(
    site: Site, name: str, anchors: list[Thing], draw: random.Random
) -> Iterator[Referent]:
    """Yields ways to single out one of several objects that share a name."""
    candidates = site.named(name)
    for way, wordings in _EXTREMES.items():
        centres = [way[0] * thing.x + way[1] * thing.y for thing in candidates]
        edges = [at + t.reach[abs(way[1])] for at, t in zip(centres, candidates, strict=True)]
        if (best := _clear_winner(centres, edges)) is not None:
            yield Referent("extreme", draw.choice(wordings).format(it=name), candidates[best])
    for anchor in anchors:
        centres = [thing.distance(anchor) for thing in candidates]
        edges = [_between_edges(thing, anchor) for thing in candidates]
        for kind, sign, words in (
            ("nearest", -1, draw.choice(("nearest to", "closest to"))),
            ("farthest", 1, "farthest from"),
        ):
            if (best := _clear_winner(centres, edges, sign)) is not None:
                phrase = f"the {name} {words} the {anchor.name}"
                yield Referent(kind, phrase, candidates[best], (anchor.name,))
    pairs = list(itertools.combinations(anchors, 2))
    for first, second in draw.sample(pairs, min(len(pairs), _PAIRS_TRIED)):
        if (best := _only_one_between(candidates, first, second)) is not None:
            phrase = f"the {name} between the {first.name} and the {second.name}"
            yield Referent("between", phrase, candidates[best], (first.name, second.name))


def _between_edges(first: Thing, second: Thing) -> float:
    across = abs(first.x - second.x) - first.reach[0] - second.reach[0]
    along = abs(first.y - second.y) - first.reach[1] - second.reach[1]
    return math.hypot(max(across, 0), max(along, 0))


def _clear_winner(centres: list[float], edges: list[float], sign: int = 1) -> int | None:
    """Returns the index that is greatest by a margin under both measures, if one is. With a `sign`
    of -1 it finds the least."""
    best = centres.index(max(centres) if sign > 0 else min(centres))
    for measure in (centres, edges):
        if sum(sign * (measure[best] - each) < MARGIN for each in measure) > 1:
            return None
    return best


def _only_one_between(candidates: list[Thing], first: Thing, second: Thing) -> int | None:
    """Finds the candidate on the line, if every other is past an end of it or far to one side."""
    if (length := first.distance(second)) < 4 * MARGIN:
        return None
    cos, sin = (second.x - first.x) / length, (second.y - first.y) / length
    on_line, doubtful = [], 0
    for number, thing in enumerate(candidates):
        dx, dy = thing.x - first.x, thing.y - first.y
        from_middle, aside = abs((dx * cos + dy * sin) / length - 0.5), abs(dy * cos - dx * sin)
        on_line += [number] * (from_middle <= 0.35 and aside <= min(1.5, length / 6))
        doubtful += from_middle <= 0.5 + MARGIN / length and aside <= max(4, length / 2)
    return on_line[0] if len(on_line) == doubtful == 1 else None
