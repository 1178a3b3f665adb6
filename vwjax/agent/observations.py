"""The text that an agent reads."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from vwjax.agent.briefs import task_lines
from vwjax.agent.calls import DONE
from vwjax.agent.settings import EpisodeSettings, MapColumn
from vwjax.data.case import Case
from vwjax.data.queries import labels_of
from vwjax.sim.world import World, take

AXES = (
    "+x is right, +y is forward, toward the front camera, and +z is up. "
    "Positive yaw is clockwise from above."
)
_IMAGES = "The images are these views"
DONE_ADVICE = f"To end your work along with a reply's calls, write {DONE} after them."


def system_prompt(settings: EpisodeSettings, case: Case | None = None) -> str:
    columns = " ".join(["name", "id", *settings.map_columns])
    shown = "The image has these views, row by row" if settings.mosaic else _IMAGES
    lines = [
        *task_lines(case, settings),
        "Units are metres." + f" {AXES}" * (settings.state_axes is not False),
        f"Map lines read: {columns}." * settings.tool_dialect.has_instance_ids,
        "Later maps list only what has changed." * settings.changes_only,
        f"{shown}: {', '.join(settings.views)}." * bool(settings.views),
    ]
    return "\n".join(filter(None, lines))


class MapTexts:
    """The text maps of a batch, with one line for each element. Only an edited line is written
    again."""

    def __init__(
        self,
        cases: Sequence[Case],
        worlds: World,
        columns: Sequence[MapColumn],
        by_name: bool = False,
    ) -> None:
        self._by_name = by_name
        self._catalogs = [case.catalog for case in cases]
        self._columns, self._hides_yaw = columns, [labels_of(c.query).hides_yaw for c in cases]
        self._lines = np.empty(worlds.active.shape, object)  # [B, N]
        self._worlds: Any = worlds.replace(active=np.zeros_like(worlds.active))
        self.update(worlds)

    def repeat(self, copies: np.ndarray) -> None:
        """Replaces each map i by a copy of map `copies[i]`."""
        self._catalogs = [self._catalogs[number] for number in copies]
        self._hides_yaw = [self._hides_yaw[number] for number in copies]
        self._lines, self._worlds = take((self._lines, self._worlds), copies)

    def update(self, worlds: World) -> None:
        before, self._worlds = self._worlds, worlds
        changed = ~before.active | (before.instance_id != worlds.instance_id)
        for old, new in ((before.position, worlds.position), (before.rotation, worlds.rotation)):
            changed |= (old.astype(new.dtype) != new).any(-1)
        self._changed = changed & worlds.active
        is_gone = before.active & (~worlds.active | (before.instance_id != worlds.instance_id))
        self._gone = np.where(is_gone, before.instance_id, -1)
        rows, slots = np.nonzero(self._changed)
        fields = ("name", "instance_id", "scatter", "position", "rotation", "size")
        values = (getattr(worlds, field)[rows, slots].tolist() for field in fields)
        self._lines[rows, slots] = list(map(self._line, rows.tolist(), *values))

    def text(self, index: int) -> str:
        return "\n".join(["Map:", *self._in_order(index, self._worlds.active[index])])

    def changes(self, index: int) -> str:
        """Describes what the latest update did to map `index`."""
        lines, gone = self._in_order(index, self._changed[index]), self._gone[index]
        parts = ["Changed:", *lines] if lines else []
        if ids := sorted(gone[gone >= 0].tolist()):
            parts.append(f"Removed: {' '.join(map(str, ids))}")
        return "\n".join(parts) or "Nothing changed."

    def _in_order(self, index: int, shown: np.ndarray) -> list[str]:
        slots = np.flatnonzero(shown)[self._worlds.order[index][shown].argsort()].tolist()
        if self._by_name:
            names = self._worlds.name[index].tolist()
            slots.sort(key=lambda slot: self._catalogs[index].name(names[slot]))
        return self._lines[index][slots].tolist()

    def _line(
        self,
        index: int,
        name: int,
        instance_id: int,
        scatter: int,
        position: list[float],
        rotation: list[float],
        size: list[float],
    ) -> str:
        """Writes one object's line of the map. The id follows the name, as it does in a good
        reply."""
        x, y, z = position
        if scatter:
            far_x, far_y = number_text(x + size[0]), number_text(y + size[1])
            rest = [f"scatter from {number_text(x)} {number_text(y)} to {far_x} {far_y}"]
        else:
            values = {"x": [x], "y": [y], "z": [z], "yaw": rotation[2:], "size": size}
            rest = ["x".join(map(number_text, values[column])) for column in self._columns]
            if self._hides_yaw[index] and "yaw" in self._columns:
                rest[self._columns.index("yaw")] = "?"
        return " ".join(["-", self._catalogs[index].name(name), str(instance_id), *rest])


@functools.lru_cache(maxsize=4096)
def number_text(value: float) -> str:
    return f"{round(value, 2) + 0:.7g}"  # adding 0 drops the sign of -0.0
