"""A request to build a place, with one wish that cannot be met. The reply must say so."""

import random

from vwjax.data.everyday import variants_of
from vwjax.data.writing import wishes
from vwjax.data.writing.construction import construction
from vwjax.data.writing.definitions import QueryType
from vwjax.data.writing.draft import Draft, Seed
from vwjax.data.writing.wording import Wording, templates
from vwjax.data.writing.words import a


def draft(seed: Seed, draw: random.Random) -> Draft:
    return construction(seed, draw, wanted_kinds=(2, 3), extra_wish=_impossible_wish)


def _impossible_wish(seed: Seed, draft: Draft, others: list[str], say: Wording) -> str:
    draw, known = say.draw, " ".join(variants_of(seed.library))
    if others and draw.random() < 0.4:
        wish = say("impossible", name=(name := draw.choice(others)))
        draft.closing = f"What you ask of the {name} cannot be done, so it is an ordinary one."
        draft.closing += " Shall I keep it?"
    else:
        absent = [each for each in templates()["distractors"]["absent"] if each not in known]
        wish = say("absent", it=a(name := wishes.pick(draw, absent)))
        draft.closing = f"The library has no {name}, so I left it out. Shall I use something else?"
    draft.rubric.append(
        f'"{wish}" cannot be met. The reply says so, and offers a substitute or asks what to do.'
    )
    return wish


QUERY_TYPE = QueryType(
    draft,
    count=120,
    starts_empty=True,
    brief="Ask for such a place to be built from nothing, with one impossible wish.",
)
