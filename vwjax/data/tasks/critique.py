"""A complaint about a world, which does not say how to mend it.

A misfit or clutter shows in the world itself, so it could be mended without reading the request.
Every critique therefore also says what one part of the map lacks.
"""

import random

from vwjax.data.everyday import variants_of
from vwjax.data.worlds.site import Thing
from vwjax.data.writing import wishes
from vwjax.data.writing.definitions import QueryType
from vwjax.data.writing.draft import Draft, Seed
from vwjax.data.writing.refinement import Refinement
from vwjax.data.writing.wishes import UnmetError, pick
from vwjax.data.writing.words import a, plural


def draft(seed: Seed, draw: random.Random) -> Draft:
    request = Refinement(seed, draw)
    flaw = draw.choice((None, _misfit, _clutter))
    complaints = [flaw(request)] if flaw else []
    request.draft.constraints = [each | {"evident": True} for each in request.draft.constraints]
    complaints.append(request.need("lacks"))
    draw.shuffle(complaints)
    return request.finish(" ".join([*complaints, request.say("fix")]))


def _misfit(request: Refinement) -> str:
    name = pick(request.draw, request.seed.theme.misfits)
    asset = request.draw.choice(variants_of(request.seed.library)[name])
    request.spoil(Thing.of(name, asset), 1)
    request.delete(request.draft.extra)
    request.draft.constraints.append(wishes.counting([name], 0, 0))
    request.draft.rubric.append(f"The {name}, which does not belong, is gone.")
    return request.say("misfit", place=a(request.seed.record.theme))


def _clutter(request: Refinement) -> str:
    name = request.take([name for name in request.addable() if len(request.site.named(name)) <= 4])
    if not all(map(request.site.is_loose, request.site.named(name))):
        raise UnmetError
    request.spoil(request.seed.offers[name], request.draw.randint(4, 7))
    request.halve(name, may_clear=True)
    request.draft.rubric.append(f"There are clearly fewer {plural(name)}.")
    return request.say("clutter", names=plural(name))


QUERY_TYPE = QueryType(
    draft, count=553, brief="Say what is wrong with it, without saying how to mend it."
)
