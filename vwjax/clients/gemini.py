"""Gemini, through google-genai."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from vwjax.clients.chat import (
    RESULT_IS_LAST,
    Answer,
    Client,
    Fault,
    Part,
    Request,
    UnansweredError,
    jpeg,
    server_url,
    valid,
)
from vwjax.clients.keys import NO_KEY, key_for
from vwjax.utils.errors import ServiceError, located
from vwjax.utils.extras import require
from vwjax.utils.files import JsonObject

KEYS = ("GEMINI_API_KEY", "GOOGLE_API_KEY")
URL = "https://generativelanguage.googleapis.com"
_REFUSALS = ("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII")
# The reasons for which an answer may end. Any other is the service's failure.
_ENDINGS: dict[str | None, Fault | None] = {
    None: None,
    "STOP": None,
    "MAX_TOKENS": None,
    "MALFORMED_FUNCTION_CALL": "malformed_call",
    "UNEXPECTED_TOOL_CALL": "malformed_call",
    "TOO_MANY_TOOL_CALLS": "malformed_call",
    "MALFORMED_RESPONSE": "malformed_call",
    **dict.fromkeys(_REFUSALS, "refused"),
}
_OUTAGES = [
    408,
    500,
    502,
    503,
    504,
]  # the SDK retries these. It ignores the delay that a 429 asks for
_TOO_MANY_REQUESTS = 429


class GeminiClient(Client):
    def __init__(self, model: str, url: str | None, timeout_s: float, retries: int) -> None:
        self.name, self._model = f"gemini:{model}", model
        self.url = server_url(url, "GOOGLE_GEMINI_BASE_URL", URL)
        with located(self.name):
            self._key = key_for(self.url, URL, KEYS)
        self._timeout_s, self._retries, self._thinks = timeout_s, retries, False
        options = {
            "base_url": self.url,
            "timeout": round(1000 * timeout_s),
            "retry_options": {"attempts": retries + 1, "http_status_codes": _OUTAGES},
        }
        self._sdk = require("google.genai", "hosted").Client(
            api_key=self._key or NO_KEY, vertexai=False, http_options=options
        )

    def check(self) -> None:
        with self._reporting(is_fatal=True):
            self._thinks = bool(self._sdk.models.get(model=self._model).thinking)

    def generate(
        self, contents: list[Any], config: JsonObject, on_text: Callable[[str], None] | None = None
    ) -> Any:
        """Returns the service's whole reply. Past a rate limit, it waits as long as it is told."""
        asked, models = (
            {"model": self._model, "contents": contents, "config": config},
            self._sdk.models,
        )
        with self._reporting():
            for attempt in range(self._retries + 1):
                try:
                    if on_text:
                        return self._gathered(models.generate_content_stream(**asked), on_text)
                    return models.generate_content(**asked)
                except require("google.genai.errors", "hosted").APIError as error:
                    if error.code != _TOO_MANY_REQUESTS or attempt == self._retries:
                        raise
                    if (delay_s := _delay_s(error.details) or 2**attempt) > self._timeout_s:
                        raise ServiceError(
                            f"{self.name}: its quota is used up for the next {delay_s:.0f} s"
                        ) from None
                    time.sleep(delay_s)
        return None

    def _complete(self, request: Request) -> Answer:
        config: JsonObject = {
            "system_instruction": valid(request.system),
            "temperature": request.temperature,
            "max_output_tokens": request.max_tokens,
            "automatic_function_calling": {"disable": True},
        }
        if request.schema:
            config |= {
                "response_mime_type": "application/json",
                "response_json_schema": request.schema,
            }
        if request.tools:
            config["tools"] = [{"function_declarations": list(map(_declaration, request.tools))}]
        if self._thinks:  # a teacher's reasoning is what its student learns from
            level = request.reasoning_effort and request.reasoning_effort.upper()
            config["thinking_config"] = {
                "include_thoughts": not request.schema,
                "thinking_level": level,
            }
        if request.image_detail == "low":
            config["media_resolution"] = "MEDIA_RESOLUTION_LOW"
        # Before Gemini 3, a function's response can hold no image.
        contents = _contents(request, images_inside=not self._model.startswith("gemini-2"))
        reply = self.generate(contents, config, request.on_text)
        with self._reporting():
            if not reply.candidates:
                if reply.prompt_feedback and reply.prompt_feedback.block_reason:
                    return Answer("", stopped_by="refused")
                raise UnansweredError(f"{self.name}: no answer came")
            return self._answer(reply.candidates[0], reply.usage_metadata)

    def _gathered(self, stream: Any, on_text: Callable[[str], None]) -> Any:
        """Reads a stream, and returns its last chunk with the parts of all its chunks."""
        parts, last = [], None
        for chunk in stream:
            last = chunk if chunk.candidates or last is None else last
            content = chunk.candidates and chunk.candidates[0].content
            for part in (content and content.parts) or ():
                parts.append(part)
                if part.text:
                    on_text(part.text)
        if last is None or (last.candidates and not last.candidates[0].finish_reason):
            raise UnansweredError(f"{self.name}: the answer broke off")
        if last.candidates:
            content_type = require("google.genai", "hosted").types.Content
            last.candidates[0].content = content_type(role="model", parts=parts)
        return last

    def _answer(self, candidate: Any, usage: Any) -> Answer:
        ending = candidate.finish_reason and candidate.finish_reason.name
        parts = (candidate.content and candidate.content.parts) or ()
        if ending not in _ENDINGS or not (ending or parts):
            raise UnansweredError(f"{self.name}: the answer broke off ({ending})")
        calls = [part.function_call for part in parts if part.function_call]
        written = (
            (usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0) if usage else 0
        )
        return Answer(
            "".join(part.text or "" for part in parts if not part.thought),
            (usage and usage.prompt_token_count) or 0,
            written,
            "".join(part.text or "" for part in parts if part.thought),
            tuple({"name": call.name, "arguments": call.args or {}} for call in calls),
            is_cut_off=ending == "MAX_TOKENS",
            # Whole, since its thought signatures must go back with it.
            native=candidate.content.model_dump_json(exclude_none=True) if parts else None,
            stopped_by=_ENDINGS[ending],
        )


