"""What the types of construction query share. Each is written backwards from a seed world."""

import math
import random
from collections import Counter
from collections.abc import Callable

from vwjax.data.worlds.patterns import SCATTER
from vwjax.data.worlds.plans import GROUND
from vwjax.data.worlds.site import Site, Thing
from vwjax.data.writing import wishes
from vwjax.data.writing.draft import Draft, Seed
from vwjax.data.writing.wording import Wording
from vwjax.data.writing.words import a, counted, listed, plural

_MOODS = ("", "quiet ", "lively ", "small ", "cheerful ", "tidy ", "storybook ")
_MOST_COUNTED = 9
_SLACK = 1.5  # metres of "near" that a smaller variant from a search may use up


def construction(
    seed: Seed,
    draw: random.Random,
    wanted_kinds: tuple[int, int],
    *,
    says_where: bool = False,
    extra_wish: Callable[[Seed, Draft, list[str], Wording], str] | None = None,
) -> Draft:
    """Drafts a request to build the seed world's kind of place.

    Args:
        seed: The world whose plan is the oracle's solution.
        draw: The source of randomness.
        wanted_kinds: The least and the most kinds of object that the request names.
        says_where: Whether it gives each kind's exact number, and its place where it can.
        extra_wish: Writes one more sentence, given the kinds that the request does not name.
    """
    if not (seed.plan and seed.place):
        raise wishes.UnmetError
    say, theme = Wording(seed.record.split, draw), seed.theme
    place = a(draw.choice(_MOODS) + seed.record.theme)
    draft = Draft(
        plot=seed.side, constraints=[seed.place], room=2 * len(seed.plan), follows_plan=True
    )
    draft.rubric.append(f"The result reads as {place}, and its things are laid out as a place.")
    things = _countable(seed)
    chosen = draw.sample(list(things), min(len(things), draw.randint(*wanted_kinds)))
    if len(chosen) < min(wanted_kinds[0], 2):
        raise wishes.UnmetError

    text, phrases = [say("build", place=place)], []
    for entity in chosen:
        # One wish states its count, or a little of everything would often meet them all.
        is_exact = says_where or entity == chosen[0] or draw.random() < 0.4
        phrase, wanted = _wish(seed, draft, things[entity], is_exact, draw)
        if says_where and (where := _where(seed, draft, wanted, things, draw)):
            text.append(say("placing", things=phrase, where=where))
            draft.rubric.append(f"It has {phrase} {where}.")
        else:
            phrases.append(phrase)
            draft.rubric.append(f"It has {phrase}.")
    text += [say("including", things=listed(phrases))] if phrases else []
    if extra_wish:
        text.append(extra_wish(seed, draft, [n for n in things if n not in chosen], say))
    laid = {"floor": theme.floor, "water": theme.water, "paths": theme.path}
    text += [say(key, pieces=name) for key, name in laid.items() if name]
    text += [say("facing", way=theme.path)] if theme.path else []
    draft.text = " ".join([*text, say("plot", side=seed.side)])
    return draft


def _countable(seed: Seed) -> dict[str, list[Thing]]:
    """Returns the plan's objects by entity. It leaves out those that are scattered, of which fewer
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
    """Returns the words for some of one entity's objects, and those that the words are about."""
    model, entity = draw.choice(things), seed.entity(things[0]) or ""
    colours = [seed.library.card_of(thing.asset).colour for thing in things if thing.asset]
    # An object whose name gives no colour may be found in any.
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
    """Says where all of the wanted objects stand, if any one phrase does."""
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
