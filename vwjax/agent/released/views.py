"""Draws a map as the released system frames it."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from vwjax.data import maps
from vwjax.data.case import Case
from vwjax.data.library import Library
from vwjax.render.cameras import LENS_MM, Cameras
from vwjax.sim.world import World

_ELEVATION = math.radians(28)
_SIDES = np.array([[0, 1, 0], [0, -1, 0], [-1, 0, 0], [1, 0, 0]])  # front, back, left, right
_UP = np.array([0, 0, 1])


def refitted_cameras(drawn: World, library: Library, as_trainer: bool = False) -> Cameras:
    """Returns the cameras that the released sampler or trainer uses for a case with no
    `camera_params.json`. It takes one world, or a batch."""
    world: Any = drawn
    is_shown = (world.active & (world.scatter == 0))[..., None]
    margin = _trainers_margins(world, library)[..., None] * (1 - _UP) if as_trainer else 0
    low = np.min(world.position - margin, -2, keepdims=True, where=is_shown, initial=np.inf)
    high = np.max(world.position + margin, -2, keepdims=True, where=is_shown, initial=-np.inf)
    low, high = np.where(np.isfinite(low), [low, high], 0)  # [..., 1, 3]
    centre, spans = (low + high) / 2, np.maximum(high - low, 0.1)
    across, rise = spans[..., :2].max(-1, keepdims=True), spans[..., 2:]
    if as_trainer:
        height, distance = rise, np.maximum(0.6 * across, 8)
        lift, aim = distance * math.sin(_ELEVATION) + 0.3 * rise, 0.2 * rise
    else:
        height = np.maximum(rise, 8)
        distance = np.maximum(2.5 * np.maximum(across, height), 20)
        lift = np.maximum(0.6 * rise, distance * math.sin(_ELEVATION)) + 0.3 * height
        aim = 0.35 * height
    sides = _SIDES * distance * math.cos(_ELEVATION) + lift * _UP
    eye = centre + np.concatenate([sides, (1.1 * distance + height) * _UP], axis=-2)
    target = centre + aim * np.outer([1, 1, 1, 1, 0], _UP)
    lens: Any = np.full(world.active.shape[:-1], LENS_MM)
    return Cameras(eye=eye.round(2), target=target.round(2), lens=lens)


def _trainers_margins(world: Any, library: Library) -> np.ndarray:
    """Returns the room [N] that the cameras leave around each object. The released trainer leaves 5
    m at an asset's own size, and at most 8 m."""
    native = library.sizes[np.clip(world.asset, -1, len(library.assets))]
    scale = np.divide(world.size, native, out=np.ones(native.shape), where=native > 0)
    return np.minimum(5 * np.abs(scale).mean(-1), 8)


def as_drawn(case: Case, source: maps.Map, instance_ids: list[int] | None) -> Case:
    """Returns the case as if it started from this map."""
    world = maps.read_world(source, case.catalog, case.extend_scale, instance_ids)
    return replace(case, source=source, world=with_named_meshes(case, world))


def with_named_meshes(case: Case, world: World) -> World:
    """Gives each object the mesh that its name has on the case's whitelist, which shows the agent
    no ids. An object keeps its mesh if the initial map has that name with that id."""
    first, catalog, assets = case.world, case.catalog, np.array(world.asset)
    genuine = set(zip(first.name.tolist(), first.asset.tolist(), strict=True))
    shown = zip(world.name[world.active].tolist(), assets[world.active].tolist(), strict=True)
    for name, asset in set(shown) - genuine:
        if offer := catalog.whitelist.get(catalog.name(name)):
            assets[(world.name == name) & (world.asset == asset)] = catalog.asset_number(
                offer.asset_id
            )
    return world.replace(asset=assets)
