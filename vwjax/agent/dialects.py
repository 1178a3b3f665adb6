"""The two sets of tools that an agent may be given, and all that differs between them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from vwjax.agent import tools
from vwjax.agent.calls import Call, format_call, parse_calls
from vwjax.agent.released import tools as released
from vwjax.agent.released.calls import parse_released_calls
from vwjax.agent.solution_calls import released_solution_text, solution_text
from vwjax.data.case import Case, Step

DialectName = Literal["paper", "vwe"]
Tools = Mapping[str, type[tools.Tool]]


@dataclass(frozen=True, kw_only=True)
class Dialect:
    tools: Tools
    tools_for_named_assets: Tools  # for cases that name every asset, so need no search
    example_call: str
    parse: Callable[[str, int, Tools], list[Call]]  # from a reply and the most calls to run
    search_call: Callable[[str], str]
    solution_text: Callable[[Case, Sequence[Step]], str]
    # Objects are named by instance id, and the map is a line for each. Otherwise they are named by
    # their name and position, and the map is JSON.
    has_instance_ids: bool
    # The tools edit the map's JSON, from which the world is read. Otherwise they compile to an
    # array of edits, which protected objects can refuse.
    edits_json: bool
    searches_whole_library: bool  # and not only the assets that the case offers
    calls_in_thoughts: bool


DIALECTS: dict[DialectName, Dialect] = {
    "paper": Dialect(
        tools=tools.TOOLS,
        tools_for_named_assets=tools.EDIT_TOOLS,
        example_call=format_call("asset_translate", {"id": 7, "dx": -2}),
        parse=parse_calls,
        search_call=lambda query: format_call(tools.Retrieve.name, {"query": query}),
        solution_text=solution_text,
        has_instance_ids=True,
        edits_json=False,
        searches_whole_library=False,
        calls_in_thoughts=False,
    ),
    "vwe": Dialect(
        tools=released.TOOLS,
        tools_for_named_assets=released.TOOLS,
        example_call=format_call("retrieve_assets", {"entity_name": "bench"}),
        parse=parse_released_calls,
        search_call=lambda query: format_call(released.RetrieveAssets.name, {"entity_name": query}),
        solution_text=released_solution_text,
        has_instance_ids=False,
        edits_json=True,
        searches_whole_library=True,
        calls_in_thoughts=True,
    ),
}
