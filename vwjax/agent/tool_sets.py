"""Each dialect's tools, and how its calls are read and written."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from vwjax.agent import tools
from vwjax.agent.calls import Call, format_call, parse_calls
from vwjax.agent.dialects import DialectName
from vwjax.agent.released import tools as released
from vwjax.agent.released.calls import parse_released_calls
from vwjax.agent.solution_calls import released_solution_text, solution_text
from vwjax.data.case import Case, Step

Tools = Mapping[str, type[tools.Tool]]


@dataclass(frozen=True, kw_only=True)
class ToolSet:
    tools: Tools
    tools_for_named_assets: Tools  # for cases that name every asset, so need no search
    example_call: str
    parse: Callable[[str, int, Tools], list[Call]]  # from a reply and the most calls to run
    search_call: Callable[[str], str]
    solution_text: Callable[[Case, Sequence[Step]], str]


TOOL_SETS: dict[DialectName, ToolSet] = {
    "paper": ToolSet(
        tools=tools.TOOLS,
        tools_for_named_assets=tools.EDIT_TOOLS,
        example_call=format_call("asset_translate", {"id": 7, "dx": -2}),
        parse=parse_calls,
        search_call=lambda query: format_call(tools.Retrieve.name, {"query": query}),
        solution_text=solution_text,
    ),
    "vwe": ToolSet(
        tools=released.TOOLS,
        tools_for_named_assets=released.TOOLS,
        example_call=format_call("retrieve_assets", {"entity_name": "bench"}),
        parse=parse_released_calls,
        search_call=lambda query: format_call(released.RetrieveAssets.name, {"entity_name": query}),
        solution_text=released_solution_text,
    ),
}