def _declaration(tool: JsonObject) -> JsonObject:
    function = tool["function"]
    described = {key: function[key] for key in ("name", "description") if key in function}
    return described | {"parameters_json_schema": function.get("parameters")}


def _delay_s(details: JsonObject) -> float:
    listed = details.get("error", details).get("details", ())
    return max((float(each.get("retryDelay", "0s").rstrip("s")) for each in listed), default=0)


def _contents(request: Request, images_inside: bool) -> list[Any]:
    contents, unanswered = list[Any](), list[Any]()
    for turn in request.turns:
        if isinstance(turn, Answer):
            said = require("google.genai", "hosted").types.Content.model_validate_json(turn.native)
            contents.append(said)
            unanswered = [part.function_call for part in said.parts if part.function_call]
            continue
        parts = _parts(turn)
        if unanswered:
            images = [part for part in parts if "text" not in part]
            responses = [
                {"id": call.id, "name": call.name, "response": {"output": RESULT_IS_LAST}}
                for call in unanswered
            ]
            responses[-1]["response"] = {"output": "".join(part.get("text", "") for part in parts)}
            responses[-1]["parts"] = images if images_inside and images else None
            parts = [{"function_response": each} for each in responses]
            parts += [] if images_inside else images
        contents.append({"role": "user", "parts": parts})
    return contents


def _parts(parts: Sequence[Part]) -> list[JsonObject]:
    return [
        {"text": valid(part)}
        if isinstance(part, str)
        else {"inline_data": {"mime_type": "image/jpeg", "data": jpeg(part)}}
        for part in parts
        if len(part)
    ]
