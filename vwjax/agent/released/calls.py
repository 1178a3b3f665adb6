"""Finds the released tools' calls in a reply, as forgivingly as the released sampler does."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from vwjax.agent.calls import (
    CLOSE,
    FUNCTION,
    OPEN,
    Call,
    complaint,
    split_thought,
    too_many,
    xml_texts,
)
from vwjax.agent.released.tools import TOOLS, MapTool
from vwjax.agent.tools import Tool
from vwjax.data import maps
from vwjax.utils.files import JsonObject

_DEEPEST = 16
_DECODER = json.JSONDecoder(parse_constant=str)
_TRAILING_COMMA = re.compile(r'("(?:[^"\\]|\\.)*+"?)|,\s*+(?=[}\]])')
_DOUBLED_BRACE = re.compile(r'("(?:[^"\\]|\\.)*+"?)|(?<=})}(?=\s*+[,\]])')


def parse_released_calls(
    reply: str, max_calls: int, tools: Mapping[str, type[Tool]] = TOOLS
) -> list[Call]:
    """Returns the calls in a reply. A block that cannot be read is dropped, and a reply with no
    call ends the episode. Calls in its thought count if none follows it."""
    thought, answer = split_thought(reply)
    written = _written(answer) or _written(thought)
    written = [each for each in written if each["name"] != "terminate"]
    calls = [_call(each["name"], each.get("arguments"), tools) for each in written[:max_calls]]
    return calls + [too_many(max_calls)] * (len(written) > max_calls)


def _written(text: str) -> list[JsonObject]:
    """Returns each call's name and arguments, from JSON or from Qwen's XML form."""
    if FUNCTION in text:
        return list(map(_from_xml, text.split(FUNCTION)[1:]))
    values = (_decoded(block.partition(CLOSE)[0]) for block in text.split(OPEN)[1:])
    listed = (each for value in values for each in (value if isinstance(value, list) else [value]))
    opened = (each.get("function", each) for each in listed if isinstance(each, dict))
    return [each for each in opened if isinstance(each, dict) and isinstance(each.get("name"), str)]


def _from_xml(function: str) -> JsonObject:
    name, texts = xml_texts(function)
    arguments = {key: _decoded(t) if t[:1] in ("[", "{") else t for key, t in texts.items()}
    return {"name": name, "arguments": arguments}


def _decoded(block: str) -> Any:
    """Parses JSON that may be fenced, and may have trailing commas or extra braces."""
    if (start := re.search(r"[{\[]", block)) is None:
        return None
    text = block[start.start() :]
    for repair in (None, _TRAILING_COMMA, _DOUBLED_BRACE):
        text = repair.sub(lambda found: found[1] or "", text) if repair else text
        with suppress(ValueError, RecursionError):
            value = _DECODER.raw_decode(text)[0]
            has_few_brackets = text.count("[") + text.count("{") < _DEEPEST
            return value if has_few_brackets or _is_shallow(value, _DEEPEST) else None
    return None


def _is_shallow(value: object, depth: int) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return depth > 0 and all(_is_shallow(each, depth - 1) for each in inner)


def _call(name: str, arguments: object, tools: Mapping[str, type[Tool]]) -> Call:
    if name not in tools:
        return "error: there is no tool of that name"
    arguments = _decoded(arguments) if isinstance(arguments, str) else arguments
    if not isinstance(arguments, dict):
        return f"error: {name}: the arguments are not an object"
    tool = tools[name]
    try:
        return (
            tool.from_arguments(arguments)
            if issubclass(tool, MapTool)
            else tool.model_validate(arguments)
        )
    except ValidationError as error:
        return complaint(error)


def calls_between(
    before: dict[int, maps.Element], after: dict[int, maps.Element]
) -> list[JsonObject]:
    """Returns the released calls that turn one set of elements into another. Both sets are keyed by
    instance id."""

    def key(element: maps.Element) -> maps.Element:
        return {name: element[name] for name in ("name", "pos", "Extend") if name in element}

    deleted = [key(element) for number, element in before.items() if number not in after]
    added = [element for number, element in after.items() if number not in before]
    moved = [
        {"original_data": key(before[number]), "modified_data": element}
        for number, element in after.items()
        if before.get(number, element) != element
    ]
    made = (
        ("delete", "modified_data", deleted),
        ("rotation_and_translation", "corrections", moved),
        ("add", "modified_data", added),
    )
    return [{"name": name, "arguments": {field: items}} for name, field, items in made if items]
