"""How the two sets of tools that an agent may be given behave. `tool_sets` has the tools."""

from dataclasses import dataclass
from typing import Literal

DialectName = Literal["paper", "vwe"]


@dataclass(frozen=True, kw_only=True)
class Dialect:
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
        has_instance_ids=True,
        edits_json=False,
        searches_whole_library=False,
        calls_in_thoughts=False,
    ),
    "vwe": Dialect(
        has_instance_ids=False,
        edits_json=True,
        searches_whole_library=True,
        calls_in_thoughts=True,
    ),
}
