"""What the types of open-ended refinement query share: the wishes that they are made of."""

import math
import random

import numpy as np

from vwjax.data import maps
from vwjax.data.case import Step
from vwjax.data.everyday import variants_of
from vwjax.data.traits import roles_of
from vwjax.data.worlds.site import Thing
from vwjax.data.writing import wishes
from vwjax.data.writing.draft import Draft, Seed
from vwjax.data.writing.referents import landmarks
from vwjax.data.writing.wishes import LOOSE, NEAR, UnmetError, pick
from vwjax.data.writing.wording import Wording, templates
from vwjax.data.writing.words import plural
from vwjax.utils.files import JsonObject
from vwjax.verifier.traits import Role

_MOST_REMOVED = 8
_MOST_ADDED = 8  # that "a few" or "some" can mean
_MOST_FOR_A_NEED = 12
_NAMED_SHARE = 1 / 3  # of the aims and complaints, which name an object in place of a need


class Refinement:
    """Drafts one request to change a seed world. A method for a wish adds its constraints and the
    oracle's steps to the draft, and returns its words. No name is used by two wishes."""

    def __init__(self, seed: Seed, draw: random.Random) -> None:
        self.draft = Draft()
        self.seed, self.draw, self.site = seed, draw, seed.site.copy()
        self.say = Wording(seed.record.split, draw)
        self._names = [name for name in seed.distinct_names if not self._floats(name)]
        self._may_change: list[str] = []

    def finish(self, text: str) -> Draft:
        self.draft.text = text
        self.draft.constraints.append({"type": "untouched", "except": self._may_change})
        self.draft.rubric.append("Whatever the request does not concern is left as it was.")
        return self.draft

    def add_near(self) -> str:
        anchor = self._landmark()
        name = self.take(self.addable())
        there = sum(thing.gap(anchor) <= NEAR + 0.01 for thing in self.site.named(name))
        self.add(name, self.draw.randint(2, 3), near=anchor)
        self.draft.constraints.append(
            wishes.nearness(
                self.entity(name), self.entity(anchor.name), there + 2, there + _MOST_ADDED
            )
        )
        return self._noted(
            "add_near", names="more " * bool(there) + plural(name), anchor=anchor.name
        )

    def add_in(self) -> str:
        name = self.take(self.addable())
        words, zone = self.draw.choice(list(wishes.regions(self.site).items()))
        there = sum(wishes.is_inside(thing, zone) for thing in self.site.named(name))
        self.add(name, self.draw.randint(2, 3), zone=zone)
        self.draft.constraints.append(
            wishes.insideness([self.entity(name)], zone, there + 2, there + _MOST_ADDED)
        )
        return self._noted("add_in", names="more " * bool(there) + plural(name), where=words)

    def thin(self) -> str:
        name = self.take(self.removable(3, 2 * _MOST_REMOVED))
        self.halve(name)
        return self._noted("thin", names=plural(name))

    def clear(self) -> str:
        name = self.take(self.removable(2, _MOST_REMOVED))
        self.delete(self.site.named(name))
        self.draft.constraints.append(wishes.counting([self.entity(name)], 0, 0) | LOOSE)
        return self._noted("clear", names=plural(name))

    def bring(self) -> str:
        anchor = self._landmark()
        far = [n for n in self.removable(1, 1) if self.site.named(n)[0].gap(anchor) > NEAR + 2]
        (thing,) = self.site.named(self.take(far))
        spot = wishes.free_spot(self.site, thing, self.draw, None, anchor)
        self.site.reserve(spot)
        offset = (round(spot.x - thing.x, 4), round(spot.y - thing.y, 4))
        self.draft.solution.append(Step("translate", thing.name, self._id(thing), offset))
        self._may_change.append(entity := self.entity(thing.name))
        self.draft.constraints.append(wishes.nearness(entity, self.entity(anchor.name), 1, 1))
        self.draft.constraints.append(wishes.counting([entity], 1, 1))
        return self._noted("bring", name=thing.name, anchor=anchor.name)

    def need(self, wordings: str) -> str:
        """Adds a wish that gives an aim for one part of the map, or a complaint of what it
        lacks."""
        draw, (where, zone) = self.draw, wishes.patch(self.site, self.draw)
        if (needs := self._needs()) and draw.random() > _NAMED_SHARE:
            need, entities, offered = pick(draw, needs)
            name = pick(draw, offered)
        else:
            name, need = self.take(self.addable()), templates()
            entities = [self.entity(name)]
        least, fitting = need[wordings]["least"], (need | need[wordings])["companions"].split(", ")
        there = sum(wishes.is_inside(thing, zone) for thing in self._of_entities(entities))
        if (there and wordings == "lacks") or self._is_under_water(np.mean(zone, 0).tolist()):
            raise UnmetError
        wanted = wishes.insideness(entities, zone, there + least, there + _MOST_FOR_A_NEED)
        companions = [each for each in fitting if each in variants_of(self.seed.library)]
        self.draft.constraints.append(wanted | {"companions": companions})
        self.add(name, max(least, draw.randint(2, 3)), zone=zone)
        text = self.say(wordings, need, where=where, name=name, names=plural(name))
        self.draft.rubric.append(f"What was added to {where} answers this: {text}")
        return text

    def _noted(self, kind: str, **fields: str) -> str:
        wish = self.say(kind, None, **fields)
        self.draft.rubric.append(f"This is done, and looks natural: {wish}.")
        return wish

    def spoil(self, thing: Thing, count: int) -> None:
        for _ in range(count):
            spot = self.site.planted(thing, self.draw)
            if spot is None or not self.seed.would_show(spot):
                raise UnmetError
            self.draft.extra.append(self.site.put(spot))

    def halve(self, name: str, may_clear: bool = False) -> None:
        """Asks to thin objects out. A third must go so that it shows, and a fifth must stay unless
        clearing is allowed."""
        things = self.site.named(name)
        self.delete(self.draw.sample(things, len(things) // 2))
        bounds = (0 if may_clear else math.ceil(len(things) / 5), 2 * len(things) // 3)
        self.draft.constraints.append(wishes.counting([self.entity(name)], *bounds) | LOOSE)

    def add(self, name: str, count: int, **where: object) -> None:
        thing = self.seed.offers[name]
        wishes.add(self.draft, self.site, thing, count, self.draw, **where)  # type: ignore[arg-type]

    def delete(self, things: list[Thing]) -> None:
        """Deletes objects but keeps their ground taken, so that the order of the oracle's steps
        does not matter."""
        self.draft.solution += [Step("delete", thing.name, self._id(thing)) for thing in things]
        self._may_change += list(dict.fromkeys(self.seed.entity(each) or "" for each in things))

    def _id(self, thing: Thing) -> int:
        return wishes.instance_id(self.draft, thing, len(list(maps.elements(self.seed.record.map))))

    def take(self, names: list[str]) -> str:
        self._names.remove(name := pick(self.draw, names))
        return name

    def _landmark(self) -> Thing:
        names = [
            thing.name for thing in landmarks(self.site, self._names) if self._is_lifelike(thing)
        ]
        return self.site.named(self.take(names))[0]

    def _is_lifelike(self, thing: Thing) -> bool:
        """Whether an object is near its asset's size, as constraints require."""
        own = thing.asset.size if thing.asset else (math.nan,) * 3
        return all(b / 2 <= a <= 2 * b for a, b in zip(thing.size, own, strict=True))

    def entity(self, name: str) -> str:
        thing = next(iter(self.site.named(name)), None) or self.seed.offers[name]
        return self.seed.entity(thing) or ""

    def _floats(self, name: str) -> bool:
        """Whether a name is that of a boat or the like. Wishes are only about dry land."""
        thing = next(iter(self.site.named(name)), None) or self.seed.offers[name]
        return bool(self._roles(thing) & Role.AFLOAT)

    def _is_under_water(self, point: list[float]) -> bool:
        there = self.site.touching(Thing("", None, point[0], point[1], (0, 0, 0)))
        return any(each and self._roles(each) & Role.WATER for each in there)

    def _roles(self, thing: Thing) -> Role:
        return roles_of(self.seed.entity(thing) or "", thing.asset) if thing.asset else Role(0)

    def _of_entities(self, entities: list[str]) -> list[Thing]:
        return [thing for thing in self.site.things if self.seed.entity(thing) in entities]

    def addable(self) -> list[str]:
        offered = (self.seed.offers[n] for n in self._names if n in self.seed.record.offers)
        modest = [thing.name for thing in offered if not thing.exempt]
        modest.sort(key=lambda name: self.seed.offers[name].radius)
        modest = modest[: math.ceil(0.7 * len(modest))]
        return [name for name in modest if all(map(self._is_lifelike, self.site.named(name)))]

    def removable(self, least: int, most: int, offered: bool = False) -> list[str]:
        def is_fit(name: str) -> bool:
            things = self.site.named(name)
            counts = least <= len(things) <= most and (
                not offered or name in self.seed.record.offers
            )
            return counts and all(self.site.is_loose(t) and self._is_lifelike(t) for t in things)

        return list(filter(is_fit, self._names))

    def _needs(self) -> list[tuple[JsonObject, list[str], list[str]]]:
        """Returns the needs that an offered asset would meet, each with its entities and the
        offered names."""
        known, found = variants_of(self.seed.library), []
        for need in templates()["needs"].values():
            entities = [name for name in need["entities"].split(", ") if name in known]
            offered = [name for name in entities if name in self.seed.record.offers]
            offered = [name for name in offered if not self.seed.offers[name].exempt]
            is_free = not set(entities) & set(self._may_change)
            if offered and is_free and all(map(self._is_lifelike, self._of_entities(entities))):
                found.append((need, entities, offered))
        return found
