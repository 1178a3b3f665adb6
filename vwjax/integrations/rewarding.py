"""Scores what another trainer's policy did, for `vwjax serve` and verl."""

import re
from collections.abc import Sequence
from typing import Any

from vwjax.agent.episode import Episode
from vwjax.agent.replay import replay
from vwjax.agent.settings import EpisodeSettings
from vwjax.data.case import Case
from vwjax.data.case_files import CAMERAS, SCATTER, with_side_file
from vwjax.data.library import Library
from vwjax.data.queries import check_criteria_types
from vwjax.scoring.assessment import assess
from vwjax.scoring.judge.judging import Judge
from vwjax.scoring.result_files import CaseRecord, FinishedCase, Unreadable, with_final
from vwjax.scoring.score_files import score_results
from vwjax.utils.errors import InputError, located
from vwjax.utils.files import JsonObject, check_nesting
from vwjax.utils.records import validated

_THOUGHT_TAGS = re.compile("(</?think>)")
# A whole response is played as one reply.
_AS_ONE_TURN = {"max_turns": 1, "max_calls": 256, "room": 256, "released_as": "sampler"}
_NEEDS_A_JUDGE = "the query is open-ended and has no constraints, so it needs replies and a judge"


def reward_records(
    records: Sequence[object],
    library: Library,
    settings: EpisodeSettings,
    judge: Judge | None = None,
) -> list[JsonObject]:
    """Scores records that are like the lines of `vwjax score`, with `replies`, a `response` or a
    `final_map`. Each answer has that command's keys, and a `reward`. With an `error` the reward is
    None, and never 0."""
    results: dict[int, FinishedCase | Unreadable] = {}
    played: dict[int, tuple[Case, list[str]]] = {}
    whole: dict[int, tuple[Case, list[str]]] = {}
    for index, record in enumerate(records):
        case_id = id_of(record, index)
        try:
            case = (sent := sent_record(record)).case(case_id, library)
            _ = case.constraints
            check_criteria_types(case.query, case.criteria, settings.rule_set)
            if sent.replies is not None:
                played[index] = case, sent.replies
            elif sent.response is not None:
                whole[index] = case, [_without_thoughts(sent.response)]
            else:
                results[index] = with_final(case_id, case, sent.final_map, "final_map")
        except InputError as error:
            results[index] = Unreadable(case_id, error)
    episodes = dict(zip(played, replay(list(played.values()), settings), strict=True))
    at_once = settings.model_copy(update=_AS_ONE_TURN)
    episodes |= zip(whole, replay(list(whole.values()), at_once), strict=True)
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


def sent_case(record: Any, case_id: object, library: Library) -> Case:
    """Returns a record's case, with the cameras and scatter cache that drawing it needs."""
    case = sent_record(record).case(case_id, library)
    for name in (CAMERAS, SCATTER):
        if written := record.get(key := name.removesuffix(".json")):
            with located(key):
                case = with_side_file(case, name, written)
    return case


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
        answers[index] |= {"error": result.unknown, "retry": True} if result.unknown else {}


def _without_thoughts(response: str) -> str:
    """Removes the thoughts from every turn of a response. The prompt may have opened the first
    one."""
    first, *rest = _THOUGHT_TAGS.split(response)
    after = (text for tag, text in zip(rest[::2], rest[1::2], strict=True) if tag == "</think>")
    return "".join([first * (rest[:1] != ["</think>"]), *after])
