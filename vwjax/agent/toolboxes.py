"""The tools of each dialect, as a model is told of them."""

import functools
from pathlib import Path

from vwjax.agent import tools
from vwjax.agent.calls import Call
from vwjax.agent.layout_tools import LAYOUT_TOOLS
from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.templates import Prompts
from vwjax.utils.digests import Inputs, digest_of_path
from vwjax.utils.errors import InputError, located
from vwjax.utils.files import JsonObject
from vwjax.utils.plugins import is_trusted, load_plugin, plugin_inputs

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
    """Returns the tools by name. A generated case names the assets that it wants, so its policy
    need not be given a search tool."""
    dialect = settings.tool_dialect
    own = dialect.tools if retrieves else dialect.tools_for_named_assets
    return {**own, **_extra_tools(settings.tools)}


def calls_in(reply: str, settings: EpisodeSettings) -> list[Call]:
    return settings.tool_dialect.parse(reply, settings.max_calls, toolbox(settings))


def check_episode_settings(settings: EpisodeSettings) -> None:
    """Opens the template and tool files that the settings name, so that a fault shows early."""
    Prompts(settings)
    toolbox(settings)


def episode_inputs(settings: EpisodeSettings) -> Inputs:
    """Returns a digest of each file that the settings name."""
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


def tool_schemas(settings: EpisodeSettings, retrieves: bool = True) -> list[JsonObject]:
    """Returns the tools' schemas, in the form that chat templates take."""
    return Prompts(settings).tools or list(map(schema_of, toolbox(settings, retrieves).values()))


def schema_of(tool: type[tools.Tool]) -> JsonObject:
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
    """Describes the tools for the system prompt of a model whose chat template has no place for
    them."""
    listed = toolbox(settings, retrieves).items()
    lines = [f"{name}({', '.join(t.model_fields)}): {_description(t)}" for name, t in listed]
    example = settings.tool_dialect.example_call
    return "\n".join(["", "Tools:", *lines, f"Write a call like this: {example}"])
