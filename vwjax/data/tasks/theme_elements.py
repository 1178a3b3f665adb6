"""A request to build a place, which names some of the objects in it."""

import random

from vwjax.data.writing.construction import construction
from vwjax.data.writing.definitions import QueryType
from vwjax.data.writing.draft import Draft, Seed


def draft(seed: Seed, draw: random.Random) -> Draft:
    return construction(seed, draw, wanted_kinds=(2, 4))


QUERY_TYPE = QueryType(
    draft,
    count=620,
    starts_empty=True,
    brief="Ask for such a place to be built from nothing, naming some things in it.",
)
