"""The tool with which an agent looks closely at a part of a large world."""

from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from vwjax.agent.observations import MapTexts
from vwjax.agent.overview import MAX_LENGTH, kinds_in, overview_of
from vwjax.agent.tools import FAILURES, WorldTool
from vwjax.agent.views import draw_views
from vwjax.data.case import Case
from vwjax.render.cameras import fit_cameras, only_views
from vwjax.sim.edits import Status
from vwjax.sim.world import World, stack_worlds

_VIEWS = ("front", "top")
_AROUND_M = 5.0  # from an object's edge
_PLACE = Field(default=None, ge=-1e6, le=1e6)


class Inspect(WorldTool):
    """See the map, and views from the front and top, of the region from x0, y0 to x1, y1, of what
    is round the object with an id, or of every object of a kind."""

    name = "inspect"
    x0: float | None = _PLACE
    y0: float | None = _PLACE
    x1: float | None = _PLACE
    y1: float | None = _PLACE
    id: int | None = Field(default=None, ge=0, lt=2**31)
    kind: str | None = Field(default=None, max_length=200, description="It may go with a region")

    @model_validator(mode="after")
    def _check_subject(self) -> Self:
        given = sum(each is not None for each in (self.x0, self.y0, self.x1, self.y1))
        if (
            given % 4
            or (given and self.id is not None)
            or not (given or self.kind or self.id is not None)
        ):
            raise ValueError("give x0, y0, x1 and y1, or an id, or a kind")
        return self

    def answer(self, case: Case, world: World) -> str | tuple[str, np.ndarray]:
        here: Any = world
        places, region = here.position[:, :2], np.array([[-np.inf] * 2, [np.inf] * 2])
        radii = np.hypot(*here.size[:, :2].T)[:, None] / 2
        if self.id is not None:
            if not (found := here.active & (here.instance_id == self.id)).any():
                return f"error: {FAILURES[Status.UNKNOWN_ID]}"
            region = places[found] + [[-1], [1]] * (radii[found] + _AROUND_M)
        elif self.x0 is not None:
            region = np.sort(np.array([[self.x0, self.y0], [self.x1, self.y1]]), axis=0)
        shown = here.active & ((region[0] <= places) & (places <= region[1])).all(-1)
        if self.kind:
            names = np.array([case.catalog.name(each) for each in here.name.tolist()])
            shown &= (kinds_in(case, here) == self.kind.strip().lower()) | (names == self.kind)
        if not np.isfinite(region).all():
            if not shown.any():
                return "there is no object of that kind"
            region = np.stack([(places - radii)[shown].min(0), (places + radii)[shown].max(0)])

        settings, chosen = self._settings, stack_worlds([here.replace(active=shown)])
        text = MapTexts([case], chosen, settings.map_columns).text(0) if shown.any() else "Nothing."
        text = text if len(text) <= MAX_LENGTH else overview_of(case, here, shown)
        if not settings.views:
            return text
        top = (here.position + here.size)[shown, 2].max(initial=1)
        cameras = fit_cameras((*region[0], 0), (*region[1], top), settings.size)
        return text, draw_views(case, world, only_views(cameras, _VIEWS), settings)
