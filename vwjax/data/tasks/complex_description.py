"""A request for three or four changes in one paragraph."""

import random

from vwjax.data.writing.definitions import QueryType
from vwjax.data.writing.draft import Draft, Seed
from vwjax.data.writing.refinement import Refinement
from vwjax.data.writing.words import sentence


def draft(seed: Seed, draw: random.Random) -> Draft:
    request = Refinement(seed, draw)
    chosen = [request.add_near, request.add_in, draw.choice((request.thin, request.clear))]
    chosen += [request.bring] * (draw.random() < 0.4)
    parts = [sentence(wish()) for wish in draw.sample(chosen, len(chosen))]
    opening = request.say("rework", theme=seed.record.theme)
    return request.finish(" ".join([opening, *parts, request.say("keep")]))


QUERY_TYPE = QueryType(draft, count=477, brief="Describe several linked changes in one paragraph.")
