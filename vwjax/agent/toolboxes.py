"""The tools of each dialect, as a model is told of them."""

import functools
from pathlib import Path

from vwjax.agent import tools
from vwjax.agent.answers import MOST_PICTURES
from vwjax.agent.calls import Call
from vwjax.agent.camera import Camera
from vwjax.agent.inspecting import Inspect
from vwjax.agent.layout_tools import LAYOUT_TOOLS
from vwjax.agent.reasoning.selector_tools import SELECTOR_TOOLS
from vwjax.agent.resizing import ResizeMap
from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.templates import Prompts
from vwjax.agent.tool_sets import TOOL_SETS
from vwjax.data.case import Case
from vwjax.data.own_criteria import load_criteria
from vwjax.utils.digests import Inputs, digest_of, digest_of_path
from vwjax.utils.errors import InputError, located
from vwjax.utils.files import JsonObject
from vwjax.utils.plugins import load_plugin, plugin_inputs

EXTRA_TOOLS: dict[str, type[tools.Tool]] = {
    **LAYOUT_TOOLS,
    Inspect.name: Inspect,
    Camera.name: Camera,
    ResizeMap.name: ResizeMap,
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
    """Returns the tools by name. A generated case names the assets that it wants, so its policy
    need not be given a search tool."""
    dialect = TOOL_SETS[settings.dialect]
    own = dialect.tools if retrieves else dialect.tools_for_named_assets
    return {**own, **(SELECTOR_TOOLS if settings.selectors else {}), **_extra_tools(settings.tools)}


def calls_in(reply: str, settings: EpisodeSettings) -> list[Call]:
    return TOOL_SETS[settings.dialect].parse(reply, settings.max_calls, toolbox(settings))


def check_episode_settings(settings: EpisodeSettings) -> None:
    """Opens the template and tool files that the settings name, so that a fault shows early."""
    Prompts(settings)
    toolbox(settings)
    load_criteria(settings.criteria, "episode.criteria")


def episode_inputs(settings: EpisodeSettings) -> Inputs:
    """Returns a digest of each file that the settings name."""
    files = {"episode.templates": settings.templates, "episode.retriever": Path(settings.retriever)}
    inputs = {
        f"{key} {path}": digest_of_path(path)
        for key, path in files.items()
        if path and path.exists()
    }
    if settings.templates and settings.templates.is_dir():
        inputs[f"episode.templates {settings.templates}"] = digest_of(Prompts(settings).users)
    return inputs | plugin_inputs(settings.addresses)


def most_pictures(settings: EpisodeSettings) -> int:
    """Returns the largest number of pictures that tools can add to one observation."""
    extra = _extra_tools(settings.tools).values()
    answers = any(issubclass(t, tools.WorldTool) and t._answers() for t in extra)
    return settings.max_calls * MOST_PICTURES * answers


@functools.cache
def _extra_tools(names: tuple[str, ...]) -> dict[str, type[tools.Tool]]:
    found: dict[str, type[tools.Tool]] = {}
    with located("episode.tools"):
        for name in names:
            tool = EXTRA_TOOLS.get(name) or _users_tool(name)
            is_taken = any(tool.name in dialect.tools for dialect in TOOL_SETS.values())
            if is_taken or found.setdefault(tool.name, tool) is not tool:
                raise InputError(f"{name}: another tool is named {tool.name}")
    return found


def _users_tool(address: str) -> type[tools.Tool]:
    if ":" not in address:
        raise InputError(f"{address} is not {', '.join(EXTRA_TOOLS)} or FILE.py:CLASS")
    tool = load_plugin(address)
    if not (isinstance(tool, type) and issubclass(tool, tools.WorldTool) and hasattr(tool, "name")):
        raise InputError(f"{address}: expected a subclass of vwjax.agent.WorldTool with a `name`")
    if tool._answers() == (tool.edits is not tools.WorldTool.edits):
        raise InputError(f"{address}: it must implement either `edits` or `answer`")
    return tool


def tool_schemas(
    settings: EpisodeSettings, retrieves: bool = True, case: Case | None = None
) -> list[JsonObject]:
    """Returns the tools' schemas, in the form that chat templates take."""
    if not (given := Prompts(settings).tools(case)):
        offered = toolbox(settings, retrieves).values()
        searches = case is None or settings.searches_in(case)
        return [schema_of(t) for t in offered if searches or not issubclass(t, tools.Search)]
    named = {each["function"].get("name") for each in given}
    return given + [
        schema_of(t) for name, t in _extra_tools(settings.tools).items() if name not in named
    ]


def schema_of(tool: type[tools.Tool]) -> JsonObject:
    schema = tool.model_json_schema()
    for field in schema["properties"].values():
        if "anyOf" in field:  # an argument that may be left out, or that has several types
            kinds = field.pop("anyOf")
            types = [each["type"] for each in kinds if each.get("type", "null") != "null"]
            field.update(kinds[0] | ({"type": types} if len(types) > 1 else {}))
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
    example = TOOL_SETS[settings.dialect].example_call
    return "\n".join(["", "Tools:", *lines, f"Write a call like this: {example}"])
