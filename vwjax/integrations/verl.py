"""Reward functions for verl: `custom_reward_function.path=pkg://vwjax.integrations.verl`."""

import json
import re
import threading
from collections.abc import Sequence
from typing import Any

from vwjax.agent.settings import EpisodeSettings
from vwjax.data.case import Case
from vwjax.data.case_files import COMPONENTS
from vwjax.data.opening import GENERATED, library_named
from vwjax.integrations.rewarding import reward_records
from vwjax.utils.errors import InputError, located
from vwjax.utils.files import JsonObject, parse_json
from vwjax.utils.records import validated
from vwjax.utils.settings import with_overrides

__all__ = ["compute_score", "compute_scores", "ground_truth_of"]

_CALLS = 256  # in a whole response
_THOUGHT_TAGS = re.compile("(</?think>)")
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
    """Scores one response, for verl's `naive` reward manager. Its arguments, options and result are
    those of `compute_scores`, for a single case."""
    return compute_scores([data_source], [solution_str], [ground_truth], [extra_info], **options)[0]


def compute_scores(
    data_sources: Sequence[str],
    solution_strs: Sequence[str],
    ground_truths: Sequence[object],
    extra_infos: Sequence[object] | None = None,
    *,
    data: str = GENERATED,
    reward_router_address: object = None,
    reward_model_tokenizer: object = None,
    **episode: object,
) -> list[dict[str, float]]:
    """Scores responses, for verl's `batch` reward manager. Every call outside a response's thoughts
    is run in order.

    Args:
        data_sources: Passed by verl, and ignored. So are `extra_infos` and the two `reward_`
            arguments.
        solution_strs: The text of each whole response.
        ground_truths: For each response, its case as `ground_truth_of` wrote it.
        data: The dataset or library whose assets the cases use.
        **episode: Episode settings, such as `rules` and `dialect`.

    Returns:
        For each response, its `score`, and 0 or 1 for `perfect` and `scope_violation`.

    Raises:
        InputError: If a case cannot be scored. It never gets 0 for that.
    """
    whole = EpisodeSettings(max_turns=1, max_calls=_CALLS, room=_CALLS, retriever="lexical")
    settings, records = with_overrides(whole, episode), []
    for text, truth in zip(solution_strs, ground_truths, strict=True):
        with located("ground_truth"):
            record = validated(JsonObject, parse_json(truth) if isinstance(truth, str) else truth)
        records.append(record | {"replies": [_without_thoughts(text)]})
    with _lock:
        answers = reward_records(records, library_named(data), settings)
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


def _without_thoughts(response: str) -> str:
    """Removes the thoughts from every turn of a response. The prompt may have opened the first
    one."""
    first, *rest = _THOUGHT_TAGS.split(response)
    after = (text for tag, text in zip(rest[::2], rest[1::2], strict=True) if tag == "</think>")
    return "".join([first * (rest[:1] != ["</think>"]), *after])
