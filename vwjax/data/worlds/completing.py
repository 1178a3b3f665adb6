"""Completes the oracle's plan, until it is a good place of its theme.

A seed world has one of each defining part, and a construction needs them in fitting amounts. So
the plan gains what is short, and loses whatever the checks blame.
"""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from vwjax.data.everyday import everyday_asset
from vwjax.data.library import Library
from vwjax.data.places import place_of, rivals_among
from vwjax.data.themes import Amount, Theme
from vwjax.data.traits import roles_of
from vwjax.data.worlds.place_rules import place_marks
from vwjax.data.worlds.plot import facing
from vwjax.data.worlds.site import Site, Thing
from vwjax.verifier.places.contents import count_asked
from vwjax.verifier.traits import Role

_ROUNDS = 14
_FILLERS, _SPOTS_TRIED = 4, 8  # objects that one round adds to empty land, and spots for each
_DOORSTEP, _JOINT, _AISLE, _RAISED = 2.4, 0.2, 1.0, 0.25  # metres
_DROPPED_FOR = ("native", "sound", "afloat", "clear", "facing")


def completed(
    things: Sequence[Thing],
    ground: Sequence[Thing],
    side: float,
    theme: Theme,
    library: Library,
    smallest: Callable[[Thing], Thing],
) -> list[Thing]:
    """Returns the objects, which have their everyday names, as a place that gets full marks. If it
    finds none, they are returned as they were. `ground` is the seed world's own, and `smallest`
    gives the least that the oracle may add in an object's place."""
    place, rivals = place_of(theme, library), rivals_among([theme], library)
    draw, now = random.Random(f"{theme.name} {side} {len(things)}"), list(things)
    for _ in range(_ROUNDS):
        scores, blame = place_marks(now, side, place, rivals, library)
        if min(scores.values()) == 1:
            scores, blame = place_marks(list(map(smallest, now)), side, place, rivals, library)
        if min(scores.values()) == 1:
            return now
        worst = np.max([blame[name] for name in _DROPPED_FOR], 0) > 0
        askew = np.zeros_like(worst)
        if not worst.any():
            askew, surplus = (_every_other(blame[name] > 0) for name in ("orderly", "varied"))
            worst = askew | surplus
        builder = _Builder(_without(now, worst), ground, side, theme, library, draw)
        builder.put_straight([now[each] for each in np.flatnonzero(askew) if not now[each].z])
        for amount in theme.needed:
            builder.top_up(amount)
        if scores["used"] < 1 or scores["mixed"] < 1:
            builder.fill()
        now = builder.things
    return list(things)


def _every_other(chosen: np.ndarray) -> np.ndarray:
    return chosen & (np.cumsum(chosen) % 2 == 1)


def _without(things: list[Thing], dropped: np.ndarray) -> list[Thing]:
    """Leaves out the dropped objects, and whatever stands on them."""
    gone = Site(((0, 0), (0, 0)), [each for each, out in zip(things, dropped, strict=True) if out])
    return [
        each
        for each, out in zip(things, dropped, strict=True)
        if not (out or (each.z > _RAISED and gone.touching(each, 0)))
    ]


