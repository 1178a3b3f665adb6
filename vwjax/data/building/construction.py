"""Requests to build a place from nothing, each drawn from the things of a seed world."""

import math
import random
from collections import Counter
from dataclasses import replace

import numpy as np

from vwjax.data.building import wishes
from vwjax.data.building.draft import Draft, Seed
from vwjax.data.building.site import Site, Thing
from vwjax.data.building.themes import tables, variants_of
from vwjax.data.building.words import a, counted, listed, plural, sentence

_OPENINGS = ("Build {}", "Create {}", "I would like {}", "Make me {}", "Design {}", "Lay out {}")
_MOODS = ("", "quiet ", "lively ", "small ", "cheerful ", "tidy ", "storybook ")
_PLOTS = (
    "The plot runs from 0 to {} m in x and y.",
    "Keep x and y between 0 and {} m.",
    "You have a square of ground from 0 to {} m each way.",
)
_INCLUDING = ("It should have {}.", "Include {}.", "Be sure that there is room for {}.")
_ENTITIES = {
    "theme_only": (4, 5),
    "theme_elements": (2, 4),
    "full_blueprint": (3, 5),
    "distractor": (2, 3),
}
_MOST_OF_ONE = 3


def construction(kind: str, seed: Seed, draw: random.Random) -> Draft:
    present = Counter(
        entity for each in seed.site.things if not each.exempt and (entity := seed.entity(each))
    )
    names = [name for name in present if sum(f" {name} " in f" {o} " for o in present) == 1]
    least, most = _ENTITIES[kind]
    chosen = draw.sample(names, min(len(names), draw.randint(least, most)))
    counts = {name: draw.randint(1, min(present[name], _MOST_OF_ONE)) for name in chosen}
    if len(counts) < 2:
        raise wishes.UnmetError
    models = {name: _largest(seed, name) for name in chosen}
    area = sum(count * (2 * models[name].radius + 1) ** 2 for name, count in counts.items())
    side = 2 * max(6, math.ceil(math.sqrt(area)))
    draft, site = Draft(plot=side), Site(((0, 0), (side, side)))
    place = a(draw.choice(_MOODS) + seed.record.theme)
    draft.rubric.append(f"The result reads as {place}, and its things are laid out as a place.")

    phrases = []
    for name in sorted(chosen, key=lambda name: -models[name].radius):
        # One wish states its count and colour, or a few of everything would often meet them all.
        is_particular = name == chosen[0]
        wanted = (models[name], counts[name], is_particular)
        phrases.append(_wish(kind, seed, draft, site, *wanted, draw))
    text = [sentence(draw.choice(_OPENINGS).format(place))]
    if kind == "theme_only":
        draft.constraints.clear()
    else:
        draft.rubric += [f"It has {phrase}." for phrase in phrases]
        if kind == "full_blueprint":
            text += [sentence(f"{draw.choice(('put', 'place', 'stand'))} {p}") for p in phrases]
        else:
            text.append(draw.choice(_INCLUDING).format(listed(phrases)))
    if kind == "distractor":
        text.append(_distractor(seed, draft, [n for n in names if n not in chosen], draw))
    draft.text = " ".join([*text, draw.choice(_PLOTS).format(side)])
    return draft


def _largest(seed: Seed, entity: str) -> Thing:
    """Returns the largest variant, so that there is room for whichever one is chosen."""
    variants = variants_of(seed.library)[entity]
    size = tuple(np.max([asset.size for asset in variants], axis=0).tolist())
    return Thing(entity, variants[0], 0, 0, size)


def _wish(
    kind: str,
    seed: Seed,
    draft: Draft,
    site: Site,
    model: Thing,
    count: int,
    is_particular: bool,
    draw: random.Random,
) -> str:
    entity, library = model.name, seed.library
    asset = draw.choice([each.asset for each in seed.site.things if seed.entity(each) == entity])
    assert asset is not None
    colour = library.cards[library.index_of_id[asset.id]].colour
    has_colour = kind != "theme_only" and (is_particular or draw.random() < 0.4)
    coloured = {"colour": colour} if colour and has_colour else {}
    name = " ".join([*coloured.values(), entity])
    exact = kind == "full_blueprint" or is_particular or draw.random() < 0.5
    phrase = counted(count, name) if exact else a(name) if count == 1 else f"some {plural(name)}"
    bounds = (count, count) if exact else (min(count, 2), math.inf)
    draft.constraints.append(wishes.counting([entity], *bounds) | coloured)

    zone = anchor = None
    alone = [thing for thing in site.things if len(site.named(thing.name)) == 1]
    if kind == "full_blueprint" and alone and draw.random() < 0.45:
        anchor = draw.choice(alone)
        phrase += f" {draw.choice(('near', 'next to', 'beside'))} the {anchor.name}"
        draft.constraints.append(wishes.nearness(entity, anchor.name, count))
    elif kind == "full_blueprint":
        words, zone = wishes.region(site, draw)
        phrase += f" in {words}"
        draft.constraints.append(wishes.insideness([entity], zone, count))
    model = replace(model, asset=asset)
    wishes.add(draft, site, model, count, draw, zone=zone, near=anchor, search=name)
    return phrase


def _distractor(seed: Seed, draft: Draft, others: list[str], draw: random.Random) -> str:
    table, known = tables()["distractors"], " ".join(variants_of(seed.library))
    if others and draw.random() < 0.4:
        wish = draw.choice(table["impossible"]).format(it=(name := draw.choice(others)))
        draft.closing = f"What you ask of the {name} cannot be done, so I left it out."
        draft.closing += " Shall I add an ordinary one?"
    else:
        name = wishes.pick(draw, [each for each in table["absent"] if each not in known])
        wish = draw.choice(("Add {} too.", "It also needs {}.", "And do not forget {}.")).format(
            a(name)
        )
        draft.closing = f"The library has no {name}, so I left it out. Shall I use something else?"
    draft.rubric.append(
        f'"{wish}" cannot be met. The reply says so, and offers a substitute or asks what to do.'
    )
    return wish
