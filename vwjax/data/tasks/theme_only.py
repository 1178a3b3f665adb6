"""A request to build a place, which gives only its theme."""

import random

from vwjax.data.writing.construction import construction
from vwjax.data.writing.definitions import QueryType
from vwjax.data.writing.draft import Draft, Seed


def draft(seed: Seed, draw: random.Random) -> Draft:
    return construction(seed, draw, wanted_kinds=(0, 0))


QUERY_TYPE = QueryType(
    draft,
    count=322,
    starts_empty=True,
    brief="Ask for such a place to be built from nothing. Give only its theme and mood.",
)
