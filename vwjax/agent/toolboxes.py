"""The tools of each dialect, as a model is told of them."""

from typing import Any

from vwjax.agent import tools
from vwjax.agent.calls import format_call
from vwjax.agent.released import tools as released
from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.templates import Prompts

_EXAMPLES: dict[str, tuple[str, dict[str, Any]]] = {
    "paper": ("asset_translate", {"id": 7, "dx": -2}),
    "vwe": ("retrieve_assets", {"entity_name": "bench"}),
}
_NOISE = ("title", "minimum", "maximum", "exclusiveMaximum", "minLength", "maxLength")


def toolbox(settings: EpisodeSettings, retrieves: bool = True) -> dict[str, type[tools.Tool]]:
    """A generated case names what it wants, so its policy need not hear of `asset_retrieve`."""
    if settings.dialect == "vwe":
        return released.TOOLS
    return tools.TOOLS if retrieves else tools.EDIT_TOOLS


def tool_schemas(settings: EpisodeSettings, retrieves: bool = True) -> list[dict[str, Any]]:
    """As chat templates take them."""
    return Prompts(settings).tools or list(map(_schema, toolbox(settings, retrieves).values()))


def _schema(tool: type[tools.Tool]) -> dict[str, Any]:
    schema = tool.model_json_schema()
    for field in schema["properties"].values():
        if "anyOf" in field:  # an argument that may be left out
            field.update(field.pop("anyOf")[0])
            del field["default"]
        for noise in _NOISE:
            field.pop(noise, None)
    parameters = {key: schema[key] for key in ("type", "properties", "required")}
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
