"""A request that gives an aim for one part of the map, and names no edit."""

import random

from vwjax.data.writing.definitions import QueryType
from vwjax.data.writing.draft import Draft, Seed
from vwjax.data.writing.refinement import Refinement


def draft(seed: Seed, draw: random.Random) -> Draft:
    request = Refinement(seed, draw)
    return request.finish(request.need("aims"))


QUERY_TYPE = QueryType(
    draft, count=757, brief="Say how it should come to feel or be used, without naming edits."
)
