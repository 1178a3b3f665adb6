"""The small batch on which a GPU's rasteriser is tried before it is trusted."""

from dataclasses import replace

import numpy as np
import trimesh

from vwjax.render.cameras import fit_cameras
from vwjax.render.look import Look
from vwjax.render.meshes import Mesh, MeshTable, Surface, fit_to_unit_box, mesh_table
from vwjax.render.scene import Scene, scenes_of
from vwjax.sim.world import stack_worlds, world_from_rows

SIZE = (128, 80)
_WORLDS, _OBJECTS, _SIDE_M = 2, 9, 12


def trial_scene() -> tuple[Scene, MeshTable]:
    """Returns worlds of overlapping boxes and balls, with shadows, a texture, and triangles both
    large and smaller than a pixel. Objects cover about a fifth of the pixels."""
    random = np.random.default_rng(0)
    triangles = fit_to_unit_box(trimesh.creation.icosphere(2).triangles)
    plain = Surface.plain(triangles, np.tile((200, 90, 60), (len(triangles), 1)))
    textured = replace(plain, uv=triangles[..., :2] + 0.013, texture=0 * plain.texture)
    texture = random.integers(128, 256, (2, 2, 3), np.uint8)
    meshes = mesh_table([None, Mesh((plain,)), Mesh((textured,), (texture,))])

    def row(slot: int) -> dict[str, object]:
        return dict.fromkeys(("scatter", "exempt", "marks", "order"), 0) | {
            "active": True,
            "instance_id": slot + 1,
            "name": slot,
            "asset": slot % 3,
            "position": random.uniform((1, 1, 0), (_SIDE_M - 1, _SIDE_M - 1, 0)),
            "rotation": (0, 0, random.uniform(0, 90)),
            "size": random.uniform(2, 4, 3),
            "extend": (1, 1, 1),
        }

    bounds = [(0, 0, 0), (_SIDE_M, _SIDE_M, 4)]
    worlds = stack_worlds(
        [world_from_rows(list(map(row, range(_OBJECTS))), bounds) for _ in range(_WORLDS)]
    )
    cameras = fit_cameras(worlds.bounds[:, 0], worlds.bounds[:, 1], SIZE)
    return scenes_of(worlds, cameras, meshes, SIZE[0], Look()), meshes
