"""Trains on `vwjax serve` from verl. Copy this file to where you run verl: it needs nothing of
vwjax.

It gives verl a dataset for the released rows, a reward function, and an agent loop. The server's
address is VWJAX_URL, and its token is VWJAX_TOKEN if it has one.
"""

import asyncio
import base64
import http.client
import io
import itertools
import json
import logging
import os
import time
import urllib.error
import urllib.request
import uuid
from collections.abc import Mapping
from typing import Any

from PIL import Image
from verl.experimental.agent_loop.agent_loop import AgentLoopBase, AgentLoopOutput
from verl.utils.dataset.rl_dataset import RLHFDataset

JsonObject = dict[str, Any]

_TIMEOUT_S, _LONGEST_WAIT_S, _CHECKED_AT_ONCE = 1800, 60, 32
_CASE_FIELDS = (
    *("user_query", "init_map", "component_info", "camera_params", "scatter_cache"),
    *("verifier_type", "verification_criteria", "query_tag", "query_type"),
)


def _request(route: str, body: JsonObject | None = None) -> JsonObject:
    url = f"{os.environ.get('VWJAX_URL', 'http://127.0.0.1:8766').rstrip('/')}/{route}"
    headers = {"Content-Type": "application/json"}
    if token := os.environ.get("VWJAX_TOKEN"):
        headers["Authorization"] = f"Bearer {token}"
    data = json.dumps(body, default=lambda array: array.tolist()).encode() if body else None
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))  # no proxy gets the token
    with direct.open(urllib.request.Request(url, data, headers), timeout=_TIMEOUT_S) as sent:
        return json.load(sent)


def ask(route: str, case: JsonObject) -> JsonObject:
    """Returns the server's answer for one case. It waits for as long as the server or its judge is
    out, since verl's trainer would only log an error, and train on without that rollout."""
    for attempt in itertools.count():
        try:
            (answer,) = _request(route, {"cases": [case]})["results"]
        except urllib.error.HTTPError as error:
            said = f"status {error.code}: {error.read().decode(errors='replace')}"
            answer = {"error": said, "retry": error.code >= 500}
        except (OSError, http.client.HTTPException) as error:
            answer = {"error": f"{error}. Is `vwjax serve` running?", "retry": True}
        if not answer.get("retry"):
            break
        logging.getLogger(__name__).warning("Waiting for vwjax's /%s: %s", route, answer["error"])
        time.sleep(min(2**attempt, _LONGEST_WAIT_S))
    if "error" in answer:
        raise RuntimeError(f"vwjax's /{route}: {answer['error']}")
    return answer


def _check_scorable(cases: list[JsonObject]) -> None:
    """Raises an error if the server can never score one of these cases. It asks no judge."""
    has_judge = _request("health")["judge"]
    for start in range(0, len(cases), _CHECKED_AT_ONCE):
        asked: Any = [each | {"final_map": {}} for each in cases[start : start + _CHECKED_AT_ONCE]]
        for row, answer in enumerate(_request("score", {"cases": asked})["results"], start):
            if "error" in answer and not (has_judge and "route" in answer):
                raise RuntimeError(f"vwjax cannot score row {row}: {answer['error']}")


def _decoded(value: Any) -> Any:
    return (
        json.loads(value) if isinstance(value, str) and value.lstrip()[:1] in ("{", "[") else value
    )


def _case_of(ground_truth: Any, extra_info: Any) -> JsonObject:
    """Returns the case of a row, as the reward service takes it. A released row has its case in
    `extra_info`, and one of vwjax's in its ground truth."""
    info = _decoded(extra_info) or {}
    if info.get("user_query"):
        return {"extra_info": {key: info[key] for key in _CASE_FIELDS if key in info}}
    if not isinstance(case := _decoded(ground_truth), Mapping):
        raise ValueError(
            "a row needs extra_info.user_query, or a ground_truth from ground_truth_of"
        )
    return dict(case)


def _scores(answer: JsonObject) -> dict[str, float]:
    reward, strayed = answer["reward"], answer.get("scope_violation", False)
    return {"score": reward, "perfect": float(reward == 1), "scope_violation": float(strayed)}


def compute_score(
    data_source: str, solution_str: str, ground_truth: Any, extra_info: Any = None, **_: Any
) -> dict[str, float]:
    """Scores a whole response, for `reward.custom_reward_function`."""
    return _scores(ask("score", _case_of(ground_truth, extra_info) | {"response": solution_str}))


