"""Open-ended requests to change a seed world, or a copy of it that has been spoilt on purpose."""

import math
import random

import numpy as np

from vwjax.data import maps
from vwjax.data.writing import wishes
from vwjax.data.writing.draft import Draft, Seed
from vwjax.data.writing.referents import landmarks
from vwjax.data.worlds.site import Thing
from vwjax.data.writing.wishes import LOOSE, NEAR, UnmetError, pick
from vwjax.data.writing.wording import Wording, templates
from vwjax.data.writing.words import a, counted, listed, plural, sentence
from vwjax.data.case import Step
from vwjax.data.everyday import variants_of
from vwjax.data.traits import roles_of
from vwjax.utils.files import JsonObject
from vwjax.verifier.traits import Role

_MOST_REMOVED = 8
_MOST_ADDED = 8  # that "a few" or "some" can mean
_MOST_FOR_A_NEED = 12
_NAMED_SHARE = 1 / 3  # of the aims and complaints, which name a thing in place of a need


class Refinement:
    """Each public method writes one type of query. No name is used by two of its wishes."""

    def __init__(self, seed: Seed, draw: random.Random) -> None:
        self.draft = Draft()
        self._seed, self._draw, self._site = seed, draw, seed.site.copy()
        self._say = Wording(seed.record.split, draw)
        self._names = [name for name in seed.distinct_names if not self._floats(name)]
        self._may_change: list[str] = []

    def fuzzy_edit(self) -> Draft:
        # A removal has few possible answers, so more of them would pay a policy that guesses.
        weights = {
            self._add_near: 3,
            self._add_in: 3,
            self._thin: 1,
            self._clear: 1,
            self._bring: 2,
        }
        (wish,) = self._draw.choices(list(weights), list(weights.values()))
        return self._finish(sentence(wish()))

    def critique(self) -> Draft:
        """A misfit or clutter shows in the world itself, so it could be mended without reading
        the request. Every critique therefore also says what one part of the map lacks."""
        flaw = self._draw.choice((None, self._misfit, self._clutter))
        complaints = [flaw()] if flaw else []
        self.draft.constraints = [each | {"evident": True} for each in self.draft.constraints]
        complaints.append(self._need("lacks"))
        self._draw.shuffle(complaints)
        return self._finish(" ".join([*complaints, self._say("fix")]))

    def guidance(self) -> Draft:
        return self._finish(self._need("aims"))

    def restatement(self) -> Draft:
        """Lists what the scene should hold. Some of it is already so."""
        draw, phrases = self._draw, []
        changes = [draw.choice((-1, 1, 2)), draw.choice((-2, -1, 1)), 0, 0][: draw.randint(3, 4)]
        names = [self._take(self._removable(1, 6, offered=True)) for _ in changes]
        for name, change in zip(names, changes, strict=True):
            wanted = max(len(self._site.named(name)) + change, 0)
            self._delete(self._site.named(name)[wanted:])
            self._add(name, max(change, 0))
            self.draft.constraints.append(wishes.counting([self._entity(name)], wanted, wanted))
            phrases.append(counted(wanted, name))
        draw.shuffle(phrases)
        self.draft.rubric += [
            f"It ends with {each}, no more and no fewer."
            if each[:3] != "no "
            else f"It ends with {each}."
            for each in phrases
        ]
        place = a(self._seed.record.theme)
        return self._finish(self._say("restate", place=place, things=listed(phrases)))

    def complex_description(self) -> Draft:
        draw = self._draw
        chosen = [self._add_near, self._add_in, draw.choice((self._thin, self._clear))]
        chosen += [self._bring] * (draw.random() < 0.4)
        parts = [sentence(wish()) for wish in draw.sample(chosen, len(chosen))]
        opening = self._say("rework", theme=self._seed.record.theme)
        return self._finish(" ".join([opening, *parts, self._say("keep")]))

    def _finish(self, text: str) -> Draft:
        self.draft.text = text
        self.draft.constraints.append({"type": "untouched", "except": self._may_change})
        self.draft.rubric.append("Whatever the request does not concern is left as it was.")
        return self.draft

    def _add_near(self) -> str:
        anchor = self._landmark()
        name = self._take(self._addable())
        there = sum(thing.gap(anchor) <= NEAR + 0.01 for thing in self._site.named(name))
        self._add(name, self._draw.randint(2, 3), near=anchor)
        self.draft.constraints.append(
            wishes.nearness(
                self._entity(name), self._entity(anchor.name), there + 2, there + _MOST_ADDED
            )
        )
        return self._noted(
            "add_near", names="more " * bool(there) + plural(name), anchor=anchor.name
        )

    def _add_in(self) -> str:
        name = self._take(self._addable())
        words, zone = self._draw.choice(list(wishes.regions(self._site).items()))
        there = sum(wishes.is_inside(thing, zone) for thing in self._site.named(name))
        self._add(name, self._draw.randint(2, 3), zone=zone)
        self.draft.constraints.append(
            wishes.insideness([self._entity(name)], zone, there + 2, there + _MOST_ADDED)
        )
        return self._noted("add_in", names="more " * bool(there) + plural(name), where=words)

    def _thin(self) -> str:
        name = self._take(self._removable(3, 2 * _MOST_REMOVED))
        self._halve(name)
        return self._noted("thin", names=plural(name))

    def _clear(self) -> str:
        name = self._take(self._removable(2, _MOST_REMOVED))
        self._delete(self._site.named(name))
        self.draft.constraints.append(wishes.counting([self._entity(name)], 0, 0) | LOOSE)
        return self._noted("clear", names=plural(name))

    def _bring(self) -> str:
        anchor = self._landmark()
        far = [n for n in self._removable(1, 1) if self._site.named(n)[0].gap(anchor) > NEAR + 2]
        (thing,) = self._site.named(self._take(far))
        spot = wishes.free_spot(self._site, thing, self._draw, None, anchor)
        self._site.reserve(spot)
        offset = (round(spot.x - thing.x, 4), round(spot.y - thing.y, 4))
        self.draft.solution.append(Step("translate", thing.name, self._id(thing), offset))
        self._may_change.append(entity := self._entity(thing.name))
        self.draft.constraints.append(wishes.nearness(entity, self._entity(anchor.name), 1, 1))
        self.draft.constraints.append(wishes.counting([entity], 1, 1))
        return self._noted("bring", name=thing.name, anchor=anchor.name)

    def _need(self, wordings: str) -> str:
        """An aim for one part of the map, or a complaint of what it lacks."""
        draw, (where, zone) = self._draw, wishes.patch(self._site, self._draw)
        if (needs := self._needs()) and draw.random() > _NAMED_SHARE:
            need, entities, offered = pick(draw, needs)
            name = pick(draw, offered)
        else:
            name, need = self._take(self._addable()), templates()
            entities = [self._entity(name)]
        least, fitting = need[wordings]["least"], (need | need[wordings])["companions"].split(", ")
        there = sum(wishes.is_inside(thing, zone) for thing in self._of_entities(entities))
        if (there and wordings == "lacks") or self._is_under_water(np.mean(zone, 0).tolist()):
            raise UnmetError
        wanted = wishes.insideness(entities, zone, there + least, there + _MOST_FOR_A_NEED)
        companions = [each for each in fitting if each in variants_of(self._seed.library)]
        self.draft.constraints.append(wanted | {"companions": companions})
        self._add(name, max(least, draw.randint(2, 3)), zone=zone)
        text = self._say(wordings, need, where=where, name=name, names=plural(name))
        self.draft.rubric.append(f"What was added to {where} answers this: {text}")
        return text

    def _misfit(self) -> str:
        name = pick(self._draw, self._seed.theme.misfits)
        asset = self._draw.choice(variants_of(self._seed.library)[name])
        self._spoil(Thing.of(name, asset), 1)
        self._delete(self.draft.extra)
        self.draft.constraints.append(wishes.counting([name], 0, 0))
        self.draft.rubric.append(f"The {name}, which does not belong, is gone.")
        return self._say("misfit", place=a(self._seed.record.theme))

    def _clutter(self) -> str:
        name = self._take([name for name in self._addable() if len(self._site.named(name)) <= 4])
        if not all(map(self._site.is_loose, self._site.named(name))):
            raise UnmetError
        self._spoil(self._seed.offers[name], self._draw.randint(4, 7))
        self._halve(name, may_clear=True)
        self.draft.rubric.append(f"There are clearly fewer {plural(name)}.")
        return self._say("clutter", names=plural(name))

    def _noted(self, kind: str, **fields: str) -> str:
        wish = self._say(kind, None, **fields)
        self.draft.rubric.append(f"This is done, and looks natural: {wish}.")
        return wish

    def _spoil(self, thing: Thing, count: int) -> None:
        for _ in range(count):
            spot = self._site.planted(thing, self._draw)
            if spot is None or not self._seed.would_show(spot):
                raise UnmetError
            self.draft.extra.append(self._site.put(spot))

    def _halve(self, name: str, may_clear: bool = False) -> None:
        """Asks to thin things out. A third must go so that it shows, and a fifth must stay unless
        clearing is allowed."""
        things = self._site.named(name)
        self._delete(self._draw.sample(things, len(things) // 2))
        bounds = (0 if may_clear else math.ceil(len(things) / 5), 2 * len(things) // 3)
        self.draft.constraints.append(wishes.counting([self._entity(name)], *bounds) | LOOSE)

    def _add(self, name: str, count: int, **where: object) -> None:
        thing = self._seed.offers[name]
        wishes.add(self.draft, self._site, thing, count, self._draw, **where)  # type: ignore[arg-type]

    def _delete(self, things: list[Thing]) -> None:
        """Deletes things but keeps their ground taken, so that the order of the oracle's steps does
        not matter."""
        self.draft.solution += [Step("delete", thing.name, self._id(thing)) for thing in things]
        self._may_change += list(dict.fromkeys(self._seed.entity(each) or "" for each in things))

    def _id(self, thing: Thing) -> int:
        return wishes.instance_id(
            self.draft, thing, len(list(maps.elements(self._seed.record.map)))
        )

    def _take(self, names: list[str]) -> str:
        self._names.remove(name := pick(self._draw, names))
        return name

    def _landmark(self) -> Thing:
        names = [
            thing.name for thing in landmarks(self._site, self._names) if self._is_lifelike(thing)
        ]
        return self._site.named(self._take(names))[0]

    def _is_lifelike(self, thing: Thing) -> bool:
        """Constraints do not count a thing that is far from its asset's size."""
        own = thing.asset.size if thing.asset else (math.nan,) * 3
        return all(b / 2 <= a <= 2 * b for a, b in zip(thing.size, own, strict=True))

    def _entity(self, name: str) -> str:
        thing = next(iter(self._site.named(name)), None) or self._seed.offers[name]
        return self._seed.entity(thing) or ""

    def _floats(self, name: str) -> bool:
        """No wish is about a boat, since wishes are for dry land."""
        thing = next(iter(self._site.named(name)), None) or self._seed.offers[name]
        return bool(self._roles(thing) & Role.AFLOAT)

    def _is_under_water(self, point: list[float]) -> bool:
        there = self._site.touching(Thing("", None, point[0], point[1], (0, 0, 0)))
        return any(each and self._roles(each) & Role.WATER for each in there)

    def _roles(self, thing: Thing) -> Role:
        return roles_of(self._seed.entity(thing) or "", thing.asset) if thing.asset else Role(0)

    def _of_entities(self, entities: list[str]) -> list[Thing]:
        return [thing for thing in self._site.things if self._seed.entity(thing) in entities]

    def _addable(self) -> list[str]:
        offered = (self._seed.offers[n] for n in self._names if n in self._seed.record.offers)
        modest = [thing.name for thing in offered if not thing.exempt]
        modest.sort(key=lambda name: self._seed.offers[name].radius)
        modest = modest[: math.ceil(0.7 * len(modest))]
        return [name for name in modest if all(map(self._is_lifelike, self._site.named(name)))]

    def _removable(self, least: int, most: int, offered: bool = False) -> list[str]:
        def is_fit(name: str) -> bool:
            things = self._site.named(name)
            counts = least <= len(things) <= most and (
                not offered or name in self._seed.record.offers
            )
            return counts and all(self._site.is_loose(t) and self._is_lifelike(t) for t in things)

        return list(filter(is_fit, self._names))

    def _needs(self) -> list[tuple[JsonObject, list[str], list[str]]]:
        """Returns the needs that an offered asset would meet, each with its entities and the
        offered names."""
        known, found = variants_of(self._seed.library), []
        for need in templates()["needs"].values():
            entities = [name for name in need["entities"].split(", ") if name in known]
            offered = [name for name in entities if name in self._seed.record.offers]
            offered = [name for name in offered if not self._seed.offers[name].exempt]
            is_free = not set(entities) & set(self._may_change)
            if offered and is_free and all(map(self._is_lifelike, self._of_entities(entities))):
                found.append((need, entities, offered))
        return found
