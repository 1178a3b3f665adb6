"""Tools of your own: one that edits, and one that answers with text and a picture.

vwjax train --episode.tools examples/custom_tool.py:Swap examples/custom_tool.py:Inspect
"""

from vwjax.agent import WorldTool
from vwjax.render import fit_cameras, render
from vwjax.sim import Edit


class Swap(WorldTool):
    """Swap the places of two objects."""

    name = "asset_swap"
    first: int
    second: int

    def edits(self, case, world):
        ids = world.instance_id[world.active].tolist()
        places = dict(zip(ids, world.position[world.active], strict=True))
        if not {self.first, self.second} <= places.keys():
            return "no object has that id"
        offset = places[self.second] - places[self.first]
        return [Edit.translate(self.first, offset), Edit.translate(self.second, -offset)]


class Inspect(WorldTool):
    """Look closely at a place on the ground, from above."""

    name = "inspect"
    x: float
    y: float

    def answer(self, case, world):
        size = (128, 128)
        cameras = fit_cameras([self.x - 2, self.y - 2, 0], [self.x + 2, self.y + 2, 2], size)
        views = render(world, cameras, case.library.meshes_for(world), size=size)
        return "The last picture shows 4 m by 4 m.", views[-1]
