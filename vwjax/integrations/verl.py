"""Reward functions in verl's form, which score in this process.

verl itself needs an older transformers than vwjax does. From its environment, use `verl_client.py`.
"""

import functools
import json
import threading
from collections.abc import Sequence
from typing import Any

from vwjax.agent.settings import EpisodeSettings
from vwjax.data.case import Case
from vwjax.data.case_files import COMPONENTS
from vwjax.data.opening import GENERATED, library_named
from vwjax.integrations.rewarding import reward_records
from vwjax.scoring.judge.judging import Judge
from vwjax.scoring.judge.settings import JudgeSettings
from vwjax.utils.errors import InputError, located
from vwjax.utils.files import JsonObject, parse_json
from vwjax.utils.records import validated
from vwjax.utils.settings import with_overrides

__all__ = ["compute_score", "compute_scores", "ground_truth_of"]

_lock = threading.Lock()  # verl calls from several threads, and libraries are shared


def ground_truth_of(case: Case) -> str:
    """Returns a case as JSON text, for a verl dataset's `reward_model.ground_truth`. `vwjax serve`
    takes the same object."""
    record = {
        "id": case.id,
        "query": case.query,
        "init_map": case.source,
        "component_info": case.side_files.get(COMPONENTS),
        "instance_ids": case.world.instance_id.tolist(),
    }
    return json.dumps(record, ensure_ascii=False)


def compute_score(
    data_source: str,
    solution_str: str,
    ground_truth: object,
    extra_info: object = None,
    **options: Any,
) -> dict[str, float]:
    """Scores one response, as verl's reward managers ask. Its arguments, options and result are
    those of `compute_scores`, for a single case."""
    return compute_scores([data_source], [solution_str], [ground_truth], [extra_info], **options)[0]


def compute_scores(
    data_sources: Sequence[str],
    solution_strs: Sequence[str],
    ground_truths: Sequence[object],
    extra_infos: Sequence[object] | None = None,
    *,
    data: str = GENERATED,
    judge: str | None = None,
    reward_router_address: object = None,
    reward_model_tokenizer: object = None,
    **episode: object,
) -> list[dict[str, float]]:
    """Scores a batch of responses. Every call outside a response's thoughts
    is run in order.

    Args:
        data_sources: Passed by verl, and ignored. So are the two `reward_` arguments.
        solution_strs: The text of each whole response.
        ground_truths: For each response, its case as `ground_truth_of` wrote it.
        extra_infos: For each response, the `extra_info` of its row. A released row has its case
            there.
        judge: The model that scores open-ended cases, as `vwjax eval --judge` names it.
        data: The dataset or library whose assets the cases use.
        **episode: Episode settings, such as `rules` and `dialect`.

    Returns:
        For each response, its `score`, and 0 or 1 for `perfect` and `scope_violation`.

    Raises:
        InputError: If a case cannot be scored. It never gets 0 for that.
    """
    settings = with_overrides(EpisodeSettings(retriever="lexical"), episode)
    rows = zip(
        solution_strs, ground_truths, extra_infos or [None] * len(ground_truths), strict=True
    )
    records = [_record(truth, info) | {"response": text} for text, truth, info in rows]
    with _lock:
        answers = reward_records(records, library_named(data), settings, _judge_named(judge))
    if failed := next((each for each in answers if "error" in each), None):
        raise InputError(f"case {failed['id']}: {failed['error']}")
    return [
        {
            "score": each["reward"],
            "perfect": float(each["reward"] == 1),
            "scope_violation": float(each.get("scope_violation", False)),
        }
        for each in answers
    ]


def _record(truth: object, info: object) -> JsonObject:
    if info and isinstance(info, str | dict) and "user_query" in info:
        return {"extra_info": info}
    with located("ground_truth"):
        return validated(JsonObject, parse_json(truth) if isinstance(truth, str) else truth)


@functools.cache
def _judge_named(model: str | None) -> Judge | None:
    return Judge(JudgeSettings(model=model)) if model else None