class _Builder:
    def __init__(
        self,
        things: list[Thing],
        ground: Sequence[Thing],
        side: float,
        theme: Theme,
        library: Library,
        draw: random.Random,
    ) -> None:
        self.things, self._side, self._theme = things, side, theme
        self._library, self._draw = library, draw
        self._site = Site(((0, 0), (side, side)))
        for piece in (each for each in ground if each.name != theme.floor):
            self._site.reserve(piece)
        for thing in (each for each in things if self._entity(each) not in theme.ground):
            self._take_room(thing)

    def put_straight(self, things: list[Thing]) -> None:
        """Puts buildings back where they were, in line with the plot. Each is turned toward the
        nearest other building, since two that face each other make a street."""
        doors = [each for each in self.things if self._roles(each) & Role.DOOR]
        for thing in (each for each in things if doors and self._roles(each) & Role.DOOR):
            other = min(doors, key=thing.distance)
            turned = replace(thing, yaw=facing((other.x - thing.x, other.y - thing.y), 90))
            if turned.yaw != thing.yaw and self._site.fits(turned):
                self._keep(turned)

    def top_up(self, amount: Amount) -> None:
        own = [each for each in self.things if self._entity(each) in amount.names]
        short = int(count_asked(np.array(amount.number), self._side)) - len(own)
        if amount.cover:
            covered = sum(each.size[0] * each.size[1] for each in own)
            short = int(covered < amount.cover * self._side**2)
        names = [name for name in self._theme.entities if name in amount.names]
        entities = self._repeatable(names)
        for _ in range(short if entities else 0):
            spots = (each for _ in range(4) for each in self._spots(self._draw.choice(entities)))
            if found := next(filter(self._site.fits, spots), None):
                self._keep(found)

    def fill(self) -> None:
        """Adds a few objects where the land is emptiest. A building comes with one that faces
        it."""
        entities = self._repeatable(self._theme.wild or self._theme.entities)
        for _ in range(_FILLERS if entities else 0):
            model = self._model(self._draw.choice(entities))
            tried = (self._site.spot(model, self._draw) for _ in range(_SPOTS_TRIED) if model)
            if spots := [each for each in tried if each]:
                self._keep(found := max(spots, key=self._room_at))
                if self._roles(found) & Role.DOOR and self._site.fits(_opposite(found)):
                    self._keep(_opposite(found))

    def _room_at(self, spot: Thing) -> float:
        standing = (each for each in self.things if self._entity(each) not in self._theme.ground)
        return min(map(spot.distance, standing), default=0)

    def _repeatable(self, stacks: Sequence[str]) -> list[str]:
        return [
            each for each in stacks if " + " not in each and each not in self._theme.one_of_a_kind
        ]

    def _model(self, entity: str) -> Thing | None:
        """Returns an object of that kind, like one that is there if any is."""
        if alike := [each for each in self.things if self._entity(each) == entity and not each.z]:
            return replace(alike[0], yaw=0)
        name = f"snowy {entity}" if self._theme.style == "snowy" else entity
        asset = everyday_asset(self._library, name)
        return Thing.of(name, asset) if asset else None

    def _keep(self, thing: Thing) -> None:
        self.things.append(thing)
        self._take_room(thing)

    def _spots(self, entity: str) -> Iterator[Thing]:
        """Yields positions for one more object. A building extends a row of its kind, or faces
        one."""
        alike = [each for each in self.things if self._entity(each) == entity and not each.z]
        roles = self._roles(alike[0]) if alike else Role(0)
        is_wild = roles & Role.NATURAL and entity in self._theme.wild
        for model in self._draw.sample(alike, 0 if is_wild else len(alike)):
            pitch = model.size[0] + (_JOINT if roles & Role.BARRIER else _AISLE)
            yield from (_shifted(model, way * math.ceil(10 * pitch) / 10, 0) for way in (1, -1))
        yield from map(_opposite, alike if roles & Role.DOOR else ())
        if first := self._model(entity):
            yaw = 0 if is_wild else self._draw.randrange(0, 360, 90)
            yield from filter(None, [self._site.spot(replace(first, yaw=yaw), self._draw)])

    def _take_room(self, thing: Thing) -> None:
        self._site.reserve(thing)
        if self._roles(thing) & Role.DOOR:
            step = _shifted(thing, 0, (thing.size[1] + _DOORSTEP) / 2)
            self._site.reserve(replace(step, size=(_DOORSTEP, _DOORSTEP, 0)))

    def _entity(self, thing: Thing) -> str:
        assert thing.asset is not None
        return self._library.card_of(thing.asset).entity

    def _roles(self, thing: Thing) -> Role:
        assert thing.asset is not None
        return roles_of(self._entity(thing), thing.asset)


def _opposite(building: Thing) -> Thing:
    across = _shifted(building, 0, building.size[1] + 2 * _DOORSTEP)
    return replace(across, yaw=(building.yaw + 180) % 360)


def _shifted(thing: Thing, across: float, ahead: float) -> Thing:
    cos, sin = math.cos(math.radians(thing.yaw)), math.sin(math.radians(thing.yaw))
    x, y = thing.x + cos * across - sin * ahead, thing.y + sin * across + cos * ahead
    return thing.at(round(x, 2), round(y, 2))
