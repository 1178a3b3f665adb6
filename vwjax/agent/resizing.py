"""The tool with which a model in a chat sets the size of its map."""

from dataclasses import replace

import numpy as np
from pydantic import Field

from vwjax.agent.briefs import plot_sentence
from vwjax.agent.tools import WorldTool
from vwjax.data import maps
from vwjax.data.case import Case
from vwjax.sim.world import World


class ResizeMap(WorldTool):
    """Set the lengths of the map's ground, before you build something that needs more room. Objects
    stay where they are."""

    name = "map_resize"
    x: float = Field(ge=1, le=maps.MAX_SIDE_M, description=f"In metres, up to {maps.MAX_SIDE_M}")
    y: float = Field(ge=1, le=maps.MAX_SIDE_M, description=f"In metres, up to {maps.MAX_SIDE_M}")

    def answer(self, case: Case, world: World) -> str:
        # An episode's bounds are fixed, so a chat makes the change before the turn's calls run.
        if np.allclose(world.bounds[1, :2], (self.x, self.y)):
            return plot_sentence(case)
        return "error: the map's size can be set only in a chat, and once in a turn"


def resized(case: Case, x: float, y: float) -> Case:
    """Returns the case with a ground that runs from 0 to these lengths."""
    if case.world.bounds[1, :2].tolist() == [x, y]:
        return case
    source = maps.with_size(case.source, x, y)
    query = {key: each for key, each in case.query.items() if key != "map_size"}
    world = case.world.replace(bounds=maps.read_bounds(source))
    return replace(case, query=query, source=source, world=world)
