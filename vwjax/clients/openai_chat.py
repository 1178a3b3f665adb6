"""OpenAI's chat completions, which vLLM and most hosted models also speak."""

import base64
import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import numpy as np

from vwjax.clients.chat import (
    Answer,
    Client,
    ContextFullError,
    ImageDetail,
    Part,
    ReportedError,
    Request,
    UnansweredError,
    jpeg,
    server_url,
    valid,
)
from vwjax.clients.keys import NO_KEY, key_for
from vwjax.utils.errors import InputError, ServiceError, located
from vwjax.utils.extras import require
from vwjax.utils.files import JsonObject, parse_json

KEY, URL = "OPENAI_API_KEY", "https://api.openai.com/v1"
_RESULT_FOLLOWS = "The result is in the next message."
_ENDINGS = ("stop", "length", "tool_calls", "content_filter")
_ECHOED = ("reasoning_content", "reasoning_details")  # Kimi and DeepSeek refuse a turn without it
_OUTAGES = ("error", "abort", "insufficient_system_resource")

Message = JsonObject


class OpenAiClient(Client):
    service = "openai"

    def __init__(self, model: str, url: str | None, timeout_s: float, retries: int) -> None:
        self.name, self._model = f"{self.service}:{model}", model
        self.url = server_url(url, "OPENAI_BASE_URL", URL)
        with located(self.name):
            self._key = key_for(self.url, URL, [KEY])
        openai = require("openai", "hosted")
        # The SDK would send these, from the environment, to any server.
        custom = os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
        ambient = ["OpenAI-Organization", "OpenAI-Project"]
        ambient += [line.partition(":")[0].strip() for line in custom if ":" in line]
        withheld = dict.fromkeys(ambient, openai.omit) | {"Authorization": f"Bearer {NO_KEY}"}
        address, _, version = self.url.partition("?api-version=")
        headers = {} if self._key else withheld
        self._sdk = openai.OpenAI(
            api_key=self._key or NO_KEY,
            base_url=address.removesuffix("/chat/completions"),
            timeout=timeout_s,
            max_retries=retries,
            # An Azure deployment's URL has a version, and takes its key under another name.
            default_headers=headers | ({"api-key": self._key} if version else {}),
            default_query={"api-version": version} if version else None,
        )
        # Some servers ignore the newer name in silence, and those that need it say so.
        is_openai = urlsplit(self.url).hostname == urlsplit(URL).hostname
        self._limit = (
            "max_completion_tokens" if is_openai or self.service == "vllm" else "max_tokens"
        )

    def check(self) -> None:
        """Checks that the service has the model. If it is not listed, a short request decides."""
        openai, served = require("openai", "hosted"), {}
        unlisted = (openai.BadRequestError, openai.AuthenticationError, openai.NotFoundError)
        with self._reporting(is_fatal=True), suppress(*unlisted):
            served = {each.id: each for each in self._sdk.models.list()}
        self.weights = getattr(served.get(self._model), "root", None)
        if self._model not in served:
            try:
                self._complete(
                    Request(system="Hi.", turns=[["Hi."]], temperature=None, max_tokens=16)
                )
            except ServiceError as error:
                listing = f". The server lists {', '.join([*served][:8])}" * bool(served)
                raise ServiceError(f"{error}{listing}") from None

    def _complete(self, request: Request) -> Answer:
        try:
            reply = self._ask_within_limit(request)
        except ContextFullError:
            # Some servers refuse a prompt that fits, if the longest reply allowed would not.
            reply = self._ask(request)
        with self._reporting():
            _make_standard(reply.choices[0].message)
            return answer_of(reply.choices[0], reply.usage, self.name)

    def _ask_within_limit(self, request: Request) -> Any:
        limit = self._limit
        try:
            return self._ask(request, **{limit: request.max_tokens})
        except UnansweredError as error:
            if limit != "max_tokens" or "max_completion_tokens" not in str(error):
                raise
        self._limit = "max_completion_tokens"
        return self._ask_within_limit(request)

    def _ask(self, request: Request, **options: Any) -> Any:
        options = self._options(request) | options | ({"stream": True} if request.on_text else {})
        with self._reporting():
            reply = self._sdk.chat.completions.create(**options)
            if isinstance(error := getattr(reply, "error", None), dict):
                raise ReportedError(error)
            return self._gathered(reply, request.on_text) if request.on_text else reply

    def _options(self, request: Request) -> JsonObject:
        system = {"role": "system", "content": valid(request.system)}
        options: JsonObject = {"model": self._model, "messages": [system, *self._messages(request)]}
        chosen = {"temperature": request.temperature, "reasoning_effort": request.reasoning_effort}
        options |= {key: value for key, value in chosen.items() if value is not None}
        if request.tools:
            options["tools"] = list(request.tools)
        if request.schema:
            schema = {"name": "answer", "schema": request.schema, "strict": True}
            options["response_format"] = {"type": "json_schema", "json_schema": schema}
        return options

    def _messages(self, request: Request) -> list[Message]:
        return messages_of(request)

    def _gathered(self, stream: Any, on_text: Callable[[str], None]) -> Any:
        state = require("openai.lib.streaming.chat", "hosted").ChatCompletionStreamState()
        has_ended = False
        with stream:
            for chunk in stream:
                for choice in chunk.choices:
                    has_ended |= bool(choice.finish_reason)
                    _make_standard(delta := choice.delta)
                    if text := _thought(delta) + (delta.content or ""):
                        on_text(text)
                state.handle_chunk(chunk)
        if not has_ended:
            raise UnansweredError(f"{self.name}: the answer broke off")
        return state.current_completion_snapshot


