"""The text that an agent reads."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vwjax.agent.settings import MapColumn
from vwjax.data.case import Case
from vwjax.render.cameras import VIEWS
from vwjax.sim.world import World


def system_prompt(columns: Sequence[MapColumn]) -> str:
    return "\n".join(
        [
            "Edit the 3D world with the tools, changing only what is asked. "
            "A reply without a call ends your work.",
            "Units are metres. +x is right, +y is forward, toward the front camera, and +z is up. "
            "Positive yaw is clockwise from above.",
            f"Map lines read: {' '.join(['name', 'id', *columns])}.",
            f"The images are these views: {', '.join(VIEWS)}.",
        ]
    )


def first_text(case: Case, world: World, columns: Sequence[MapColumn]) -> str:
    whitelist = case.catalog.whitelist
    assets = [f"Assets: {', '.join(whitelist)}"] if whitelist else []
    return "\n".join([case.request, *assets, map_text(case, world, columns)])


def turn_text(
    case: Case, world: World, results: Sequence[str], columns: Sequence[MapColumn]
) -> str:
    return "\n".join([*results, map_text(case, world, columns)])


def map_text(case: Case, world: World, columns: Sequence[MapColumn]) -> str:
    """A line an element, in map order. The id follows the name, as it does in a good reply."""
    host: Any = world
    slots = np.flatnonzero(host.active)
    slots = slots[np.argsort(host.order[slots])]
    names, ids, scatters, positions, rotations, sizes = (
        array[slots].tolist()
        for array in (
            host.name,
            host.instance_id,
            host.scatter,
            host.position,
            host.rotation,
            host.size,
        )
    )
    lines = ["Map:"]
    for name, instance_id, scatter, (x, y, z), rotation, size in zip(
        names, ids, scatters, positions, rotations, sizes, strict=True
    ):
        if scatter:
            far_x, far_y = _number(x + size[0]), _number(y + size[1])
            rest = [f"scatter from {_number(x)} {_number(y)} to {far_x} {far_y}"]
        else:
            values = {"x": [x], "y": [y], "z": [z], "yaw": rotation[2:], "size": size}
            rest = ["x".join(map(_number, values[column])) for column in columns]
        lines.append(" ".join(["-", case.catalog.name(name), str(instance_id), *rest]))
    return "\n".join(lines)


def _number(value: float) -> str:
    return f"{round(value, 2) + 0:.7g}"  # adding 0 drops the sign of -0.0
