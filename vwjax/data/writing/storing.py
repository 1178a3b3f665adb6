"""Turns a drafted query into the record that a dataset stores."""

from vwjax.data.case import Case
from vwjax.data.datasets.records import QueryRecord, WorldRecord, case_from_record
from vwjax.data.writing.draft import Draft, Seed


def record_of(query_id: str, kind: str, world: WorldRecord, draft: Draft) -> QueryRecord:
    builds = draft.plot is not None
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
        follows_plan=draft.follows_plan,
        searches=draft.searches,
    )


def case_of_record(record: QueryRecord, seed: Seed, like: Case | None = None) -> Case:
    """Returns the case that a dataset would read from this record."""
    world = seed.planned if record.follows_plan else seed.record
    return case_from_record(record, world, seed.library, like)
