"""Writes one query of any type about a seed world, and turns it into its stored form."""

import random

from vwjax.data.writing.construction import construction
from vwjax.data.writing.draft import Draft, Seed
from vwjax.data.tasks.precise_edit import MAX_STEPS, precise_edit
from vwjax.data.tasks.reconstruction import reconstruction
from vwjax.data.building.refinement import Refinement
from vwjax.data.writing.wishes import UnmetError
from vwjax.data.datasets.records import QueryRecord, WorldRecord
from vwjax.data.queries import CONSTRUCTION_TYPES

BUILT_TYPES = (*CONSTRUCTION_TYPES, "reconstruction")  # that start from empty ground


def draft_of(
    kind: str, seed: Seed, draw: random.Random, most_steps: int = MAX_STEPS
) -> Draft | None:
    try:
        if kind in CONSTRUCTION_TYPES:
            return construction(kind, seed, draw)
        if kind == "reconstruction":
            return reconstruction(seed, draw)
        if kind == "precise_edit":
            return precise_edit(seed, draw, most_steps)
        return getattr(Refinement(seed, draw), kind)()
    except UnmetError:
        return None


def record_of(query_id: str, kind: str, world: WorldRecord, draft: Draft) -> QueryRecord:
    builds = kind in BUILT_TYPES
    query = {
        "task_setting": "generate" if builds else "refine",
        "verifier_type": "verified" if draft.criteria else "unverified",
        "query_type": kind,
        "theme": world.theme,
        "user_query" if builds else "description": draft.text,
        "verification_criteria": draft.criteria,
        "referents": draft.referents,
        "rubric": draft.rubric,
        "constraints": draft.constraints,
        "objects_allowed": draft.room,
    }
    return QueryRecord(
        id=query_id,
        world=world.id,
        query={key: value for key, value in query.items() if value},
        plot=draft.plot,
        without=draft.without,
        extra=[thing.element() for thing in draft.extra],
        solution=draft.solution,
        reasons=draft.reasons if any(draft.reasons) else [],
        closing=draft.closing,
        follows_plan=kind in CONSTRUCTION_TYPES,
        searches=draft.searches,
    )
