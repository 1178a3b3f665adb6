"""Scores what another trainer's policy did, for `vwjax serve` and verl."""

from collections.abc import Sequence

from vwjax.agent.episode import Episode
from vwjax.agent.replay import replay
from vwjax.agent.settings import EpisodeSettings
from vwjax.data.case import Case
from vwjax.data.library import Library
from vwjax.data.tasks.queries import check_criteria_types
from vwjax.scoring.assessment import assess
from vwjax.scoring.judge.judging import Judge
from vwjax.scoring.result_files import CaseRecord, FinishedCase, Unreadable, with_final
from vwjax.scoring.score_files import score_results
from vwjax.utils.errors import InputError
from vwjax.utils.files import JsonObject, check_nesting
from vwjax.utils.records import validated

_NEEDS_A_JUDGE = "the query is open-ended and has no constraints, so it needs replies and a judge"


def reward_records(
    records: Sequence[object],
    library: Library,
    settings: EpisodeSettings,
    judge: Judge | None = None,
) -> list[JsonObject]:
    """Scores records that are like the lines of `vwjax score`, with either `replies` or a
    `final_map`. Each answer has that command's keys, and a `reward`. With an `error` the reward is
    None, and never 0."""
    results: dict[int, FinishedCase | Unreadable] = {}
    played: dict[int, tuple[Case, list[str]]] = {}
    for index, record in enumerate(records):
        case_id = id_of(record, index)
        try:
            case = (sent := sent_record(record)).case(case_id, library)
            _ = case.constraints
            check_criteria_types(case.query, case.criteria, settings.rule_set)
            if sent.replies is not None:
                played[index] = case, sent.replies
            else:
                results[index] = with_final(case_id, case, sent.final_map, "final_map")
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


def id_of(record: object, index: int) -> str | int:
    given = record.get("id") if isinstance(record, dict) else None
    return given if isinstance(given, str | int) else index


def sent_record(record: object) -> CaseRecord:
    check_nesting(record)
    return validated(CaseRecord, record)


def _with_reward(record: JsonObject) -> JsonObject:
    if "error" in record:
        return {"id": record["id"], "reward": None, "error": record["error"]}
    reward = record.get("total_reward", record.get("constraints_reward"))
    return record | {"reward": reward} | ({"error": _NEEDS_A_JUDGE} if reward is None else {})


def _add_judgements(answers: list[JsonObject], episodes: dict[int, Episode], judge: Judge) -> None:
    asked = {i: e for i, e in episodes.items() if answers[i].get("route") in ("refine", "generate")}
    results = assess(list(asked.values()), judge) if asked else []
    for (index, episode), result in zip(asked.items(), results, strict=True):
        answers[index].pop("error", None)
        answers[index] |= {
            "reward": result.rewards.get(episode.settings.rules),
            "ratings": result.ratings,
        }
        answers[index] |= {"error": result.unknown} if result.unknown else {}
