"""Measures upright objects by their real shapes, on the host, while a request is drafted.

These measures only propose a request. The verifier's kernels then check it.
"""

import functools
import math

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist

from vwjax.data.library import Library
from vwjax.data.worlds.site import Thing
from vwjax.sim.shapes import COLUMNS, TOP, Shape

_OUTLINE_POINTS = 64
_ALONG = (np.arange(COLUMNS) + 0.5) / COLUMNS - 0.5


@functools.lru_cache(maxsize=1024)
def _spans(shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """Returns the bottoms and tops [COLUMNS, COLUMNS, SPANS] in the unit box. An empty span begins
    at infinity."""
    bottom, top = np.moveaxis(shape.columns.astype(np.float32) / TOP, -1, 0)
    return np.where(bottom <= top, bottom, np.inf), np.where(bottom <= top, top, -np.inf)


@functools.lru_cache(maxsize=8192)
def _outline(shape: Shape, below: float) -> np.ndarray:
    is_low = _spans(shape)[0][..., 0] < below
    edge = np.argwhere(is_low & ~ndimage.binary_erosion(is_low))
    return _ALONG[edge[np.linspace(0, len(edge) - 1, min(len(edge), _OUTLINE_POINTS)).astype(int)]]


class Forms:
    """The shapes of one library's assets."""

    def __init__(self, library: Library) -> None:
        self._library, self._shapes = library, dict[str, Shape]()

    def _shape(self, thing: Thing) -> Shape:
        assert thing.asset is not None
        if (key := thing.asset.id) not in self._shapes:
            shape = self._library.shapes.shape_of(self._library.index_of_id[key])
            assert shape is not None  # only assets with meshes are used
            self._shapes[key] = shape
        return self._shapes[key]

    def columns(self, thing: Thing) -> tuple[np.ndarray, np.ndarray]:
        """Returns the x and y [C, 2] of an object's columns, and the heights [C] of their
        undersides, which are infinite where they are empty."""
        grid = np.stack(np.meshgrid(_ALONG, _ALONG, indexing="ij"), -1).reshape(-1, 2)
        bottoms = _spans(self._shape(thing))[0][..., 0].ravel()
        return _in_world(thing, grid), thing.z + bottoms * thing.size[2]

    def spans_at(self, thing: Thing, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the heights [P, SPANS] at which an object's solid begins and ends, over points
        [P, 2] of the ground."""
        local = (points - (thing.x, thing.y)) @ _turn(thing).T / thing.size[:2]
        x, y = ((local + 0.5) * COLUMNS).clip(0, COLUMNS - 1).astype(int).T
        is_over = (np.abs(local) <= 0.5).all(-1, keepdims=True)
        bottom, top = (thing.z + each[x, y] * thing.size[2] for each in _spans(self._shape(thing)))
        return np.where(is_over, bottom, np.inf), np.where(is_over, top, -np.inf)

    def outline(self, thing: Thing, below: float) -> np.ndarray:
        """Returns points [P, 2] around the parts of an object that are lower than `below`."""
        share = min(math.ceil(below / thing.size[2] * 50) / 50, 1.02)
        return _in_world(thing, _outline(self._shape(thing), share))

    def gap(self, first: Thing, second: Thing, below: float | None = None) -> float:
        """Returns the distance between two objects on the ground, or 0 if they overlap. Only their
        parts under `below` count, which by default is just over the lower one's top."""
        below = below or min(first.size[2], second.size[2]) + 0.1
        ours, theirs = self.outline(first, below), self.outline(second, below)
        if first.gap(second) < 0:
            for thing, points in ((first, theirs), (second, ours)):
                if (self.spans_at(thing, points)[0][:, 0] < below).any():
                    return 0
        return float(cdist(ours, theirs).min(initial=np.inf))

    def resting_height(self, item: Thing, host: Thing, below: float) -> float:
        """Returns the z at which an object comes to rest on those parts of a host that begin under
        the height `below`."""
        points, undersides = self.columns(item)
        bottoms, tops = self.spans_at(host, points)
        return float((np.where(bottoms < below, tops, -np.inf).max(-1) - undersides).max() + item.z)

    def fullness(self, thing: Thing) -> float:
        """Returns the share of an object's footprint that its shape covers."""
        return float(np.isfinite(_spans(self._shape(thing))[0][..., 0]).mean())

    def is_shelter(self, thing: Thing, headroom: float) -> bool:
        """Whether much of an object is a canopy with this much room under it."""
        bottoms = self.columns(thing)[1]
        return bool((np.isfinite(bottoms) & (bottoms > headroom)).mean() > 0.4)


def _turn(thing: Thing) -> np.ndarray:
    cos, sin = math.cos(math.radians(thing.yaw)), math.sin(math.radians(thing.yaw))
    return np.array([[cos, sin], [-sin, cos]])


def _in_world(thing: Thing, points: np.ndarray) -> np.ndarray:
    return (points * thing.size[:2]) @ _turn(thing) + (thing.x, thing.y)
