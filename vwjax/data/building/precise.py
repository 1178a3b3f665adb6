"""Precise edits of one to four steps.

No name is used by two steps, so a step means the same before and after the others.
"""

import random
from dataclasses import replace
from typing import Any

from vwjax.data.building import sight
from vwjax.data.building.draft import Draft, Seed
from vwjax.data.building.referents import Referent, landmarks, spatial_referents
from vwjax.data.building.site import Site, Thing
from vwjax.data.building.words import a, sentence
from vwjax.data.edit_queries import ANGLES, DIRECTIONS, EDIT_KINDS, TURNS

_STEP_WEIGHTS = {1: 45, 2: 28, 3: 16, 4: 11}
_SIGHT_TRIED = 0.55  # of queries; a large world has nothing that is big enough in its views
_PREFERRED = {"between": 6, "nearest": 3, "extreme": 2, "farthest": 1}
_TRIES = 12
_WORDINGS = {
    "delete": (
        "delete {it}",
        "remove {it}",
        "take away {it}",
        "get rid of {it}",
        "clear away {it}",
    ),
    "rotate": (
        "turn {it} {angle} degrees {turn}",
        "rotate {it} {turn} by {angle} degrees",
        "give {it} a {turn} turn of {angle} degrees",
        "seen from above, spin {it} {angle} degrees {turn}",
    ),
    "translate": (
        "move {it} {distance} m {direction}",
        "shift {it} {direction} by {distance} m",
        "take {it} and push it {distance} m {direction}",
        "slide {it} exactly {distance} metres {direction}",
    ),
    "add": ("add {it} {where}", "place {it} {where}", "put {it} {where}", "{where}, set down {it}"),
}
# Not "in front of", which could mean the anchor's own front.
_SIDES = {
    "right": "to the right of",
    "left": "to the left of",
    "forward": "forward of",
    "back": "back from",
}
_WAYS = {"left": "to the left", "right": "to the right"}
_LINKS = ("{}", "then {}", "also {}", "after that, {}", "please {}")

_Step = tuple[dict[str, Any], dict[str, Any]]  # its criterion, and the words for its wording


def precise_edit(seed: Seed, draw: random.Random) -> Draft | None:
    draft, site, names, phrases = Draft(), seed.site.copy(), list(seed.distinct_names), []
    (count,) = draw.choices(list(_STEP_WEIGHTS), list(_STEP_WEIGHTS.values()))
    kinds = draw.choices(EDIT_KINDS, k=count)
    if kinds[0] != "add" and draw.random() < _SIGHT_TRIED and (found := sight.twins(seed, draw)):
        site, replaced, draft.extra = found
        draft.without = [thing.index for thing in replaced]

    for number, kind in enumerate(kinds):
        for _ in range(_TRIES):
            if kind == "add":
                referent, step = _add(seed, site, names, draw)
            elif draft.extra and not number:
                referent = _by_sight(seed, draft.extra, draw)
                step = _change(kind, site, referent.subject, draft.extra, draw)
            elif referent := _by_place(site, names, draw):
                step = _change(kind, site, referent.subject, [referent.subject], draw)
            if referent and step:
                break
        else:
            return None
        names = [name for name in names if name not in (referent.subject.name, *referent.mentions)]
        draft.criteria.append(step[0])
        draft.referents.append(referent.kind)
        phrase = draw.choice(_WORDINGS[kind]).format(it=referent.words, **step[1])
        phrases.append(sentence(draw.choice(_LINKS if number else _LINKS[:1]).format(phrase)))
    draft.text = " ".join(phrases)
    return draft


def _by_sight(seed: Seed, twins: list[Thing], draw: random.Random) -> Referent:
    subject = draw.choice(twins)
    assert subject.asset is not None
    colour = seed.library.cards[seed.library.index_of_id[subject.asset.id]].colour
    words = draw.choice(("the {0} {1}", "the {1} that is {0}")).format(colour, subject.name)
    return Referent("sight", words, subject)


