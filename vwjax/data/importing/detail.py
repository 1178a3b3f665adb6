"""A model's levels of detail. Coarser ones have a colour a face, baked from the finest."""

import fast_simplification
import numpy as np
from scipy.spatial import KDTree

from vwjax.data.importing.model_file import Model
from vwjax.render.meshes import LEVELS, Mesh, Surface, fit_to_unit_box, is_closed, weld

_LEAST_STEP = 4  # each level has at most about a quarter of the faces of the one before
_COARSEST = 72
_SAMPLES = 20_000
_OUTLINE_SIDE, _LEAST_OUTLINE_KEPT = 24, 0.85
_UNIT_BOX = (-0.5, -0.5, 0), (0.5, 0.5, 1)
# Barycentric: the centre, and a point toward each corner.
_FACE_POINTS = np.vstack([np.full(3, 1 / 3), np.eye(3) / 2 + 1 / 6])


def mesh_of(model: Model) -> Mesh:
    triangles, count = fit_to_unit_box(model.triangles), len(model.triangles)
    every_face = np.arange(count).repeat(len(_FACE_POINTS))
    painted = _colours_at(model, every_face, np.tile(_FACE_POINTS, (count, 1)))
    mean_colours = painted.reshape(count, -1, 3).mean(1).round().astype(np.uint8)
    uv, texture = model.uv.astype(np.float32), model.texture.astype(np.int32)
    finest = Surface(triangles, model.colours, mean_colours, uv, texture, is_closed(triangles))
    return Mesh((finest, *_coarser_levels(model, triangles)), tuple(model.textures))


def _coarser_levels(model: Model, triangles: np.ndarray) -> list[Surface]:
    # Errors are measured in the model's true proportions, and not in its unit box.
    size = np.ptp(model.triangles, axis=(0, 1))
    proportions = np.maximum(size / size.max(), 1e-6)
    points, faces = weld(triangles)
    points = points * proportions
    samples, *places = _spread_over(points[faces])
    tree, colours = KDTree(samples, balanced_tree=False), _colours_at(model, *places)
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
        kept = _silhouettes(_spread_over(points[faces])[0] / proportions) & outline
        if (kept.sum((1, 2)) < _LEAST_OUTLINE_KEPT * outline.sum((1, 2))).any():
            break
        _, nearest = tree.query(_FACE_POINTS @ points[faces])
        levels.append(Surface.plain(corners, colours[nearest].mean(1).round()))
    return levels


def _spread_over(triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Points [P, 3] spread evenly over a surface, with their faces and barycentric weights."""
    random, sides = np.random.default_rng(0), triangles[:, 1:] - triangles[:, :1]
    areas = np.cumsum(np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=-1))
    faces = np.searchsorted(areas, np.linspace(0, areas[-1], _SAMPLES, endpoint=False))
    weights = random.dirichlet(np.ones(3), _SAMPLES)
    return np.einsum("pc,pck->pk", weights, triangles[faces]), faces, weights


def _silhouettes(points: np.ndarray) -> np.ndarray:
    """[3, side, side] bool: the cells of the unit box that hold a point, seen along each axis."""
    cells = ((points - _UNIT_BOX[0]) * _OUTLINE_SIDE).astype(int).clip(0, _OUTLINE_SIDE - 1)
    filled = np.zeros((_OUTLINE_SIDE,) * 3, bool)
    filled[tuple(cells.T)] = True
    return np.stack([filled.any(axis) for axis in range(3)])


def _colours_at(model: Model, faces: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """[P, 3] from 0 to 255 at barycentric `weights` [P, 3] of `faces` [P]."""
    colours, uv = (np.einsum("pc,pck->pk", weights, x[faces]) for x in (model.colours, model.uv))
    for number, image in enumerate(model.textures):
        chosen, size = model.texture[faces] == number, np.array(image.shape[1::-1])
        column, row = np.minimum((uv[chosen] % 1 * size).astype(int), size - 1).T
        colours[chosen] *= image[row, column] / 255
    return colours
