"""Precise edits of one to four steps, for the benchmark and for generated cases alike.

No name that a step depends on is used by another, so a step means the same before and after the
others.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

from vwjax.data.case import DIRECTIONS, EDIT_KINDS, EditKind
from vwjax.data.criteria import Added, Criterion, Deleted, Moved, Rotated
from vwjax.data.queries import TRAINING_SPLITS
from vwjax.data.tasks import sight
from vwjax.data.worlds.site import Site, Thing
from vwjax.data.writing.definitions import QueryType
from vwjax.data.writing.draft import Draft, Seed
from vwjax.data.writing.phrasing import ANGLES, HELD_OUT, TURNS, VARIED, Style
from vwjax.data.writing.referents import Referent, landmarks, spatial_referents
from vwjax.data.writing.wishes import UnmetError
from vwjax.data.writing.words import a, sentence

_STEP_WEIGHTS = {1: 45, 2: 28, 3: 16, 4: 11}
MAX_STEPS = max(_STEP_WEIGHTS)
_SIGHT_TRIED = 0.55  # of queries; a large world has nothing that is big enough in its views
_PREFERRED = {"between": 6, "nearest": 3, "extreme": 2, "farthest": 1}
_ANCHORS = {"coordinates": 0, "offset": 1, "midway": 2}
_PLACES = ("coordinates", "offset", "offset", "offset", "midway")
_TRIES = 12
# Not "in front of", which could mean the anchor's own front.
_SIDES = {
    "right": "to the right of",
    "left": "to the left of",
    "forward": "forward of",
    "back": "back from",
}


@dataclass(frozen=True)
class _Step:
    referent: Referent
    criterion: Criterion
    words: dict[str, object]  # for its wording
    reason: str = ""  # where the oracle gets an add's place from


def draft(seed: Seed, draw: random.Random) -> Draft:
    counts = range(1, min(seed.most_edits or MAX_STEPS, MAX_STEPS) + 1)
    (count,) = draw.choices(counts, [_STEP_WEIGHTS[each] for each in counts])
    kinds = draw.choices(EDIT_KINDS, k=count)
    style = seed.style or (VARIED if seed.record.split in TRAINING_SPLITS else HELD_OUT)
    request = PreciseRequest(seed.site.copy(), seed.distinct_names, seed.offers, style, draw)
    tries_sight = seed.takes_twins and kinds[0] != "add" and draw.random() < _SIGHT_TRIED
    if tries_sight and (found := sight.twins(seed, draw)):
        request.begin_by_sight(seed, *found)
    if written := request.write(kinds):
        return written
    raise UnmetError


class PreciseRequest:
    """Writes one request about a site, and changes the site as it goes. `names` are those that are
    not ambiguous, and `offers` are the objects that may be added. In a style that relates, `only`
    is the one kind of referent to use."""

    def __init__(
        self,
        site: Site,
        names: Sequence[str],
        offers: dict[str, Thing],
        style: Style,
        draw: random.Random,
        only: str | None = None,
    ) -> None:
        self._site, self._names, self._offers = site, list(names), offers
        self._style, self._draw, self._draft = style, draw, Draft()
        self._only = only
        self._edited: list[Thing] = []
        self._seen: Referent | None = None
        self._options: dict[str, list[Referent]] = {}  # by name, for the step in hand

    def begin_by_sight(self, seed: Seed, site: Site, old: list[Thing], twins: list[Thing]) -> None:
        """Makes the first step name one of the twins by its colour. The twins replace the objects
        in `old`."""
        self._site, self._draft.extra = site, twins
        self._draft.without = [thing.index for thing in old]
        subject = self._draw.choice(twins)
        assert subject.asset is not None
        colour = seed.library.cards[seed.library.index_of_id[subject.asset.id]].colour
        wording = self._draw.choice(("the {0} {1}", "the {1} that is {0}"))
        self._seen = Referent("sight", wording.format(colour, subject.name), subject)

    def write(self, kinds: Sequence[EditKind]) -> Draft | None:
        """Drafts a request with one step of each kind, or returns None if the site has no room for
        them."""
        draft, style, draw, phrases = self._draft, self._style, self._draw, list[str]()
        for kind in kinds:
            step = next(filter(None, (self._step(kind) for _ in range(_TRIES))), None)
            if step is None:
                return None
            referent, self._seen, self._options = step.referent, None, {}
            self._edited.append(referent.subject)
            if style.relates:
                used = (referent.subject.name, *referent.mentions)
                self._names = [name for name in self._names if name not in used]
            draft.criteria.append(step.criterion.written())
            draft.referents.append(referent.kind)
            draft.reasons.append(step.reason)
            phrase = draw.choice(style.wordings[kind]).format(it=referent.words, **step.words)
            phrases.append(sentence((draw.choice(style.links) if phrases else "{}").format(phrase)))
        draft.text = " ".join(phrases)
        return draft

    def _step(self, kind: EditKind) -> _Step | None:
        if kind == "add":
            return self._add()
        if self._seen:
            return self._change(kind, self._seen, self._draft.extra)
        referent = self._by_relation() if self._style.relates else self._by_position()
        return self._change(kind, referent, [referent.subject]) if referent else None

    def _by_position(self) -> Referent:
        """Refers to an object by its name, and also by its position if another has or will have
        that name."""
        things = self._site.things
        subject = self._draw.choice([each for each in things if each not in self._edited])
        if any(each.name == subject.name and each is not subject for each in things + self._edited):
            return Referent("position", f"the {subject.name} {_at(subject)}", subject)
        return Referent("name", f"the {subject.name}", subject)

    def _by_relation(self) -> Referent | None:
        site, draw = self._site, self._draw
        counts = {name: len(found) for name in self._names if (found := site.named(name))}
        if not counts:
            return None
        (name,) = draw.choices(list(counts), [1 if count == 1 else 5 for count in counts.values()])
        if name not in self._options:
            self._options[name] = self._referents_of(name)
        if not (options := [r for r in self._options[name] if self._only in (None, r.kind)]):
            return None
        kinds = list(dict.fromkeys(each.kind for each in options))
        (kind,) = draw.choices(kinds, [_PREFERRED.get(each, 1) for each in kinds])
        return draw.choice([each for each in options if each.kind == kind])

    def _referents_of(self, name: str) -> list[Referent]:
        site, things = self._site, self._site.named(name)
        if not (loose := [thing for thing in things if site.is_loose(thing)]):
            return []
        if len(things) == 1:
            return [Referent("name", f"the {name}", things[0])]
        found = spatial_referents(site, name, landmarks(site, self._names), self._draw)
        return [each for each in found if each.subject in loose]

    def _change(self, kind: EditKind, referent: Referent, candidates: list[Thing]) -> _Step | None:
        """Drafts a step that deletes, turns or moves an object. Every candidate must have room for
        the edit, or the room would give the subject away."""
        draw, subject = self._draw, referent.subject
        if kind == "delete":
            gone = Deleted(expected_name=subject.name, expected_pos=subject.place)
            return _Step(referent, gone, {})
        angle, turn = draw.choice(ANGLES), draw.choice(list(TURNS))
        distance, direction = draw.choice(self._style.distances), draw.choice(list(DIRECTIONS))
        dx, dy = (distance * unit for unit in DIRECTIONS[direction])

        def changed(thing: Thing) -> Thing:
            if kind == "rotate":
                return replace(thing, yaw=(thing.yaw + angle * TURNS[turn]) % 360)
            return thing.at(thing.x + dx, thing.y + dy)

        if not all(self._site.fits(_padded(changed(each)), instead_of=each) for each in candidates):
            return None
        self._site.reserve(after := changed(subject))
        name, start = subject.name, subject.place
        if kind == "rotate":
            turned = Rotated(
                element_name=name, original_pos=start, expected_rotate=[0, 0, after.yaw]
            )
            return _Step(referent, turned, {"angle": angle, "turn": turn})
        criterion = Moved(element_name=name, original_pos=start, expected_pos=after.place)
        way = self._style.ways.get(direction, direction)
        return _Step(referent, criterion, {"distance": distance, "direction": way})

    def _add(self) -> _Step | None:
        site, draw = self._site, self._draw
        offered = [self._offers[name] for name in self._names if name in self._offers]
        if not (offered := [thing for thing in offered if not thing.exempt]):
            return None
        thing, anchors, reason = draw.choice(offered), list[Thing](), ""
        if self._style.relates:
            anchors = landmarks(site, [name for name in self._names if name != thing.name])
            count = _ANCHORS[self._only or draw.choice(_PLACES)]
            anchors = draw.sample(anchors, min(len(anchors), count))
        found = [f"{anchor.name} at {anchor.x:g} {anchor.y:g}" for anchor in anchors]
        spot: Thing | None
        if len(anchors) == 2:
            first, second = anchors
            kind, spot = "midway", thing.at((first.x + second.x) / 2, (first.y + second.y) / 2)
            where = f"midway between the centres of the {first.name} and the {second.name}"
            reason = f"between {found[0]} and {found[1]}"
        elif anchors:
            distance, direction = draw.randint(2, 8), draw.choice(list(DIRECTIONS))
            dx, dy = (distance * unit for unit in DIRECTIONS[direction])
            kind, spot = "offset", thing.at(anchors[0].x + dx, anchors[0].y + dy)
            where = f"{distance} m {_SIDES[direction]} the centre of the {anchors[0].name}"
            reason = f"from {found[0]} {direction} {distance}"
        else:
            kind, spot = "coordinates", site.spot(thing, draw)
            where = _at(spot) if spot else ""
        if spot is None or any(anchor.z for anchor in anchors) or not site.fits(_padded(spot)):
            return None
        site.reserve(spot)
        criterion = Added(
            expected_element_name=spot.name, expected_pos=spot.place, acceptance_radius=0.5
        )
        words = draw.choice((a(spot.name), f"one {spot.name}", f"a new {spot.name}"))
        referent = Referent(kind, words, spot, tuple(anchor.name for anchor in anchors))
        return _Step(referent, criterion, {"name": spot.name, "where": where}, reason)


def _at(thing: Thing) -> str:
    return f"at x {thing.x:g}, y {thing.y:g}"


def _padded(thing: Thing) -> Thing:
    """Enlarges an object, so that no namesake can stand within a criterion's tolerance of where it
    goes."""
    return replace(thing, size=(max(thing.size[0], 1), max(thing.size[1], 1), thing.size[2]))


QUERY_TYPE = QueryType(draft, count=1710, extra_counts={"val": 500, "test-large": 2000})
