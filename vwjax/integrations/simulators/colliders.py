"""Covers a mesh with convex hulls, which is how simulators take a shape that has hollows."""

from contextlib import suppress

import numpy as np
import trimesh
from scipy.spatial import ConvexHull, QhullError

from vwjax.render.meshes import weld

MOST_EXACT, MOST_FITTED = 32, 32  # hulls of a mesh
THINNEST = 0.002  # metres
_DENT = 0.01  # of a mesh's longest side, which a piece's own hull may fill
_LEAST_COVER = 0.7  # of its hull's area. A box may lack its floor, but a tube is not solid
_VOXELS = 50_000


def hulls_of(triangles: np.ndarray) -> list[np.ndarray]:
    """Returns the corners [P, 3] of each hull of triangles [T, 3, 3] in metres. A piece that is
    already convex keeps its exact shape, and V-HACD fits the rest."""
    import vhacdx  # both extras that export to a simulator bring it

    points, faces = weld(triangles.astype(float).round(6))
    edges = np.stack([faces.ravel(), np.roll(faces, 1, axis=1).ravel()], -1)
    piece = trimesh.graph.connected_component_labels(edges, len(points))[faces[:, 0]]
    areas = np.bincount(piece, trimesh.triangles.area(points[faces]))
    hulls, is_left, dent = [], np.ones(len(faces), bool), _DENT * np.ptp(points, axis=0).max()
    for number in np.argsort(-areas)[:MOST_EXACT]:
        own = points[faces[piece == number]]
        hull = solid_hull(own.reshape(-1, 3))
        depths = -(own.mean(1) @ hull.equations[:, :3].T + hull.equations[:, 3]).max(1)
        is_flat = hull.volume < THINNEST * hull.area
        if depths.max() <= dent and areas[number] * (1 + is_flat) >= _LEAST_COVER * hull.area:
            hulls.append(hull)
            is_left &= piece != number
    if is_left.any():
        listed = np.insert(faces[is_left], 0, 3, axis=1).astype(np.uint32).ravel()
        options = {"maxConvexHulls": MOST_FITTED, "resolution": _VOXELS, "asyncACD": False}
        hulls += [solid_hull(each) for each, _ in vhacdx.compute_vhacd(points, listed, **options)]
    return [hull.points[hull.vertices] for hull in hulls]


def solid_hull(points: np.ndarray) -> ConvexHull:
    """Returns the hull of points [P, 3]. A flat one is thickened, since it needs a volume."""
    with suppress(QhullError):
        if (hull := ConvexHull(points)).volume > THINNEST / 8 * hull.area:
            return hull
    shifts = THINNEST / 2 * np.vstack([np.eye(3), -np.eye(3)])
    return ConvexHull((points[:, None] + shifts).reshape(-1, 3))


def outward_faces(hull: ConvexHull) -> np.ndarray:
    """Returns a hull's triangles [T, 3], each anticlockwise from outside."""
    first, second, third = hull.points[hull.simplices].swapaxes(0, 1)
    is_inward = (np.cross(second - first, third - first) * hull.equations[:, :3]).sum(1) < 0
    return np.where(is_inward[:, None], hull.simplices[:, ::-1], hull.simplices)
