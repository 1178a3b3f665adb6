"""Reads the prompts and tool schemas of a clone of the released repository. Its files are parsed,
and never run."""

import ast
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from vwjax.data.datasets.parquet import IMAGE_MARK
from vwjax.utils.errors import InputError, located
from vwjax.utils.files import JsonObject, read_text

_PROMPTS = {"zh": "utils/prompt.py", "en": "utils/prompt_eng.py"}
_SAMPLER, _SAMPLERS_SEARCH = (
    "main.py",
    ("utils/scene_utils.py", "format_retrieve_responses_for_user"),
)
_TRAINER = "verl/verl/experimental/agent_loop/map_gen_agent_loop.py"
_TRAINERS_SEARCH = "verl/verl/tools/map_gen_tools.py", "_format_result_for_agent"
_TRAINERS_TOOLS = "verl/verl/tools/configs/map_gen_tool_config.yaml"
_KEPT_BY_VERL = ("type", "description", "enum")  # of a property, so no model saw its `items`
_FIRST = {"refine": "FORMAT_PROMPT_REFINE", "generate": "FORMAT_PROMPT_GENERATE_TURN1"}
_MAP, _RESULTS = "{map}", "{results}"
_VARIABLES = dict.fromkeys(("map_str", "current_map_str", "current_map_json_str"), _MAP)
_VARIABLES["retrieve_prefix"] = f"{_RESULTS}\n\n"


def read_clone(clone: Path, language: str, as_trainer: bool) -> JsonObject:
    """Returns the tables of a templates file."""
    if not (clone / _PROMPTS["zh"]).is_file():
        raise InputError(f"has no {_PROMPTS['zh']}, so it is not a clone of VibeWorlding-Gym")
    prompts = _Source(clone / _PROMPTS[language])
    tables: JsonObject = {
        route: {
            "system": prompts.value(f"SYSTEM_PROMPT_{route.upper()}"),
            "first": prompts.value(first),
        }
        for route, first in _FIRST.items()
    }
    if as_trainer:
        later = _Source(clone / _TRAINER).later_turns("_handle_processing_tools_state")
        tables = {route: table | later for route, table in tables.items()}
        tables["tools"] = _trainers_tools(clone / _TRAINERS_TOOLS)
    else:
        sampler = _Source(clone / _SAMPLER)
        for route in _FIRST:
            tables[route] |= sampler.later_turns(f"run_sample_{route}")
            tables[route]["tools"] = json.dumps(sampler.value(f"TOOLS_SCHEMA_{route.upper()}"))
    file, function = _TRAINERS_SEARCH if as_trainer else _SAMPLERS_SEARCH
    return tables | {"search_frame": _Source(clone / file).search_frame(function)}


def _trainers_tools(path: Path) -> str:
    text = read_text(path)
    try:
        schemas = [each["tool_schema"] for each in yaml.safe_load(text)["tools"]]
        for schema in schemas:
            properties = schema["function"].get("parameters", {}).get("properties", {})
            for name, each in properties.items():
                properties[name] = {key: each[key] for key in _KEPT_BY_VERL if key in each}
        return json.dumps(schemas)
    except (yaml.YAMLError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path}: expected a list `tools`, each with a tool_schema: {error}"
        ) from None


class _Source:
    def __init__(self, path: Path) -> None:
        self._path, text = path, read_text(path)
        try:
            self._tree = ast.parse(text)
        except (SyntaxError, ValueError, RecursionError) as error:
            raise InputError(f"{path}: not valid Python: {error}") from None

    def value(self, name: str) -> Any:
        try:
            return ast.literal_eval(_assigned(self._tree.body)[name])
        except (KeyError, ValueError):
            raise InputError(f"{self._path}: has no constant named {name}") from None

    def later_turns(self, function: str) -> dict[str, str]:
        """Finds the two messages that a function makes of a turn's results: with views and
        without."""
        with located(f"{self._path}: {function}"):
            nodes = list(_in_order(self._function(function)))
            hint = _text(_assigned(nodes).get("tools_hint"), {})
            texts = (_text(node, _VARIABLES | {"tools_hint": hint or ""}) for node in nodes)
            found = [text for text in texts if text and hint and hint in text and text != hint]
            blind = [text for text in found if IMAGE_MARK not in text]
            # Only an empty world has no views here, and the sampler has words of its own for that.
            chosen = {
                "later": next((text for text in found if IMAGE_MARK in text), None),
                "later_without_views": min(blind, key=lambda text: _MAP in text, default=None),
            }
            if not all(chosen.values()):
                raise InputError("its messages are not in the form that vwjax knows")
        return {
            key: text if _RESULTS in text else f"{_RESULTS}\n{text}"
            for key, text in chosen.items()
            if text
        }

    def search_frame(self, function: str) -> tuple[str, str]:
        """Finds the fixed lines that open and close a list of hits."""
        with located(f"{self._path}: {function}"):
            body = self._function(function).body
            first = next(iter(getattr(_assigned(body).get("lines"), "elts", ())), None)
            if not (opening := _text(first, {})):
                raise InputError("its `lines` are not in the form that vwjax knows")
        calls = (s.value for s in body if isinstance(s, ast.Expr) and isinstance(s.value, ast.Call))
        return opening, "\n".join(filter(None, (_text(c.args[0], {}) for c in calls if c.args)))

    def _function(self, name: str) -> ast.FunctionDef | ast.AsyncFunctionDef:
        """Returns the last function of this name, since a later definition replaces an earlier."""
        for node in reversed(list(_in_order(self._tree))):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == name:
                return node
        raise InputError("there is no such function")


def _in_order(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    if not isinstance(node, ast.List | ast.JoinedStr):  # a message's parts are not messages
        for child in ast.iter_child_nodes(node):
            yield from _in_order(child)


def _assigned(nodes: list[Any]) -> dict[str, ast.expr]:
    assignments = (node for node in nodes if isinstance(node, ast.Assign))
    return {a.targets[0].id: a.value for a in assignments if isinstance(a.targets[0], ast.Name)}


def _text(node: ast.AST | None, variables: dict[str, str]) -> str | None:
    """Returns the text of a string, an f-string or a list of chat parts, or None if it is another
    object or has an unknown variable."""
    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.FormattedValue(value=ast.Name(id=name)):
            return variables.get(name)
        case ast.JoinedStr(values=parts) | ast.List(elts=parts):
            texts = [_text(part, variables) for part in parts]
            return None if None in texts else "".join(filter(None, texts))
        case ast.Dict(values=[ast.Constant(value="image")]):
            return IMAGE_MARK
        case ast.Dict(values=[ast.Constant(value="text"), content]):
            return _text(content, variables)
    return None
