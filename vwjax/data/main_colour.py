"""The colour that a person would call a model, if there is one."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from matplotlib.colors import rgb_to_hsv

from vwjax.data.surface_samples import colours_at, spread_over
from vwjax.render.meshes import Mesh

_CELLS = 32  # along the longest side of a view
_LEAST_SHARE = 0.55
# Ranges of hue in degrees, saturation and value, of which the first to hold gives the name. Those
# that people would dispute, such as beige, olive, teal and slate, lie in none.
_NAMES = (
    ("black", (0, 360), (0, 1), (0, 0.12)),
    ("black", (0, 360), (0, 0.3), (0, 0.25)),
    ("white", (0, 360), (0, 0.08), (0.87, 1)),
    ("grey", (0, 360), (0, 0.1), (0.25, 0.82)),
    ("grey", (170, 260), (0, 0.2), (0.25, 0.82)),
    ("brown", (10, 42), (0.25, 1), (0.15, 0.68)),
    ("brown", (12, 36), (0.35, 0.65), (0.68, 0.82)),
    ("orange", (18, 40), (0.65, 1), (0.82, 1)),
    ("yellow", (44, 64), (0.45, 1), (0.75, 1)),
    ("green", (72, 165), (0.25, 1), (0.15, 1)),
    ("blue", (192, 250), (0.35, 1), (0.25, 1)),
    ("purple", (260, 300), (0.25, 1), (0.25, 1)),
    ("pink", (305, 355), (0.15, 0.55), (0.8, 1)),
    ("pink", (310, 338), (0.55, 1), (0.8, 1)),
    ("red", (345, 360), (0.6, 1), (0.45, 1)),
    ("red", (0, 10), (0.6, 1), (0.45, 1)),
)


def main_colour(mesh: Mesh, size: Sequence[float]) -> str | None:
    """Names the colour of most of what can be seen of a mesh, from the four sides and from
    above."""
    surface = mesh.levels[0]
    points, *places = spread_over(surface.triangles * np.array(size))
    colours = colours_at(surface, mesh.textures, *places)[_in_sight(points)]
    ((name, count),) = Counter(colour_names(colours)).most_common(1)
    return name if name and count >= _LEAST_SHARE * len(colours) else None


def colour_names(colours: np.ndarray) -> list[str]:
    """Names sRGB colours [P, 3] from 0 to 255. A colour with no plain name gets an empty one."""
    hsv = rgb_to_hsv(np.clip(colours / 255, 0, 1)) * (360, 1, 1)
    low, high = np.array([ranges for _, *ranges in _NAMES]).transpose(2, 0, 1)[:, :, None]
    is_within = ((low <= hsv) & (hsv <= high)).all(-1)
    return np.select(list(is_within), [name for name, *_ in _NAMES], "").tolist()


def _in_sight(points: np.ndarray) -> np.ndarray:
    """Returns the index of the nearest of `points` [P, 3] in each cell of each view."""
    cells = (points - points.min(0)) / max(np.ptp(points, axis=0).max(), 1e-12) * _CELLS
    seen = []
    for axis, toward in ((0, 1), (0, -1), (1, 1), (1, -1), (2, -1)):
        order = np.argsort(toward * points[:, axis], kind="stable")
        cell = np.delete(cells, axis, 1).astype(int) @ (_CELLS + 1, 1)
        seen.append(order[np.unique(cell[order], return_index=True)[1]])
    return np.concatenate(seen)
