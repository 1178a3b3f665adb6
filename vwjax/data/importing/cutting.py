"""Turns clamped textures and alpha into geometry, so that every rasteriser draws them alike.

The rasterisers know only opaque triangles and textures that repeat. Corners are [T, 3, 9].
"""

import numpy as np

from vwjax.data.importing.parts import ALPHA, POSITION, UV

_EDGE = 2**-12  # of a texture: less than half a texel of the largest that is kept


def clamped(corners: np.ndarray, axis: int) -> np.ndarray:
    """Applies a texture's clamp-to-edge mode along one axis. Triangles are cut where they leave the
    texture, and beyond it they show its edge."""
    for edge, outward in ((0, -1), (1, 1)):
        corners = _cut(corners, outward * (corners[UV][..., axis] - edge) - _EDGE)
    corners[UV][..., axis] = corners[UV][..., axis].clip(_EDGE, 1 - _EDGE)
    return corners


def _cut(corners: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Cuts triangles along a line. A triangle whose corners' `distances` [T, 3] differ in sign
    becomes three."""
    is_beyond = distances > 0
    is_crossing = is_beyond.any(1) & ~is_beyond.all(1)
    lone = (is_beyond ^ (is_beyond.sum(1, keepdims=True) == 2))[is_crossing].argmax(1)
    a, b, c = _starting_at(corners[is_crossing], lone)
    to_a, to_b, to_c = _starting_at(distances[is_crossing, :, None], lone)
    on_ab, on_ac = a + (b - a) * to_a / (to_a - to_b), a + (c - a) * to_a / (to_a - to_c)
    pieces = [(a, on_ab, on_ac), (on_ab, b, c), (on_ab, c, on_ac)]
    return np.concatenate([corners[~is_crossing], *(np.stack(piece, 1) for piece in pieces)])


def _starting_at(corners: np.ndarray, first: np.ndarray) -> np.ndarray:
    """Returns each triangle's corners in order as [3, T, ...], starting from its corner `first`
    [T]."""
    return corners[np.arange(len(corners)), (first + np.arange(3)[:, None]) % 3]


def without_clear_areas(
    corners: np.ndarray, alpha: np.ndarray, cutoff: float, finest: float, most_new: int
) -> np.ndarray:
    """Cuts out the areas where the texture's `alpha` [H, W] is below `cutoff`. A partly clear
    triangle is halved until its sides are `finest` long or `most_new` triangles are spent, and then
    its centre decides."""
    is_solid = alpha * corners[ALPHA].max() >= cutoff
    # Twice over, so that a box that crosses the texture's edge is one lookup.
    sums = np.pad(np.tile(is_solid, (2, 2)).cumsum(0).cumsum(1), ((1, 0), (1, 0)))
    size, kept = np.array(alpha.shape[::-1]), []
    while len(corners):
        low = np.floor(corners[UV].min(1) * size + 1e-6)
        span = (np.ceil(corners[UV].max(1) * size - 1e-6) - low).clip(1, size).astype(int)
        (left, top), (right, bottom) = (start := (low % size).astype(int)).T, (start + span).T
        solid = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
        sides = np.linalg.norm(np.roll(corners[POSITION], -1, 1) - corners[POSITION], axis=-1)
        is_split = (solid > 0) & (solid < span.prod(1)) & (sides.max(1) > finest)
        is_split &= is_split.sum() <= most_new
        most_new -= is_split.sum()
        centres = corners[~is_split].mean(1)
        column, row = np.minimum((centres[UV] % 1 * size).astype(int), size - 1).T
        kept.append(corners[~is_split][alpha[row, column] * centres[ALPHA] >= cutoff])
        a, b, c = _starting_at(corners[is_split], sides[is_split].argmax(1))
        corners = np.concatenate(
            [np.stack(x, 1) for x in ((a, (a + b) / 2, c), ((a + b) / 2, b, c))]
        )
    return np.concatenate(kept)
