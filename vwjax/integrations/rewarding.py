"""Scores what another trainer's policy did, for `vwjax serve` and verl."""

from collections.abc import Sequence
from typing import Any

from vwjax.agent.episode import Episode
from vwjax.agent.replay import replay
from vwjax.agent.settings import EpisodeSettings
from vwjax.data import fields
from vwjax.data.case import Case
from vwjax.data.library import Library
from vwjax.data.tasks.queries import check_criteria_types
from vwjax.scoring.assessment import assess
from vwjax.scoring.judge.judging import Judge
from vwjax.scoring.result_files import Result, Unreadable, case_of_record, with_final
from vwjax.scoring.score_files import Record, score_results
from vwjax.utils.errors import InputError
from vwjax.utils.files import check_nesting

_NEEDS_A_JUDGE = "the query is open-ended and has no constraints, so it needs replies and a judge"


def reward_records(
    records: Sequence[Any], library: Library, settings: EpisodeSettings, judge: Judge | None = None
) -> list[Record]:
    """Each is a line of `vwjax score`, with `replies` or a `final_map`. The answer has that
    command's keys, and a `reward`. One that has an `error` has no reward, and never 0."""
    results: dict[int, Result | Unreadable] = {}
    played: dict[int, tuple[Case, list[str]]] = {}
    for index, record in enumerate(records):
        case_id = id_of(record, index)
        try:
            case = sent_case(record, case_id, library)
            _ = case.constraints
            check_criteria_types(case.query, case.criteria, settings.rule_set)
            if (replies := fields.get(record, "replies", _texts, None)) is not None:
                played[index] = case, replies
            else:
                final = fields.get(record, "final_map", fields.mapping)
                results[index] = with_final(case_id, case, final, "final_map")
        except InputError as error:
            results[index] = Unreadable(case_id, error)
    episodes = dict(zip(played, replay(list(played.values()), settings), strict=True))
    for index, episode in episodes.items():
        case_id = id_of(records[index], index)
        try:
            results[index] = with_final(case_id, episode.case, episode.map(), "the edited map")
        except InputError as error:
            results[index] = Unreadable(case_id, error)

    ordered = (results[index] for index in range(len(records)))
    answers = list(
        map(_with_reward, score_results(ordered, settings.rule_set, with_constraints=True))
    )
    if judge:
        _add_judgements(answers, episodes, judge)
    return answers


def id_of(record: Any, index: int) -> str | int:
    given = record.get("id") if isinstance(record, dict) else None
    return given if isinstance(given, str | int) else index


def sent_case(record: Any, case_id: str | int, library: Library) -> Case:
    check_nesting(record)
    return case_of_record(fields.mapping(record), case_id, library)


def _texts(value: Any) -> list[str]:
    return list(map(fields.text, fields.sequence(value)))


def _with_reward(record: Record) -> Record:
    if "error" in record:
        return {"id": record["id"], "reward": None, "error": record["error"]}
    reward = record.get("total_reward", record.get("constraints_reward"))
    return record | {"reward": reward} | ({"error": _NEEDS_A_JUDGE} if reward is None else {})


def _add_judgements(answers: list[Record], episodes: dict[int, Episode], judge: Judge) -> None:
    asked = {i: e for i, e in episodes.items() if answers[i].get("route") in ("refine", "generate")}
    results = assess(list(asked.values()), judge) if asked else []
    for (index, episode), result in zip(asked.items(), results, strict=True):
        answers[index].pop("error", None)
        answers[index] |= {
            "reward": result.rewards.get(episode.settings.rules),
            "ratings": result.ratings,
        }
        answers[index] |= {"error": result.unknown} if result.unknown else {}
