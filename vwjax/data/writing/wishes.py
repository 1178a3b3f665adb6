"""What an open-ended request asks for. A wish adds its constraints and its rubric to a draft, with
the oracle's steps that meet them. A constraint never demands more than the request's words do."""

import math
import random
from collections.abc import Sequence
from typing import TypeVar

from vwjax.data.case import Step
from vwjax.data.worlds.site import Rectangle, Site, Thing, around
from vwjax.data.writing.draft import Draft
from vwjax.utils.files import JsonObject

NEAR = 4.0  # metres between two objects' edges, at most, for "near"
LOOSE = {"loose": True}  # for what a request gives in words, and not in numbers
_ORACLE_GAP = 2.5
_REGIONS = {
    "the left half": ((0, 0), (0.5, 1)),
    "the right half": ((0.5, 0), (1, 1)),
    "the back half": ((0, 0), (1, 0.5)),
    "the front half": ((0, 0.5), (1, 1)),
    "the back-left quarter": ((0, 0), (0.5, 0.5)),
    "the back-right quarter": ((0.5, 0), (1, 0.5)),
    "the front-left quarter": ((0, 0.5), (0.5, 1)),
    "the front-right quarter": ((0.5, 0.5), (1, 1)),
}
_PATCHES = {
    "the back-left corner": (0, 0),
    "the middle of the back edge": (1, 0),
    "the back-right corner": (2, 0),
    "the middle of the left edge": (0, 1),
    "the centre": (1, 1),
    "the middle of the right edge": (2, 1),
    "the front-left corner": (0, 2),
    "the middle of the front edge": (1, 2),
    "the front-right corner": (2, 2),
}
_BORDER = 0.01  # metres; or an object on a border would stand in the regions on both sides of it


class UnmetError(Exception):
    """This world has no room or no object for the wish. Another draft is tried."""


Option = TypeVar("Option")


def pick(draw: random.Random, options: Sequence[Option]) -> Option:
    if not options:
        raise UnmetError
    return draw.choice(options)


def regions(site: Site) -> dict[str, Rectangle]:
    """Returns the halves and quarters of the map, by their words."""
    return {words: _part_of(site, shares) for words, shares in _REGIONS.items()}


def patch(site: Site, draw: random.Random) -> tuple[str, Rectangle]:
    """Picks a ninth of the map, for a wish that is otherwise too easy to guess."""
    words, (column, row) = draw.choice(list(_PATCHES.items()))
    return words, _part_of(site, ((column / 3, row / 3), ((column + 1) / 3, (row + 1) / 3)))


def _part_of(site: Site, shares: Rectangle) -> Rectangle:
    def along(axis: int, share: float, inward: int) -> float:
        low, high = (corner[axis] for corner in site.bounds)
        return round(low + share * (high - low) + inward * _BORDER * (0 < share < 1), 4)

    (left, back), (right, front) = shares
    return (along(0, left, 1), along(1, back, 1)), (along(0, right, -1), along(1, front, -1))


def is_inside(thing: Thing, zone: Rectangle) -> bool:
    return zone[0][0] <= thing.x <= zone[1][0] and zone[0][1] <= thing.y <= zone[1][1]


def free_spot(
    site: Site, thing: Thing, draw: random.Random, zone: Rectangle | None, near: Thing | None
) -> Thing:
    """Finds a free spot in a zone or near an object. It is near enough for any variant of either
    asset, since the oracle takes what a search finds."""
    for _ in range(4):
        spot = site.spot(thing, draw, around(near, _ORACLE_GAP + thing.radius) if near else zone)
        if spot and (near is None or spot.gap(near) <= _ORACLE_GAP - 0.5):
            return spot
    raise UnmetError


def add(
    draft: Draft,
    site: Site,
    thing: Thing,
    count: int,
    draw: random.Random,
    *,
    zone: Rectangle | None = None,
    near: Thing | None = None,
) -> None:
    for _ in range(count):
        spot = site.put(free_spot(site, thing, draw, zone, near))
        place = (int(spot.x), int(spot.y))
        draft.solution.append(Step("add", spot.name, None, place, f"x {place[0]}, y {place[1]}"))


def instance_id(draft: Draft, thing: Thing, seed_size: int) -> int:
    """Returns an object's id in a draft. Ids count from 1 through the seed's elements that the
    draft keeps, and then its extra ones."""
    if thing in draft.extra:
        return seed_size - len(draft.without) + draft.extra.index(thing) + 1
    return thing.index - sum(index < thing.index for index in draft.without) + 1


def counting(entities: Sequence[str], least: float, most: float = math.inf) -> JsonObject:
    if most == 0:
        return {"type": "absent", "entities": list(entities)}
    if (least, most) == (1, math.inf):
        return {"type": "present", "entities": list(entities)}
    return {"type": "count", "entities": list(entities), **_bounds(least, most)}


def nearness(entity: str, anchor: str, least: int, most: float = math.inf) -> JsonObject:
    place = {"to": anchor, "within": NEAR} | LOOSE
    return {"type": "near", "entities": [entity], **place, **_bounds(least, most)}


def insideness(
    entities: Sequence[str], zone: Rectangle, least: int, most: float = math.inf
) -> JsonObject:
    corners = [list(corner) for corner in zone]
    place = {"zone": corners} | LOOSE
    return {"type": "inside", "entities": list(entities), **place, **_bounds(least, most)}


def _bounds(least: float, most: float) -> dict[str, float]:
    return {"least": least} | ({} if most == math.inf else {"most": most})
