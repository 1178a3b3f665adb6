"""Ways to pick one object out by where it stands. Each holds by a margin, whether distance is
measured between centres or between edges, so it has one reading."""

import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vwjax.data.building.site import Site, Thing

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
    """The things that are alone of their name, and compact enough to be measured from."""
    alone = (found[0] for name in names if len(found := site.named(name)) == 1)
    return [thing for thing in alone if not thing.exempt or thing.name == "pond"]


def spatial_referents(
    site: Site, name: str, anchors: list[Thing], draw: random.Random
) -> Iterator[Referent]:
    """For a name that several things have."""
    candidates = site.named(name)
    for way, wordings in _EXTREMES.items():
        centres = np.array([(thing.x, thing.y) for thing in candidates]) @ way
        edges = centres + np.array([thing.reach for thing in candidates]) @ np.abs(way)
        if (best := _clear_winner(centres, edges)) is not None:
            yield Referent("extreme", draw.choice(wordings).format(it=name), candidates[best])
    for anchor in anchors:
        centres = np.array([thing.distance(anchor) for thing in candidates])
        edges = np.array([_between_edges(thing, anchor) for thing in candidates])
        for kind, sign, words in (
            ("nearest", -1, draw.choice(("nearest to", "closest to"))),
            ("farthest", 1, "farthest from"),
        ):
            if (best := _clear_winner(sign * centres, sign * edges)) is not None:
                phrase = f"the {name} {words} the {anchor.name}"
                yield Referent(kind, phrase, candidates[best], (anchor.name,))
    pairs = list(itertools.combinations(anchors, 2))
    for first, second in draw.sample(pairs, min(len(pairs), _PAIRS_TRIED)):
        if (best := _only_one_between(candidates, first, second)) is not None:
            phrase = f"the {name} between the {first.name} and the {second.name}"
            yield Referent("between", phrase, candidates[best], (first.name, second.name))


def _between_edges(first: Thing, second: Thing) -> float:
    apart = np.abs([first.x - second.x, first.y - second.y]) - first.reach - second.reach
    return float(np.linalg.norm(apart.clip(min=0)))


def _clear_winner(*measures: np.ndarray) -> int | None:
    best = int(measures[0].argmax())
    return best if all((each > each[best] - MARGIN).sum() == 1 for each in measures) else None


def _only_one_between(candidates: list[Thing], first: Thing, second: Thing) -> int | None:
    """One is on the line, and every other is past an end of it or far to one side."""
    if (length := first.distance(second)) < 4 * MARGIN:
        return None
    along = np.array([second.x - first.x, second.y - first.y]) / length
    offsets = np.array([(thing.x - first.x, thing.y - first.y) for thing in candidates])
    share, aside = offsets @ along / length, np.abs(offsets @ (-along[1], along[0]))
    on_line = (np.abs(share - 0.5) <= 0.35) & (aside <= min(1.5, length / 6))
    doubtful = (np.abs(share - 0.5) <= 0.5 + MARGIN / length) & (aside <= max(4, length / 2))
    return int(on_line.argmax()) if on_line.sum() == doubtful.sum() == 1 else None
