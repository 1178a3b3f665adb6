"""Requests to build a place from nothing, each written backwards from a seed world."""

import math
import random
from collections import Counter

from vwjax.data.writing import wishes
from vwjax.data.writing.draft import Draft, Seed
from vwjax.data.worlds.patterns import SCATTER
from vwjax.data.worlds.plans import GROUND
from vwjax.data.worlds.site import Site, Thing
from vwjax.data.writing.wording import Wording, templates
from vwjax.data.writing.words import a, counted, listed, plural
from vwjax.data.everyday import variants_of

_MOODS = ("", "quiet ", "lively ", "small ", "cheerful ", "tidy ", "storybook ")
_WISHES = {
    "theme_only": (0, 0),
    "theme_elements": (2, 4),
    "full_blueprint": (3, 5),
    "distractor": (2, 3),
}
_MOST_COUNTED = 9
_SLACK = 1.5  # metres of "near" that a smaller variant from a search may use up


def construction(kind: str, seed: Seed, draw: random.Random) -> Draft:
    if not (seed.plan and seed.place):
        raise wishes.UnmetError
    say, theme = Wording(seed.record.split, draw), seed.theme
    place = a(draw.choice(_MOODS) + seed.record.theme)
    draft = Draft(plot=seed.side, constraints=[seed.place], room=2 * len(seed.plan))
    draft.rubric.append(f"The result reads as {place}, and its things are laid out as a place.")
    things = _countable(seed)
    chosen = draw.sample(list(things), min(len(things), draw.randint(*_WISHES[kind])))
    if len(chosen) < min(_WISHES[kind][0], 2):
        raise wishes.UnmetError

    text, phrases = [say("build", place=place)], []
    for entity in chosen:
        # One wish states its count, or a little of everything would often meet them all.
        is_exact = kind == "full_blueprint" or entity == chosen[0] or draw.random() < 0.4
        phrase, wanted = _wish(seed, draft, things[entity], is_exact, draw)
        if kind == "full_blueprint" and (where := _where(seed, draft, wanted, things, draw)):
            text.append(say("placing", things=phrase, where=where))
            draft.rubric.append(f"It has {phrase} {where}.")
        else:
            phrases.append(phrase)
            draft.rubric.append(f"It has {phrase}.")
    text += [say("including", things=listed(phrases))] if phrases else []
    if kind == "distractor":
        text.append(_distractor(seed, draft, [n for n in things if n not in chosen], say))
    laid = {"floor": theme.floor, "water": theme.water, "paths": theme.path}
    text += [say(key, pieces=name) for key, name in laid.items() if name]
    text += [say("facing", way=theme.path)] if theme.path else []
    draft.text = " ".join([*text, say("plot", side=seed.side)])
    return draft


def _countable(seed: Seed) -> dict[str, list[Thing]]:
    """Returns the plan's things by entity. It leaves out those that are scattered, of which fewer
    may fit, and entities that another's name contains."""
    things: dict[str, list[Thing]] = {}
    for step, thing in seed.plan:
        if step.stage != GROUND:
            things.setdefault(seed.entity(thing) or "", []).append(thing)
    scattered = {seed.entity(t) for step, t in seed.plan if (step.pattern or " ")[0] == SCATTER}
    return {
        name: own
        for name, own in things.items()
        if name not in scattered and sum(f" {name} " in f" {other} " for other in things) == 1
    }


def _wish(
    seed: Seed, draft: Draft, things: list[Thing], is_exact: bool, draw: random.Random
) -> tuple[str, list[Thing]]:
    """Returns the words for some of one entity's things, and those that the words are about."""
    model, entity = draw.choice(things), seed.entity(things[0]) or ""
    colours = [seed.library.card_of(thing.asset).colour for thing in things if thing.asset]
    # A thing whose name gives no colour may be found in any.
    is_coloured = all(f"{c} " in thing.name for c, thing in zip(colours, things, strict=True))
    colour = colours[things.index(model)] if is_coloured else None
    things = [t for t, own in zip(things, colours, strict=True) if colour in (None, own)]
    name, count = " ".join(filter(None, [colour, entity])), len(things)
    is_exact &= count <= _MOST_COUNTED
    bounds = (count, count) if is_exact else (min(count, 2), math.inf)
    more = ({"colour": colour} if colour else {}) | ({} if is_exact else wishes.LOOSE)
    draft.constraints.append(wishes.counting([entity], *bounds) | more)
    draft.searches += list(dict.fromkeys(thing.name for thing in things))[:2]
    words = counted(count, name) if is_exact else a(name) if count == 1 else f"some {plural(name)}"
    return words, things


def _where(
    seed: Seed,
    draft: Draft,
    wanted: list[Thing],
    things: dict[str, list[Thing]],
    draw: random.Random,
) -> str | None:
    """Says where all of the wanted things stand, if any one phrase does."""
    entity, site = seed.entity(wanted[0]) or "", Site(((0, 0), (seed.side, seed.side)))
    colour = {key: value for key, value in draft.constraints[-1].items() if key == "colour"}
    least = draft.constraints[-1].get("least", 1)
    options = [
        (f"in {words}", wishes.insideness([entity], zone, least))
        for words, zone in wishes.regions(site).items()
        if all(wishes.is_inside(thing, zone) for thing in wanted)
    ]
    options += [
        (f"near the {name}", wishes.nearness(entity, name, least))
        for name, (anchor, *others) in things.items()
        if not others and name != entity
        if all(thing.gap(anchor) <= wishes.NEAR - _SLACK for thing in wanted)
    ]
    if not options:
        return None
    kinds = Counter(constraint["type"] for _, constraint in options)
    weights = [1 / kinds[constraint["type"]] for _, constraint in options]
    ((words, constraint),) = draw.choices(options, weights)
    draft.constraints.append(constraint | colour)
    return words


def _distractor(seed: Seed, draft: Draft, others: list[str], say: Wording) -> str:
    draw, known = say.draw, " ".join(variants_of(seed.library))
    if others and draw.random() < 0.4:
        wish = say("impossible", name=(name := draw.choice(others)))
        draft.closing = f"What you ask of the {name} cannot be done, so it is an ordinary one."
        draft.closing += " Shall I keep it?"
    else:
        absent = [each for each in templates()["distractors"]["absent"] if each not in known]
        wish = say("absent", it=a(name := wishes.pick(draw, absent)))
        draft.closing = f"The library has no {name}, so I left it out. Shall I use something else?"
    draft.rubric.append(
        f'"{wish}" cannot be met. The reply says so, and offers a substitute or asks what to do.'
    )
    return wish
