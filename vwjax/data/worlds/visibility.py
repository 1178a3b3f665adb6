"""What a world's views show of its objects."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from vwjax.data.case import Case
from vwjax.data.library import Asset, Library
from vwjax.data.surface_samples import spread_over
from vwjax.render import native_call
from vwjax.render.cameras import VIEWS, Cameras, only_views
from vwjax.render.draw import render_layers
from vwjax.render.look import Layers
from vwjax.sim.world import World, stack_worlds, take

_CAPACITIES = (64, 320, 8192)  # few, since each is compiled
_POINTS_COMPARED = 20  # one in this many of the samples
_ALIKE = 0.02  # of a footprint's longer side, as the mean distance between two surfaces


def layers_of(
    case: Case, world: World, size: tuple[int, int], views: Sequence[str] = VIEWS
) -> Layers:
    """Draws a world from some of a case's cameras."""
    return layers_on_cpu(world, only_views(case.cameras(size), views), case.library, size)


def layers_on_cpu(
    world: World, cameras: Cameras, library: Library, size: tuple[int, int]
) -> Layers:
    """Draws on the CPU, as a GPU's pixels differ and a seed must give one dataset on both."""
    room = min(each for each in _CAPACITIES if each >= min(world.capacity, 8192)) - world.capacity
    padded = stack_worlds([world], room=max(room, 0))
    backend: Any = "native" if native_call.available() else "xla"
    meshes = library.meshes_for(padded)
    return render_layers(take(padded, 0), cameras, meshes, size=size, backend=backend)


def pixels_of(
    case: Case, world: World, size: tuple[int, int], views: Sequence[str] = VIEWS
) -> np.ndarray:
    """Returns the most pixels [N] that any one of these views gives each of a world's slots."""
    ids = np.asarray(world.instance_id)
    shown = np.asarray(layers_of(case, case.drawn(world), size, views).instance)
    counts = [np.bincount(each[each > 0], minlength=ids.max(initial=0) + 1) for each in shown]
    return np.max(counts, axis=0)[ids]


@functools.lru_cache(maxsize=4096)
def symmetry_of(asset: Asset) -> int:
    """Returns how many yaws give an asset much the same shape: 1, 2 or 4, or 0 if all do."""
    if asset.read_mesh is None:
        return 0
    points, _, _ = spread_over(asset.read_mesh().levels[0].triangles * np.array(asset.size))
    surface, some = KDTree(points[::4]), points[1::_POINTS_COMPARED]

    def gap(degrees: float) -> float:
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        turned = some @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
        return float(surface.query(turned)[0].mean())

    limit = gap(0) + _ALIKE * max(asset.size[:2])
    is_alike = {degrees: gap(degrees) <= limit for degrees in (45, 90, 180)}
    return 0 if is_alike[45] else 4 if is_alike[90] else 2 if is_alike[180] else 1