class WorldDataset(RLHFDataset):
    """Reads the released rows, some of whose columns are JSON text or bare bytes. A row that
    the server cannot score stops the run here, before any training."""

    def maybe_filter_out_long_prompts(self, dataframe: Any = None) -> Any:
        columns = [key for key in ("reward_model", "extra_info") if key in dataframe.column_names]
        rows = dataframe.select_columns(columns)
        truths = (_decoded(row.get("reward_model") or {}).get("ground_truth") for row in rows)
        _check_scorable(list(map(_case_of, truths, (row.get("extra_info") for row in rows))))
        return super().maybe_filter_out_long_prompts(dataframe.with_transform(self._readable))

    def _readable(self, rows: dict[str, list[Any]]) -> dict[str, list[Any]]:
        for key in {self.prompt_key, "extra_info", "reward_model"} & rows.keys():
            rows[key] = list(map(_decoded, rows[key]))
        for images in filter(None, rows.get(self.image_key, ())):
            images[:] = [{"bytes": each} if isinstance(each, bytes) else each for each in images]
        return rows


def _message(role: str, seen: JsonObject) -> tuple[JsonObject, list[Image.Image]]:
    images = [
        Image.open(io.BytesIO(base64.b64decode(each))).convert("RGB") for each in seen["images"]
    ]
    if not images:
        return {"role": role, "content": seen["text"] + seen["text_after"]}, []
    before, after = ({"type": "text", "text": seen[key]} for key in ("text", "text_after"))
    shown = [{"type": "image", "image": image} for image in images]
    return {"role": role, "content": [before, *shown, after]}, images


class WorldAgentLoop(AgentLoopBase):
    """Plays an episode on the server's observations, under its tools and limits, and scores it."""

    async def run(self, sampling_params: JsonObject, **row: Any) -> AgentLoopOutput:
        case = _case_of(row["reward_model"].get("ground_truth"), row.get("extra_info"))
        room, request_id = self.rollout_config.response_length, uuid.uuid4().hex
        seen = await asyncio.to_thread(ask, "observe", case)
        tools, (first, images) = seen["tools"], _message("user", seen)
        messages = [{"role": "system", "content": seen["system_prompt"]}, first]
        self._assert_mm_supported(bool(images))
        tokens = await self.ct_build_initial_tokens(messages, tools=tools, images=images or None)
        replies, mask, logprobs, extra = list[str](), list[int](), None, dict[str, Any]()
        while True:
            output = await self.server_manager.generate(
                request_id=request_id,
                prompt_ids=tokens,
                sampling_params=sampling_params,
                image_data=images or None,
                mm_processor_kwargs=self._get_mm_processor_kwargs(),
            )
            # What is past the budget is not learnt from, so it must not act either.
            said, theirs = output.token_ids[: room - len(mask)], output.log_probs
            merged, mask, logprobs = await self.ct_merge_assistant_token(
                tokens,
                said,
                mask,
                logprobs or ([] if theirs else None),
                theirs and theirs[: len(said)],
            )
            extra = output.extra_fields | extra
            replies.append(self._text_of(tokens, said))
            tokens = merged.token_ids
            seen = await asyncio.to_thread(ask, "observe", case | {"replies": replies})
            if seen["done"]:
                break
            messages.append({"role": "assistant", "content": replies[-1]})
            message, shown = _message("tool", seen)
            self._assert_mm_supported(bool(shown))
            merged, longer, padded = await self.ct_merge_context_msg(
                messages, [*messages, message], tokens, mask, logprobs, tools=tools
            )
            if len(longer) >= room:
                break
            messages, images = [*messages, message], [*images, *shown]
            tokens, mask, logprobs = merged.token_ids, longer, padded
        scores = _scores(await asyncio.to_thread(ask, "score", case | {"replies": replies}))
        start = len(tokens) - len(mask)
        return AgentLoopOutput(
            prompt_ids=tokens[:start],
            response_ids=tokens[start:][:room],
            response_mask=mask[:room],
            response_logprobs=logprobs and logprobs[:room],
            multi_modal_data={"images": images} if images else {},
            mm_processor_kwargs=self._get_mm_processor_kwargs(),
            reward_score=scores["score"],
            num_turns=2 * len(replies),
            metrics={},
            extra_fields=extra
            | {"reward_extra_info": scores, "turn_scores": [], "tool_rewards": []},
        )

    def _text_of(self, prompt: list[int], reply: list[int]) -> str:
        """Decodes a reply. A thought that the prompt opened is opened in the reply too, in case it
        never closes."""
        is_open = self.tokenizer.decode(prompt[-4:]).rstrip().endswith("<think>")
        return "<think>" * is_open + self.tokenizer.decode(reply, skip_special_tokens=True)
