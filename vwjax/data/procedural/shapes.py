"""The few solids from which the built-in assets are put together, and the lines that place them.

A line is `SHAPE X Y Z [at X Y Z] [turn RX RY RZ] PAINT [copies...]`, in metres and degrees. `at` is
the part's bottom centre, about which it turns. A strut gives two sizes, and runs `at` one point
`to` another. Copies apply in order, each to all that came before it:

    mirror x | y | xy    across the middle
    ring N               around the upright axis
    fan N                around the part's own foot, as seen from the front
    row N DX DY DZ       each a step further
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import trimesh

# Solids of revolution: (radius, height) from the bottom up, and the number of sides.
_LATHED: dict[str, tuple[list[tuple[float, float]], int]] = {
    "cylinder": ([(1, 0), (1, 1)], 8),
    "taper": ([(1, 0), (0.68, 1)], 8),
    "cone": ([(1, 0)], 8),
    "pyramid": ([(1, 0)], 4),
    "gem": ([(0.6, 0), (1, 0.7)], 5),
    "cask": ([(0.8, 0), (1, 0.33), (1, 0.67), (0.8, 1)], 10),
    "dome": ([(1, 0), (0.87, 0.5), (0.5, 0.87)], 10),
}
_BORE = [(0.78, 0), (1, 0), (1, 1), (0.78, 1), (0.78, 0)]
# Another solid, turned by degrees about x, y and z.
_TURNED = {
    "wheel": ("cylinder", (90, 0, 0)),
    "log": ("cylinder", (0, 90, 0)),
    "hoop": ("tube", (90, 0, 0)),
    "arc": ("half tube", (90, 0, 0)),
    "bowl": ("dome", (180, 0, 0)),
}
_NUMBERS_AFTER = {"at": 3, "to": 3, "turn": 3, "ring": 1, "fan": 1, "row": 4}


class PaintedSolid(NamedTuple):
    triangles: np.ndarray  # [T, 3 corners, 3]
    paint: str


def read_part(line: str) -> PaintedSolid:
    shape, *words = line.split()
    size = [float(words.pop(0)) for _ in range(2 if "to" in words else 3)]
    clauses = list(_clauses(words))
    placing = {word: np.array(numbers) for word, numbers in clauses}
    foot, turn = placing.get("at", np.zeros(3)), placing.get("turn", np.zeros(3))
    if "to" in placing:
        dx, dy, dz = placing["to"] - foot
        size.append(float(np.linalg.norm([dx, dy, dz])))
        turn = np.degrees([0, np.arctan2(np.hypot(dx, dy), dz), np.arctan2(dy, dx)])
    triangles = _turned(_unit_solid(shape) * size, turn) + foot
    (paint,) = (word for word, numbers in clauses if not numbers)
    for word, numbers in clauses:
        triangles = np.concatenate(_copies(triangles, foot, word, numbers))
    return PaintedSolid(triangles, paint)


def _clauses(words: list[str]) -> Iterator[tuple[str, list[float]]]:
    while words:
        word = words.pop(0)
        if word == "mirror":
            yield from (("mirror", [float("xy".index(axis))]) for axis in words.pop(0))
        else:
            yield word, [float(words.pop(0)) for _ in range(_NUMBERS_AFTER.get(word, 0))]


def _copies(part: np.ndarray, foot: np.ndarray, word: str, given: list[float]) -> list[np.ndarray]:
    if word == "mirror":
        return [part, part[:, ::-1] * np.where(np.arange(3) == given[0], -1, 1)]
    if word == "row":
        return [part + np.multiply(given[1:], step) for step in range(int(given[0]))]
    if word not in ("ring", "fan"):
        return [part]
    angles = np.linspace(0, 360, int(given[0]), endpoint=False)
    if word == "ring":
        return [_turned(part, (0, 0, angle)) for angle in angles]
    return [_turned(part - foot, (0, angle, 0)) + foot for angle in angles]


def _turned(triangles: np.ndarray, degrees: object) -> np.ndarray:
    return (
        triangles @ trimesh.transformations.euler_matrix(*np.radians(np.array(degrees)))[:3, :3].T
    )


@functools.cache
def _unit_solid(shape: str) -> np.ndarray:
    """Returns a solid's triangles [T, 3, 3] in a unit box that stands on the origin."""
    triangles = _solid(shape)
    low, high = triangles.min((0, 1)), triangles.max((0, 1))
    return (triangles - low) / (high - low) - (0.5, 0.5, 0)


def _solid(shape: str) -> np.ndarray:
    if shape in _TURNED:
        return _turned(_unit_solid(_TURNED[shape][0]), _TURNED[shape][1])
    if shape in _LATHED:
        profile, sides = _LATHED[shape]
        solid = trimesh.creation.revolve([(0, 0), *profile, (0, 1)], sections=sides)
        return _turned(solid.triangles, (0, 0, 45)) if sides == 4 else solid.triangles
    if shape == "tube":
        return trimesh.creation.revolve(_BORE, sections=10).triangles
    if shape == "half tube":
        return trimesh.creation.revolve(_BORE, np.pi, cap=False, sections=7).triangles
    if shape in ("ball", "stone"):
        solid = trimesh.creation.icosphere(subdivisions=1)
        if shape == "stone":
            solid.vertices *= 1 + 0.16 * np.sin(solid.vertices @ [[7.1], [12.9], [5.3]])
            solid.vertices[:, 2] = solid.vertices[:, 2].clip(min=-0.55)
        return solid.triangles
    solid = trimesh.creation.box()
    x, y, z = solid.vertices.T
    if shape in ("roof", "wedge"):  # the ridge runs along x, in the middle or at the back
        solid.vertices[z > 0, 1] = 0 if shape == "roof" else -0.5
    elif shape == "hull":  # the bow is at +x
        solid = trimesh.Trimesh(*trimesh.remesh.subdivide(solid.vertices, solid.faces))
        x, y, z = solid.vertices.T.copy()
        beam = np.interp(x, (-0.5, 0, 0.5), (0.75, 1, 0.04))
        solid.vertices = np.stack([x * (0.9 + 0.2 * z), y * beam * (0.8 + 0.4 * z), z], -1)
    elif shape != "box":
        raise ValueError(f"there is no shape {shape!r}")
    solid.update_faces(solid.nondegenerate_faces())
    return solid.triangles
