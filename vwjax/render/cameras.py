"""The five cameras, in the world's left-handed frame. Axis V is the view."""

import math
from collections.abc import Sequence
from typing import Any, Literal, get_args

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from numpy.typing import ArrayLike

from vwjax.sim.geometry import distance, transform
from vwjax.utils.errors import InputError

ViewName = Literal["front", "back", "left", "right", "top"]
VIEWS: tuple[ViewName, ...] = get_args(ViewName)
SENSOR_MM = 36.0
LENS_MM = 31.0
_NEAREST, _FARTHEST = 0.01, 1e6  # metres, for a free camera

_COS, _SIN = math.cos(math.radians(35)), math.sin(math.radians(35))
_TOWARD_EYE = np.array(
    [[0, _COS, _SIN], [0, -_COS, _SIN], [-_COS, 0, _SIN], [_COS, 0, _SIN], [0, 0, 1]]
)
_RIGHT = np.array([[1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0], [1, 0, 0]])
_UP = np.cross(_RIGHT, _TOWARD_EYE)
_CORNERS = np.indices((2, 2, 2)).reshape(3, 8).T - 0.5


class Cameras(struct.PyTreeNode, kw_only=True):
    """The V cameras of one world, or of a batch along leading axes. None of them rolls."""

    eye: jax.Array  # [V, 3]
    target: jax.Array  # [V, 3]
    lens: jax.Array  # [] millimetres, on a sensor 36 mm wide


def fit_cameras(low: ArrayLike, high: ArrayLike, size: tuple[int, int]) -> Cameras:
    """Returns the five nearest cameras that show all of a box. They are on the host, except
    under `jit`.

    Args:
        low: [..., 3] The box's lowest corner, in metres. Leading axes give a batch of cameras.
        high: [..., 3] Its highest corner.
        size: The width and height of the images, in pixels.
    """
    xp: Any = jnp if isinstance(high, jax.core.Tracer) else np
    low, high = xp.asarray(low, float), xp.asarray(high, float)
    corners = _CORNERS * xp.maximum(high - low, 1.0)[..., None, :]  # [..., 8, 3]
    eye, target = _fitted(corners, size, ((low + high) / 2)[..., None, :], xp)
    lens: Any = xp.full(low.shape[:-1], LENS_MM)
    return Cameras(eye=eye, target=target, lens=lens)


def _fitted(corners: Any, size: tuple[int, int], middle: Any = 0, xp: Any = np) -> tuple[Any, Any]:
    """Returns the eyes and targets [..., V, 3] that show corners [..., 8, 3] about a middle."""
    tan_x = SENSOR_MM / 2 / LENS_MM
    tan_y = tan_x * size[1] / size[0]
    nearness = corners @ _TOWARD_EYE.T  # [..., 8, V]

    # Each side of the frame is a plane that touches the box. A pair of them meets in the line
    # on which the eye may stand, and the eye takes the farther of the two lines.
    def meet(axis: np.ndarray, tan: float) -> tuple[np.ndarray, np.ndarray]:
        ahead, behind = ((side * corners @ axis.T + tan * nearness).max(-2) for side in (1, -1))
        return (ahead - behind)[..., None] / 2 * axis, (ahead + behind)[..., None] / (2 * tan)

    (shift_x, back_x), (shift_y, back_y) = meet(_RIGHT, tan_x), meet(_UP, tan_y)
    target = middle + shift_x + shift_y
    return target + xp.maximum(back_x, back_y) * _TOWARD_EYE, target


def turned_camera(box: np.ndarray, degrees: float, size: tuple[int, int]) -> Cameras:
    """Returns the front camera alone, swung clockwise about a box [2, 3] and showing all of it."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    turn = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
    about_middle = _fitted(_CORNERS * (box[1] - box[0]) @ turn.T, size)
    eye, target = (box.mean(0) + each[:1] @ turn for each in about_middle)
    return Cameras(eye=eye, target=target, lens=np.float64(LENS_MM))  # type: ignore[arg-type]


def free_camera(eye: ArrayLike, target: ArrayLike) -> Cameras:
    """Returns one camera that stands at `eye` [3] and looks at `target` [3]."""
    points: Any = np.array([[eye], [target]], float)
    if not (np.abs(points) <= _FARTHEST).all() or np.abs(points[0] - points[1]).max() < _NEAREST:
        raise InputError("a camera must stand away from its target, and both within 1,000 km")
    return Cameras(eye=points[0], target=points[1], lens=np.float64(LENS_MM))  # type: ignore[arg-type]


def in_view(cameras: Cameras, points: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Returns a mask [V, P] of the points [P, 3] that each of one world's cameras sees, on the
    host."""
    matrices = np.asarray(view_matrices(cameras))
    x, y, depth = np.moveaxis(points @ matrices[..., :3].mT + matrices[:, None, :, 3], -1, 0)
    reach = depth * SENSOR_MM / 2 / float(cameras.lens)
    return (np.abs(x) <= reach) & (np.abs(y) <= reach * size[1] / size[0])


def only_views(cameras: Cameras, views: Sequence[str]) -> Cameras:
    kept = np.s_[..., list(map(VIEWS.index, views)), :]
    return cameras.replace(eye=cameras.eye[kept], target=cameras.target[kept])


def view_matrices(cameras: Cameras) -> jax.Array:
    """Returns the matrices [..., V, 3, 4] from the world's frame to each camera's. Camera axes are
    right, down and forward, like pixels."""
    forward = _unit(cameras.target - cameras.eye)
    # cross(up, forward) is the image's right in a left-handed frame. Straight down, +x is right.
    right = jnp.cross(jnp.array([0.0, 0.0, 1.0]), forward)
    vertical = _length(right) < 1e-4
    right = _unit(jnp.where(vertical, jnp.array([1.0, 0.0, 0.0]), right))
    axes = jnp.stack([right, jnp.cross(right, forward), forward], axis=-2)
    return jnp.concatenate([axes, -transform(axes, cameras.eye)[..., None]], axis=-1)


def _unit(vector: jax.Array) -> jax.Array:
    return vector / _length(vector)


def _length(vector: jax.Array) -> jax.Array:
    # XLA orders a reduction by the batch's size, which would change a world's pixels with it.
    return distance(vector, jnp.zeros(3))[..., None]