def _by_place(site: Site, names: list[str], draw: random.Random) -> Referent | None:
    counts = {name: len(found) for name in names if (found := site.named(name))}
    if not counts:
        return None
    (name,) = draw.choices(list(counts), [1 if count == 1 else 5 for count in counts.values()])
    if counts[name] == 1:
        options = [Referent("name", f"the {name}", site.named(name)[0])]
    else:
        options = list(spatial_referents(site, name, landmarks(site, names), draw))
    if not (options := [each for each in options if site.is_loose(each.subject)]):
        return None
    kinds = list(dict.fromkeys(each.kind for each in options))
    (kind,) = draw.choices(kinds, [_PREFERRED.get(each, 1) for each in kinds])
    return draw.choice([each for each in options if each.kind == kind])


def _change(
    kind: str, site: Site, subject: Thing, candidates: list[Thing], draw: random.Random
) -> _Step | None:
    """Every candidate must have room for the edit, or the room would give the subject away."""
    if kind == "delete":
        return {
            "type": "exact_match",
            "expected_name": subject.name,
            "expected_pos": subject.place,
        }, {}
    angle, turn = draw.choice(ANGLES), draw.choice(list(TURNS))
    distance, direction = draw.randint(1, 8), draw.choice(list(DIRECTIONS))
    dx, dy = (distance * unit for unit in DIRECTIONS[direction])

    def changed(thing: Thing) -> Thing:
        if kind == "rotate":
            return replace(thing, yaw=(thing.yaw + angle * TURNS[turn]) % 360)
        return thing.at(thing.x + dx, thing.y + dy)

    if not all(site.fits(_padded(changed(each)), instead_of=each) for each in candidates):
        return None
    site.reserve(after := changed(subject))
    start = {"element_name": subject.name, "original_pos": subject.place}
    if kind == "rotate":
        criterion = {"type": "rotation_z", **start, "expected_rotate": [0, 0, after.yaw]}
        return criterion, {"angle": angle, "turn": turn}
    criterion = {"type": "position_delta", **start, "expected_pos": after.place}
    return criterion, {"distance": distance, "direction": _WAYS.get(direction, direction)}


def _padded(thing: Thing) -> Thing:
    """So that no namesake stands within a criterion's tolerance of where it goes."""
    return replace(thing, size=(max(thing.size[0], 1), max(thing.size[1], 1), thing.size[2]))


def _add(
    seed: Seed, site: Site, names: list[str], draw: random.Random
) -> tuple[Referent | None, _Step | None]:
    offered = [seed.offered(name) for name in names if name in seed.record.offers]
    if not (offered := [thing for thing in offered if not thing.exempt]):
        return None, None
    thing = draw.choice(offered)
    anchors = landmarks(site, [name for name in names if name != thing.name])
    anchors = draw.sample(anchors, min(len(anchors), draw.choice((0, 1, 1, 1, 2))))
    spot: Thing | None
    if len(anchors) == 2:
        first, second = anchors
        kind, spot = "midway", thing.at((first.x + second.x) / 2, (first.y + second.y) / 2)
        where = f"midway between the centres of the {first.name} and the {second.name}"
    elif anchors:
        distance, direction = draw.randint(2, 8), draw.choice(list(DIRECTIONS))
        dx, dy = (distance * unit for unit in DIRECTIONS[direction])
        kind, spot = "offset", thing.at(anchors[0].x + dx, anchors[0].y + dy)
        where = f"{distance} m {_SIDES[direction]} the centre of the {anchors[0].name}"
    else:
        kind, spot = "coordinates", site.spot(thing, draw)
        where = f"at x {spot.x:g}, y {spot.y:g}" if spot else ""
    if spot is None or any(anchor.z for anchor in anchors) or not site.fits(_padded(spot)):
        return None, None
    site.reserve(spot)
    criterion = {
        "type": "proximity",
        "expected_element_name": spot.name,
        "expected_pos": spot.place,
    }
    words = draw.choice((a(spot.name), f"one {spot.name}", f"a new {spot.name}"))
    referent = Referent(kind, words, spot, tuple(anchor.name for anchor in anchors))
    return referent, (criterion | {"acceptance_radius": 0.5}, {"where": where})
