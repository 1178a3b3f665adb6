"""Finds the released tools' calls in a reply, as forgivingly as the released sampler does."""

import json
import re
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from vwjax.agent.calls import CLOSE, OPEN, Call, after_thought, complaint, too_many
from vwjax.agent.released.tools import TOOLS, MapTool
from vwjax.agent.tools import Tool
from vwjax.data import maps
from vwjax.utils.files import JsonObject

_DEEPEST = 16
_TRAILING_COMMA = re.compile(r'("(?:[^"\\]|\\.)*+"?)|,\s*+(?=[}\]])')


def parse_released_calls(
    reply: str, max_calls: int, tools: Mapping[str, type[Tool]] = TOOLS
) -> list[Call]:
    """Returns the calls in a reply. A block that cannot be read is dropped, and a reply with no
    call ends the episode."""
    blocks = [block.partition(CLOSE)[0] for block in after_thought(reply).split(OPEN)[1:]]
    values = [_decoded(block) for block in blocks]
    written = [each for value in values for each in (value if isinstance(value, list) else [value])]
    written = [
        each for each in written if isinstance(each, dict) and isinstance(each.get("name"), str)
    ]
    written = [each for each in written if each["name"] != "terminate"]
    calls = [_call(each["name"], each.get("arguments"), tools) for each in written[:max_calls]]
    return calls + [too_many(max_calls)] * (len(written) > max_calls)


def _decoded(block: str) -> Any:
    """Parses JSON that may be fenced, and may have trailing commas or extra braces."""
    if (start := re.search(r"[{\[]", block)) is None:
        return None
    repaired = _TRAILING_COMMA.sub(lambda found: found[1] or "", block[start.start() :])
    try:
        value = json.JSONDecoder(parse_constant=str).raw_decode(repaired)[0]
    except (ValueError, RecursionError):
        return None
    return value if _is_shallow(value, _DEEPEST) else None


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
