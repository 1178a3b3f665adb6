"""Draws a map as the released system frames it."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from vwjax.data import maps
from vwjax.data.case import Case
from vwjax.render.cameras import LENS_MM, Cameras
from vwjax.sim.world import World

_ELEVATION = math.radians(28)
_SIDES = np.array([[0, 1], [0, -1], [-1, 0], [1, 0]])  # front, back, left, right


def refitted_cameras(drawn: World) -> Cameras:
    """Returns the cameras that the released sampler uses for a case with no
    `camera_params.json`."""
    world: Any = drawn
    places = world.position[world.active & (world.scatter == 0)]
    low, high = (places.min(0), places.max(0)) if len(places) else np.zeros((2, 3))
    centre, (*across, rise) = (low + high) / 2, np.maximum(high - low, 0.1)
    height = max(rise, 8)
    distance = max(2.5 * max(*across, height), 20)
    lift = max(0.6 * rise, distance * math.sin(_ELEVATION)) + 0.3 * height
    sides = np.column_stack([_SIDES * distance * math.cos(_ELEVATION), np.full(4, lift)])
    eye = centre + np.vstack([sides, (0, 0, 1.1 * distance + height)])
    target = centre + np.array([(0, 0, 0.35 * height)] * 4 + [(0, 0, 0)])
    lens: Any = np.float64(LENS_MM)
    return Cameras(eye=eye.round(2), target=target.round(2), lens=lens)


def as_drawn(case: Case, source: maps.Map, instance_ids: list[int] | None) -> Case:
    """Returns the case as if it started from this map. A whitelist shows the agent no ids, so a
    name on it is drawn with its own mesh, unless the initial map has that name with that id."""
    world = maps.read_world(source, case.catalog, case.extend_scale, instance_ids)
    first = case.world
    genuine = set(zip(first.name.tolist(), first.asset.tolist(), strict=True))
    for slot, pair in enumerate(zip(world.name.tolist(), world.asset.tolist(), strict=True)):
        if pair not in genuine and (
            offer := case.catalog.whitelist.get(case.catalog.name(pair[0]))
        ):
            world.asset[slot] = case.catalog.asset_number(offer.asset_id)
    return replace(case, source=source, world=world)
