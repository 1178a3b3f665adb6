"""Finds the tool calls in a reply. Whatever is malformed becomes an error for the agent."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import from_json

from vwjax.agent.tools import TOOLS, Tool
from vwjax.utils.files import JsonObject

OPEN, CLOSE = "<tool_call>", "</tool_call>"
THINK, END_THINK = "<think>", "</think>"
DONE = "<done>"
FUNCTION = "<function="  # which opens a call in the XML form that Qwen3.5 writes
_QUOTED_LENGTH = 40
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}  # as its template writes them

Call = Tool | str  # a string is an error message


class _Envelope(BaseModel):
    model_config = ConfigDict(extra="ignore")
    name: str
    arguments: JsonObject


def format_call(name: str, arguments: JsonObject) -> str:
    body = json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)
    return OPEN + re.sub("<(?=/?(think|tool_call)>)", r"\\u003c", body) + CLOSE


def without_tags(text: str) -> str:
    """Removes tags from text, so that it can neither end a thought nor make a call."""
    return re.sub("</?(think|tool_call)>", "", text)


def split_thought(reply: str) -> tuple[str, str]:
    """Splits a reply into its thought and the rest. The prompt may have opened the thought, and a
    thought that is never closed runs to the end."""
    if "think>" not in reply:
        return "", reply
    first, is_closed, rest = reply.partition(END_THINK)
    thoughts, said = [first.lstrip().removeprefix(THINK)] if is_closed else [], []
    before, *later = (rest if is_closed else reply).split(THINK)
    for each in later:
        thought, _, after = each.partition(END_THINK)
        thoughts.append(thought)
        said.append(after)
    return "\n".join(thoughts), "".join([before, *said])


def after_thought(reply: str) -> str:
    return split_thought(reply)[1]


def says_done(reply: str) -> bool:
    """Whether a reply has `<done>` outside its thought and its calls. A chat API gives a reply's
    text apart from its calls, so the tag may come before them."""
    before, *blocks = after_thought(reply).split(OPEN)
    return any(DONE in text for text in (before, *(each.partition(CLOSE)[2] for each in blocks)))


def parse_calls(reply: str, max_calls: int, tools: Mapping[str, type[Tool]] = TOOLS) -> list[Call]:
    """Returns the calls after the thought, in order. A reply with no call ends the episode."""
    blocks = after_thought(reply).split(OPEN, max_calls + 1)[1:]
    calls = [_parse_block(block, tools) for block in blocks[:max_calls]]
    return [*calls, too_many(max_calls)] if len(blocks) > max_calls else calls


def too_many(max_calls: int) -> str:
    return f"error: only the first {max_calls} calls of a turn are run"


def complaint(error: ValidationError) -> str:
    first = error.errors()[0]
    if first["type"] == "json_invalid":
        return "error: the call is not valid JSON"
    cause = first["msg"].removeprefix("Value error, ")
    return ": ".join(["error", *(str(part)[:_QUOTED_LENGTH] for part in first["loc"]), cause])


def xml_texts(function: str) -> tuple[str, dict[str, str]]:
    """Returns a call's name and each argument's text, from what follows `FUNCTION`."""
    name, _, body = function.partition("</function>")[0].partition(">")
    parameters = (each.partition("</parameter>")[0] for each in body.split("<parameter=")[1:])
    return name, {key: text.strip() for key, _, text in (p.partition(">") for p in parameters)}


def _from_xml(function: str, tools: Mapping[str, type[Tool]]) -> _Envelope:
    """Reads a call in XML. That form quotes no string, so only the tool says which are text."""
    name, texts = xml_texts(function.encode(errors="replace").decode())
    fields = tools[name].model_fields if name in tools else {}
    arguments: JsonObject = dict(texts)
    for key, text in texts.items():
        if key in fields and fields[key].annotation is not str:
            with suppress(ValueError):
                arguments[key] = from_json(_PYTHON_WORDS.get(text, text))
    return _Envelope(name=name, arguments=arguments)


def _parse_block(block: str, tools: Mapping[str, type[Tool]]) -> Call:
    body, closed, _ = block.partition(CLOSE)
    if not closed:
        return "error: the call is not closed"
    try:
        if body.lstrip().startswith(FUNCTION):
            envelope = _from_xml(body.lstrip().removeprefix(FUNCTION), tools)
        else:
            envelope = _Envelope.model_validate_json(body.encode(errors="replace"))
        if envelope.name not in tools:
            return "error: there is no tool of that name"
        return tools[envelope.name].model_validate(envelope.arguments)
    except ValidationError as error:
        return complaint(error)
