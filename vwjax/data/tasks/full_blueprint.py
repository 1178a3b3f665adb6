"""A request to build a place, which says how many of each object there are, and where."""

import random

from vwjax.data.writing.construction import construction
from vwjax.data.writing.definitions import QueryType
from vwjax.data.writing.draft import Draft, Seed


def draft(seed: Seed, draw: random.Random) -> Draft:
    return construction(seed, draw, wanted_kinds=(3, 5), says_where=True)


QUERY_TYPE = QueryType(
    draft,
    count=302,
    starts_empty=True,
    brief="Ask for such a place to be built from nothing. Say what stands where.",
)
