"""Paints rings, crosses and rectangles on the ground of finished views, on the host."""

import threading
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from cachetools import LRUCache, cached
from pydantic import BaseModel, Field

from vwjax.render.cameras import SENSOR_MM, Cameras, view_matrices
from vwjax.render.look import GROUND_ID, Layers

MarkColour = Literal["red", "blue", "yellow", "white", "black", "pink"]
PAINTS: dict[MarkColour, tuple[int, int, int]] = {
    "red": (230, 0, 0),
    "blue": (0, 70, 255),
    "yellow": (255, 235, 0),
    "white": (255, 255, 255),
    "black": (0, 0, 0),
    "pink": (255, 90, 220),
}
_HALF_WIDTH_M, _HALF_WIDTH_PIXELS = 0.08, 0.75  # of a line, whichever is more


class GroundMark(BaseModel, frozen=True, allow_inf_nan=False):
    """A mark that is painted on the ground. It is only in pictures, and not in the map."""

    shape: Literal["ring", "cross", "rectangle"]
    colour: MarkColour
    at: tuple[float, float]
    reach: tuple[float, float] = Field(default=(0.5, 0.5))  # half of its extent along x and y

    def distances(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Returns how far points of the ground are from its lines, in metres."""
        x, y = np.abs(x - self.at[0]), np.abs(y - self.at[1])
        beyond = np.maximum(x - self.reach[0], y - self.reach[1])
        if self.shape == "ring":
            return np.abs(np.hypot(x, y) - self.reach[0])
        return np.abs(beyond) if self.shape == "rectangle" else np.maximum(np.minimum(x, y), beyond)


def marked_pixels(marks: Sequence[GroundMark], cameras: Cameras, size: tuple[int, int]) -> Any:
    """Returns a mask [M, V, H, W] of the pixels that each mark would cover on bare ground."""
    (width, height), eye = size, np.asarray(cameras.eye, np.float32)
    focal = width * float(cameras.lens) / SENSOR_MM
    right, down, ahead = np.moveaxis(_axes(cameras)[..., :3], 1, 0)
    u, v = ((np.arange(n, dtype=np.float32) + 0.5 - n / 2) / focal for n in (width, height))
    rays = [
        ahead[:, axis, None, None]
        + right[:, axis, None, None] * u
        + down[:, axis, None, None] * v[:, None]
        for axis in range(3)
    ]
    depth = eye[:, 2, None, None] / np.maximum(-rays[2], 1e-6)
    x, y = (eye[:, axis, None, None] + depth * rays[axis] for axis in range(2))
    half_width = np.maximum(_HALF_WIDTH_M, _HALF_WIDTH_PIXELS * depth / focal)
    is_ground = (rays[2] < 0) & (depth > 0)
    covered = [is_ground & (mark.distances(x, y) <= half_width) for mark in marks]
    return np.reshape(covered, (len(marks), *depth.shape)).astype(bool)


@cached(LRUCache(256), key=lambda c: np.array([c.eye, c.target]).tobytes(), lock=threading.Lock())
def _axes(cameras: Cameras) -> np.ndarray:
    """Returns the view matrices on the host. Outside `jit` they take longer than drawing does."""
    return np.asarray(view_matrices(cameras))


def with_marks(layers: Layers, cameras: Cameras, marks: Sequence[GroundMark]) -> np.ndarray:
    """Returns the views [V, H, W, 3] with the marks painted wherever no object hides them."""
    views, is_bare = np.array(layers.colour), np.asarray(layers.instance) <= GROUND_ID
    covered = marked_pixels(marks, cameras, (views.shape[2], views.shape[1])) if marks else ()
    for mark, pixels in zip(marks, covered, strict=True):
        views[pixels & is_bare] = PAINTS[mark.colour]
    return views
