"""The tool with which an agent looks at its world from any place."""

import numpy as np

from vwjax.agent.tools import WorldTool
from vwjax.agent.views import draw_views
from vwjax.data.case import Case
from vwjax.render.cameras import free_camera
from vwjax.sim.world import World
from vwjax.utils.errors import InputError


class Camera(WorldTool):
    """See the world as it now is from a camera at x, y, z, which looks at the point to_x, to_y,
    to_z. It sees 60 degrees across."""

    name = "camera"
    x: float
    y: float
    z: float
    to_x: float
    to_y: float
    to_z: float = 0.0

    def answer(self, case: Case, world: World) -> str | np.ndarray:
        if not self._settings.views:
            return "error: you are shown no pictures"
        try:
            camera = free_camera((self.x, self.y, self.z), (self.to_x, self.to_y, self.to_z))
        except InputError as error:
            return f"error: {error}"
        return draw_views(case, world, camera, self._settings)
