"""The tools of each dialect, as a model is told of them."""

import functools
from pathlib import Path
from typing import Any

from vwjax.agent import tools
from vwjax.agent.calls import Call, format_call, parse_calls
from vwjax.agent.layout_tools import LAYOUT_TOOLS
from vwjax.agent.released import tools as released
from vwjax.agent.released.calls import parse_released_calls
from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.templates import Prompts
from vwjax.utils.digests import Inputs, digest_of_path
from vwjax.utils.errors import InputError, located
from vwjax.utils.plugins import is_trusted, load_plugin, plugin_inputs

_EXAMPLES: dict[str, tuple[str, dict[str, Any]]] = {
    "paper": ("asset_translate", {"id": 7, "dx": -2}),
    "vwe": ("retrieve_assets", {"entity_name": "bench"}),
}
_NOISE = (
    "title",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "minLength",
    "maxLength",
)


def toolbox(settings: EpisodeSettings, retrieves: bool = True) -> dict[str, type[tools.Tool]]:
    """A generated case names what it wants, so its policy need not hear of `asset_retrieve`."""
    if settings.dialect == "vwe":
        return released.TOOLS
    return (tools.TOOLS if retrieves else tools.EDIT_TOOLS) | _extra_tools(settings.tools)


def calls_in(reply: str, settings: EpisodeSettings) -> list[Call]:
    if settings.dialect == "vwe":
        return parse_released_calls(reply, settings.max_calls)
    return parse_calls(reply, settings.max_calls, toolbox(settings))


def check_episode_settings(settings: EpisodeSettings) -> None:
    """Opens the files that they name."""
    Prompts(settings)
    toolbox(settings)


def episode_inputs(settings: EpisodeSettings) -> Inputs:
    """The files that they name."""
    files = {"episode.templates": settings.templates, "episode.retriever": Path(settings.retriever)}
    inputs = {
        f"{key} {path}": digest_of_path(path)
        for key, path in files.items()
        if path and path.exists()
    }
    for name in settings.tools:
        inputs |= plugin_inputs("episode.tools", name)
    return inputs


def untrusted_tools(settings: EpisodeSettings) -> list[str]:
    return [name for name in settings.tools if name not in LAYOUT_TOOLS and not is_trusted(name)]


@functools.cache
def _extra_tools(names: tuple[str, ...]) -> dict[str, type[tools.Tool]]:
    found: dict[str, type[tools.Tool]] = {}
    with located("episode.tools"):
        for name in names:
            tool = LAYOUT_TOOLS.get(name) or _users_tool(name)
            if tool.name in tools.TOOLS or found.setdefault(tool.name, tool) is not tool:
                raise InputError(f"{name}: another tool is named {tool.name}")
    return found


def _users_tool(address: str) -> type[tools.Tool]:
    if ":" not in address:
        raise InputError(f"{address} is not {', '.join(LAYOUT_TOOLS)} or FILE.py:CLASS")
    tool = load_plugin(address)
    if not (isinstance(tool, type) and issubclass(tool, tools.WorldTool) and hasattr(tool, "name")):
        raise InputError(f"{address}: expected a subclass of vwjax.agent.WorldTool with a `name`")
    return tool


def tool_schemas(settings: EpisodeSettings, retrieves: bool = True) -> list[dict[str, Any]]:
    """As chat templates take them."""
    return Prompts(settings).tools or list(map(schema_of, toolbox(settings, retrieves).values()))


def schema_of(tool: type[tools.Tool]) -> dict[str, Any]:
    schema = tool.model_json_schema()
    for field in schema["properties"].values():
        if "anyOf" in field:  # an argument that may be left out
            field.update(field.pop("anyOf")[0])
            field.pop("default", None)
        for noise in _NOISE:
            field.pop(noise, None)
    parameters = {k: schema[k] for k in ("type", "properties", "required", "$defs") if k in schema}
    function = {"name": tool.name, "description": _description(tool), "parameters": parameters}
    return {"type": "function", "function": function}


def _description(tool: type[tools.Tool]) -> str:
    return " ".join((tool.__doc__ or "").split())


def tools_in_words(settings: EpisodeSettings, retrieves: bool = True) -> str:
    """For the system prompt of a model whose chat template says nothing of tools."""
    listed = toolbox(settings, retrieves).items()
    lines = [f"{name}({', '.join(t.model_fields)}): {_description(t)}" for name, t in listed]
    example = format_call(*_EXAMPLES[settings.dialect])
    return "\n".join(["", "Tools:", *lines, f"Write a call like this: {example}"])
