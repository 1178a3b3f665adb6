"""The few solids from which the built-in assets are put together."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import trimesh
from PIL import ImageColor

from vwjax.render.meshes import Mesh, Surface, fit_to_unit_box

Vector = tuple[float, float, float]

# Solids of revolution: (radius, height) from the bottom up, and the number of sides.
_LATHED: dict[str, tuple[list[tuple[float, float]], int]] = {
    "cylinder": ([(1, 0), (1, 1)], 8),
    "taper": ([(1, 0), (0.68, 1)], 8),
    "cone": ([(1, 0)], 8),
    "cask": ([(0.8, 0), (1, 0.33), (1, 0.67), (0.8, 1)], 10),
    "dome": ([(1, 0), (0.87, 0.5), (0.5, 0.87)], 10),
}


class Part(NamedTuple):
    shape: str
    size: Vector
    at: Vector  # the part's bottom centre, about which it is turned
    colour: str
    turn: Vector = (0, 0, 0)  # degrees about x, y and z


@functools.cache
def _unit_solid(shape: str) -> np.ndarray:
    """[T, 3, 3] in a unit box that stands on the origin."""
    if shape in _LATHED:
        profile, sides = _LATHED[shape]
        solid = trimesh.creation.revolve([(0, 0), *profile, (0, 1)], sections=sides)
    elif shape == "roof":  # the ridge runs along x
        solid = trimesh.creation.box()
        solid.vertices[solid.vertices[:, 2] > 0, 1] = 0
        solid.update_faces(solid.nondegenerate_faces())
    elif shape in ("ball", "stone"):
        solid = trimesh.creation.icosphere(subdivisions=1)
        if shape == "stone":
            solid.vertices *= 1 + 0.16 * np.sin(solid.vertices @ [[7.1], [12.9], [5.3]])
            solid.vertices[:, 2] = solid.vertices[:, 2].clip(min=-0.55)
    else:
        solid = {"box": trimesh.creation.box}[shape]()
    low, high = solid.bounds
    return (solid.triangles - low) / (high - low) - (0.5, 0.5, 0)


def assemble(parts: Sequence[Part]) -> tuple[Mesh, tuple[float, ...]]:
    """The mesh, and its size."""
    triangles, colours = [], []
    for part in parts:
        turn = trimesh.transformations.euler_matrix(*np.radians(part.turn))[:3, :3]
        triangles.append((_unit_solid(part.shape) * part.size) @ turn.T + part.at)
        colours += [ImageColor.getrgb(part.colour)] * len(triangles[-1])
    joined = np.concatenate(triangles)
    size = tuple(np.ptp(joined, axis=(0, 1)).round(2).tolist())
    return Mesh((Surface.plain(fit_to_unit_box(joined), np.array(colours)),)), size
