"""OpenAI's chat completions, which vLLM and most hosted models also speak."""

import base64
import os
from collections.abc import Callable, Sequence
from typing import Any

from vwjax.clients.chat import Answer, Client, Part, Request, UnansweredError, jpeg, valid
from vwjax.errors import InputError, ServiceError
from vwjax.extras import require
from vwjax.files import parse_json

KEY = "OPENAI_API_KEY"
_RESULT_FOLLOWS = "The result is in the next message."


class OpenAiClient(Client):
    def __init__(self, model: str, url: str | None, timeout_s: float, retries: int) -> None:
        self.name, self._model, self._key = (
            f"openai:{model}",
            model,
            os.environ.get(KEY, "").strip(),
        )
        url = url or os.environ.get("OPENAI_BASE_URL")
        if not (url or self._key):
            raise InputError(
                f"{self.name}: set {KEY}, or name a server: {self.name}@http://HOST:PORT/v1"
            )
        self._sdk = require("openai", "hosted").OpenAI(
            api_key=self._key or "none", base_url=url, timeout=timeout_s, max_retries=retries
        )

    def check(self) -> None:
        with self._reporting(is_fatal=True):
            served = [each.id for each in self._sdk.models.list()]
        if self._model not in served:
            raise ServiceError(
                f"{self.name}: the server has no such model, but has {', '.join(served[:8])}"
            )

    def complete(self, request: Request) -> Answer:
        options: dict[str, Any] = {"tools": list(request.tools)} if request.tools else {}
        if request.tools and request.calls_in_text:
            options["tool_choice"] = "none"
        if request.schema:
            schema = {"name": "answer", "schema": request.schema, "strict": True}
            options["response_format"] = {"type": "json_schema", "json_schema": schema}
        with self._reporting():
            reply = self._sdk.chat.completions.create(
                model=self._model,
                messages=_messages(request),
                temperature=request.temperature,
                max_completion_tokens=request.max_tokens,
                **options | ({"stream": True} if request.on_text else {}),
            )
            if request.on_text:
                reply = self._gathered(reply, request.on_text)
            choice, usage = reply.choices[0], reply.usage
            message, calls = choice.message, choice.message.tool_calls or ()
            if message.refusal or choice.finish_reason == "content_filter":
                raise UnansweredError(f"{self.name}: it refused")
            return Answer(
                message.content or "",
                usage.prompt_tokens if usage else 0,
                usage.completion_tokens if usage else 0,
                _thought(message),
                tuple(
                    {"name": c.function.name, "arguments": _parsed(c.function.arguments)}
                    for c in calls
                ),
                is_cut_off=choice.finish_reason == "length",
                native=[call.model_dump(exclude_none=True, exclude={"index"}) for call in calls],
            )

    def _gathered(self, stream: Any, on_text: Callable[[str], None]) -> Any:
        state = require("openai.lib.streaming.chat", "hosted").ChatCompletionStreamState()
        has_ended = False
        with stream:
            for chunk in stream:
                state.handle_chunk(chunk)
                for choice in chunk.choices:
                    has_ended |= bool(choice.finish_reason)
                    if text := _thought(choice.delta) + (choice.delta.content or ""):
                        on_text(text)
        if not has_ended:
            raise UnansweredError(f"{self.name}: the answer broke off")
        return state.current_completion_snapshot


def _thought(message: Any) -> str:
    return getattr(message, "reasoning", None) or getattr(message, "reasoning_content", None) or ""


def _parsed(arguments: str) -> Any:
    """Text that is not JSON stays text, and the agent is told that its call is malformed."""
    try:
        return parse_json(arguments or "{}")
    except InputError:
        return arguments


def _messages(request: Request) -> list[dict[str, Any]]:
    messages: list[dict[str, Any]] = [{"role": "system", "content": valid(request.system)}]
    for turn in request.turns:
        if not isinstance(turn, Answer):
            messages.append({"role": "user", "content": _content(turn)})
            continue
        calls = turn.native or []
        messages.append(
            {"role": "assistant", "content": valid(turn.text)}
            | ({"tool_calls": calls} if calls else {})
        )
        # Every call must be answered, and a tool's message cannot hold pictures.
        messages += [
            {"role": "tool", "tool_call_id": c["id"], "content": _RESULT_FOLLOWS} for c in calls
        ]
    return messages


def _content(parts: Sequence[Part]) -> list[dict[str, Any]]:
    def picture(part: Any) -> dict[str, Any]:
        url = f"data:image/jpeg;base64,{base64.b64encode(jpeg(part)).decode()}"
        return {"type": "image_url", "image_url": {"url": url}}

    shown = (part for part in parts if len(part))
    return [{"type": "text", "text": valid(p)} if isinstance(p, str) else picture(p) for p in shown]
