"""OpenAI's Responses API, which its reasoning models need in order to call tools."""

from collections.abc import Callable
from typing import Any

from vwjax.clients.chat import (
    RESULT_IS_LAST,
    Answer,
    ReportedError,
    Request,
    UnansweredError,
    valid,
)
from vwjax.clients.openai_chat import OpenAiClient, data_url, parsed_arguments
from vwjax.utils.files import JsonObject


class ResponsesClient(OpenAiClient):
    service = "openai-responses"

    def _complete(self, request: Request) -> Answer:
        with self._reporting():
            reply = self._sdk.responses.create(**self._options(request))
            return self._read(_streamed(reply, request.on_text) if request.on_text else reply)

    def _options(self, request: Request) -> JsonObject:
        options: JsonObject = {
            "model": self._model,
            "instructions": valid(request.system),
            "input": _items(request),
            "max_output_tokens": request.max_tokens,
            # The service keeps nothing, so its reasoning goes back to it with each turn.
            "store": False,
            "include": ["reasoning.encrypted_content"],
            "stream": bool(request.on_text),
        }
        if request.temperature is not None:
            options["temperature"] = request.temperature
        if request.reasoning_effort:
            options["reasoning"] = {"effort": request.reasoning_effort, "summary": "auto"}
        if request.tools:
            # Strict tools, which are the default here, may have no optional argument.
            lenient = {"type": "function", "strict": False}
            options["tools"] = [each["function"] | lenient for each in request.tools]
        if request.schema:
            form = {"type": "json_schema", "name": "answer", "strict": True}
            options["text"] = {"format": form | {"schema": request.schema}}
        return options

    def _read(self, reply: Any) -> Answer:
        if reply and reply.error:
            raise ReportedError(dict(reply.error))
        if reply is None or reply.status not in ("completed", "incomplete"):
            raise UnansweredError(f"{self.name}: the answer broke off")
        ending = reply.incomplete_details and reply.incomplete_details.reason
        items = [
            each.model_dump(mode="json", exclude_none=True, by_alias=True) for each in reply.output
        ]
        said = [part for each in items if each["type"] == "message" for part in each["content"]]
        is_refused = ending == "content_filter" or any("refusal" in part for part in said)
        return Answer(
            "".join(part.get("text") or part.get("refusal", "") for part in said),
            reply.usage.input_tokens if reply.usage else 0,
            reply.usage.output_tokens if reply.usage else 0,
            "\n".join(part["text"] for each in items for part in each.get("summary", ())),
            tuple(
                {"name": each["name"], "arguments": parsed_arguments(each["arguments"])}
                for each in _calls(items)
            ),
            is_cut_off=ending == "max_output_tokens",
            native=items,
            stopped_by="refused" if is_refused else None,
        )


def _streamed(events: Any, on_text: Callable[[str], None]) -> Any:
    with events:
        for event in events:
            if event.type.endswith("_text.delta"):
                on_text(event.delta)
            elif event.type in ("response.completed", "response.incomplete", "response.failed"):
                return event.response
            elif event.type == "error":
                raise ReportedError(dict(event))
    return None


def _calls(items: list[JsonObject]) -> list[JsonObject]:
    return [each for each in items if each["type"] == "function_call"]


def _items(request: Request) -> list[JsonObject]:
    items, unanswered = list[JsonObject](), list[JsonObject]()
    for turn in request.turns:
        if isinstance(turn, Answer):
            items += turn.native
            unanswered = _calls(turn.native)
            continue
        content = [
            {"type": "input_text", "text": valid(part)}
            if isinstance(part, str)
            else {
                "type": "input_image",
                "image_url": data_url(part),
                "detail": request.image_detail,
            }
            for part in turn
            if len(part)
        ]
        for call in unanswered:
            output = content if call is unanswered[-1] else RESULT_IS_LAST
            items.append(
                {"type": "function_call_output", "call_id": call["call_id"], "output": output}
            )
        items += [] if unanswered else [{"role": "user", "content": content}]
    return items
