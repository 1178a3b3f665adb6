"""A request for one change, which gives no exact number or distance."""

import random

from vwjax.data.writing.definitions import QueryType
from vwjax.data.writing.draft import Draft, Seed
from vwjax.data.writing.refinement import Refinement
from vwjax.data.writing.words import sentence


def draft(seed: Seed, draw: random.Random) -> Draft:
    request = Refinement(seed, draw)
    # A removal has few possible answers, so more of them would reward a policy that guesses.
    weights = {
        request.add_near: 3,
        request.add_in: 3,
        request.thin: 1,
        request.clear: 1,
        request.bring: 2,
    }
    (wish,) = draw.choices(list(weights), list(weights.values()))
    return request.finish(sentence(wish()))


QUERY_TYPE = QueryType(
    draft,
    count=1462,
    brief="Ask for one change to some of its things, with no exact number or distance.",
)
