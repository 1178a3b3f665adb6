"""A model's levels of detail. Coarser ones have a colour a face, baked from the finest."""

import fast_simplification
import numpy as np
from scipy.spatial import KDTree

from vwjax.data.importing.model_file import ImportedModel
from vwjax.data.surface_samples import colours_at, spread_over
from vwjax.render.meshes import LEVELS, Mesh, Surface, fit_to_unit_box, is_closed, weld

_LEAST_STEP = 4  # each level has at most about a quarter of the faces of the one before
_COARSEST = 72
_OUTLINE_SIDE, _LEAST_OUTLINE_KEPT = 24, 0.85
_UNIT_BOX = (-0.5, -0.5, 0), (0.5, 0.5, 1)
# Barycentric: the centre, and a point toward each corner.
_FACE_POINTS = np.vstack([np.full(3, 1 / 3), np.eye(3) / 2 + 1 / 6])


def mesh_of(model: ImportedModel) -> Mesh:
    triangles, count = fit_to_unit_box(model.triangles, model.box), len(model.triangles)
    uv, texture = model.uv.astype(np.float32), model.texture.astype(np.int32)
    means = np.empty((count, 3), np.uint8)
    finest = Surface(triangles, model.colours, means, uv, texture, is_closed(triangles))
    every_face = np.arange(count).repeat(len(_FACE_POINTS))
    painted = colours_at(finest, model.textures, every_face, np.tile(_FACE_POINTS, (count, 1)))
    means[:] = painted.reshape(count, -1, 3).mean(1).round()
    return Mesh((finest, *_coarser_levels(model, finest)), tuple(model.textures))


def _coarser_levels(model: ImportedModel, finest: Surface) -> list[Surface]:
    # Errors are measured in the model's true proportions, and not in its unit box.
    proportions = np.maximum(model.size / model.size.max(), 1e-6)
    points, faces = weld(finest.triangles)
    points = points * proportions
    samples, *places = spread_over(points[faces])
    tree, colours = (
        KDTree(samples, balanced_tree=False),
        colours_at(finest, model.textures, *places),
    )
    outline = _silhouettes(samples / proportions)

    step = max(_LEAST_STEP, (len(faces) / _COARSEST) ** (1 / (LEVELS - 1)))
    levels: list[Surface] = []
    while len(levels) < LEVELS - 1 and len(faces) >= 2 * _COARSEST:
        before = len(faces)
        target = max(round(before / step), _COARSEST)
        points, faces = fast_simplification.simplify(points, faces, target_count=target)
        if not 0 < len(faces) < 0.75 * before:
            break
        corners = np.clip(points / proportions, *_UNIT_BOX).astype(np.float32)[faces]
        # Too few faces make a model of many pieces fall apart, and then it keeps a finer level.
        kept = _silhouettes(spread_over(points[faces])[0] / proportions) & outline
        if (kept.sum((1, 2)) < _LEAST_OUTLINE_KEPT * outline.sum((1, 2))).any():
            break
        _, nearest = tree.query(_FACE_POINTS @ points[faces])
        levels.append(Surface.plain(corners, colours[nearest].mean(1).round()))
    return levels


def _silhouettes(points: np.ndarray) -> np.ndarray:
    """Returns masks [3, side, side] of the unit box's cells that hold a point, seen along each
    axis."""
    cells = ((points - _UNIT_BOX[0]) * _OUTLINE_SIDE).astype(int).clip(0, _OUTLINE_SIDE - 1)
    filled = np.zeros((_OUTLINE_SIDE,) * 3, bool)
    filled[tuple(cells.T)] = True
    return np.stack([filled.any(axis) for axis in range(3)])
