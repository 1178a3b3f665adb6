"""Points on a mesh, and its colours there."""

from collections.abc import Sequence

import numpy as np

from vwjax.render.meshes import Surface

_SAMPLES = 20_000


def spread_over(triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns points [P, 3] spread evenly over a surface, with their faces and barycentric
    weights."""
    random, sides = np.random.default_rng(0), triangles[:, 1:] - triangles[:, :1]
    areas = np.cumsum(np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=-1))
    faces = np.searchsorted(areas, np.linspace(0, areas[-1], _SAMPLES, endpoint=False))
    weights = random.dirichlet(np.ones(3), _SAMPLES)
    return np.einsum("pc,pck->pk", weights, triangles[faces]), faces, weights


def colours_at(
    surface: Surface, textures: Sequence[np.ndarray], faces: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Returns the colours [P, 3] from 0 to 255 at barycentric `weights` [P, 3] of `faces` [P]."""
    colours, uv = (
        np.einsum("pc,pck->pk", weights, x[faces]) for x in (surface.colours, surface.uv)
    )
    for number, image in enumerate(textures):
        chosen, size = surface.texture[faces] == number, np.array(image.shape[1::-1])
        column, row = np.minimum((uv[chosen] % 1 * size).astype(int), size - 1).T
        colours[chosen] *= image[row, column] / 255
    return colours
