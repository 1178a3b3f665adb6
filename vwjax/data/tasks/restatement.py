"""A request that lists what the scene should hold. Some of it is already so."""

import random

from vwjax.data.writing import wishes
from vwjax.data.writing.definitions import QueryType
from vwjax.data.writing.draft import Draft, Seed
from vwjax.data.writing.refinement import Refinement
from vwjax.data.writing.words import a, counted, listed


def draft(seed: Seed, draw: random.Random) -> Draft:
    request = Refinement(seed, draw)
    phrases = []
    changes = [draw.choice((-1, 1, 2)), draw.choice((-2, -1, 1)), 0, 0][: draw.randint(3, 4)]
    names = [request.take(request.removable(1, 6, offered=True)) for _ in changes]
    for name, change in zip(names, changes, strict=True):
        wanted = max(len(request.site.named(name)) + change, 0)
        request.delete(request.site.named(name)[wanted:])
        request.add(name, max(change, 0))
        request.draft.constraints.append(wishes.counting([request.entity(name)], wanted, wanted))
        phrases.append(counted(wanted, name))
    draw.shuffle(phrases)
    request.draft.rubric += [
        f"It ends with {each}, no more and no fewer."
        if each[:3] != "no "
        else f"It ends with {each}."
        for each in phrases
    ]
    place = a(seed.record.theme)
    return request.finish(request.say("restate", place=place, things=listed(phrases)))


QUERY_TYPE = QueryType(
    draft,
    count=505,
    brief="Describe the whole scene as it should become, a little different from now.",
)