def messages_of(request: Request) -> list[Message]:
    """Returns the messages of a request's turns."""
    messages: list[Message] = []
    for turn in request.turns:
        if not isinstance(turn, Answer):
            messages.append({"role": "user", "content": content_of(turn, request.image_detail)})
            continue
        calls = turn.native or []
        messages.append(
            {"role": "assistant", "content": valid(turn.text), **turn.echoed}
            | ({"tool_calls": calls} if calls else {})
        )
        # Every call must be answered, and a tool's message cannot hold pictures.
        messages += [
            {"role": "tool", "tool_call_id": c["id"], "content": _RESULT_FOLLOWS} for c in calls
        ]
    return messages


def answer_of(choice: Any, usage: Any, name: str) -> Answer:
    """Reads one choice of a completion by the model called `name`."""
    message, ending = choice.message, choice.finish_reason
    text, made = message.content or "", message.tool_calls or ()
    calls = [call.model_dump(exclude_none=True, exclude={"index"}, by_alias=True) for call in made]
    is_refused = message.refusal or ending == "content_filter"
    if ending in _OUTAGES or not (text or calls or is_refused or ending in _ENDINGS):
        raise UnansweredError(f"{name}: the answer broke off ({ending})")
    functions = [call["function"] for call in calls]
    return Answer(
        text or message.refusal or "",
        (usage and usage.prompt_tokens) or 0,
        (usage and usage.completion_tokens) or 0,
        _thought(message),
        tuple(
            {"name": f.get("name", ""), "arguments": parsed_arguments(f.get("arguments"))}
            for f in functions
        ),
        is_cut_off=ending == "length",
        native=calls,
        stopped_by="refused" if is_refused else None,
        echoed={k: v for k, v in message.model_extra.items() if k in _ECHOED and v is not None},
    )


def _make_standard(message: Any) -> None:
    """Brings a message into OpenAI's own form. Some servers give `content` as a list of chunks, and
    a call's `arguments` as an object."""
    if isinstance(chunks := message.content, list):
        if thought := _text_in(chunks, "thinking"):
            message.reasoning = thought
        message.content = _text_in(chunks, "text")
    for call in message.tool_calls or ():
        if call.function and not isinstance(call.function.arguments, str | None):
            call.function.arguments = json.dumps(call.function.arguments)


def _text_in(chunks: list[Any], kind: str) -> str:
    chunks = [{"text": each} if isinstance(each, str) else each for each in chunks]
    found = (each.get(kind, "") for each in chunks if each.get("type", "text") == kind)
    return "".join(_text_in(each, "text") if isinstance(each, list) else each for each in found)


def _thought(message: Any) -> str:
    return getattr(message, "reasoning", None) or getattr(message, "reasoning_content", None) or ""


def parsed_arguments(arguments: str | None) -> object:
    """Parses a tool call's arguments. Text that is not JSON stays text, and the agent is told that
    its call is malformed."""
    try:
        return parse_json(arguments or "{}")
    except InputError:
        return arguments


def data_url(picture: bytes | np.ndarray) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg(picture)).decode()}"


def content_of(parts: Sequence[Part], detail: ImageDetail = "auto") -> list[JsonObject]:
    def picture(part: bytes | np.ndarray) -> JsonObject:
        how = {} if detail == "auto" else {"detail": detail}
        return {"type": "image_url", "image_url": {"url": data_url(part), **how}}

    shown = (part for part in parts if len(part))
    return [{"type": "text", "text": valid(p)} if isinstance(p, str) else picture(p) for p in shown]
