"""Writes a world in MuJoCo's format, through MuJoCo's own `MjSpec`."""

from pathlib import Path
from typing import Any

import numpy as np

from vwjax.data.case import Case
from vwjax.integrations.simulators.bodies import DENSITY, Bodies, Model, Part
from vwjax.render.scene import GROUND, GROUND_Z, SKY
from vwjax.utils.extras import require
from vwjax.utils.files import write_bytes, write_text

_SEEN = {"contype": 0, "conaffinity": 0, "group": 2}
_UNSEEN_GROUP = 3  # which MuJoCo's viewer hides at first


def write_mjcf(case: Case, path: Path) -> None:
    """Writes the file, which holds the meshes. Any textures go in a folder beside it."""
    mujoco, _ = (require(module, "mujoco") for module in ("mujoco", "vhacdx"))
    world, spec, kinds = Bodies(case), mujoco.MjSpec(), mujoco.mjtGeom
    spec.modelname, folder = path.stem, f"{path.stem}-textures"
    for name, png in world.textures.items():
        spec.add_texture(name=name, type=mujoco.mjtTexture.mjTEXTURE_2D, file=f"{folder}/{name}")
        spec.assets[f"{folder}/{name}"] = png
    for model in world.models.values():
        _add_model(mujoco, spec, model)
    _add_surroundings(mujoco, spec, world.ground)
    for each in world.bodies:
        body = spec.worldbody.add_body(name=each.name, pos=each.position, quat=each.quaternion)
        if each.is_free:
            body.add_freejoint()
        for name in _names(each.model, "part", each.model.parts):
            body.add_geom(type=kinds.mjGEOM_MESH, meshname=name, material=name, mass=0, **_SEEN)
        for name in _names(each.model, "hull", each.model.hulls):
            body.add_geom(
                type=kinds.mjGEOM_MESH, meshname=name, density=DENSITY, group=_UNSEEN_GROUP
            )
    text = spec.to_xml()  # which compiles it first, so a file is written only if MuJoCo takes it
    for name, png in world.textures.items():
        write_bytes(path.parent / folder / name, png)
    write_text(path, text)


def _names(model: Model, kind: str, members: list[Any]) -> list[str]:
    return [f"{model.name}_{kind}_{number}" for number in range(len(members))]


def _add_model(mujoco: Any, spec: Any, model: Model) -> None:
    for name, part in zip(_names(model, "part", model.parts), model.parts, strict=True):
        material = spec.add_material(name=name, rgba=[*part.colour, 1], specular=0)
        material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = part.texture or ""
        corners = _corners(part, model.is_closed)
        spec.add_mesh(
            name=name,
            uservert=corners[:, :3].ravel(),
            usertexcoord=corners[:, 3:].ravel() if part.texture else [],
            userface=np.arange(len(corners)),
            inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL,  # a part need have no volume
        )
    for name, hull in zip(_names(model, "hull", model.hulls), model.hulls, strict=True):
        spec.add_mesh(name=name, uservert=hull.ravel())


def _corners(part: Part, is_closed: bool) -> np.ndarray:
    """Returns each face's corners with their texture coordinates [3 T, 5]. MuJoCo draws only the
    front of a face, and takes no mesh of only one."""
    corners = np.concatenate([part.triangles, part.uv], axis=-1)
    if not is_closed or len(corners) == 1:
        corners = np.concatenate([corners, corners[:, ::-1]])
    return corners.reshape(-1, 5)


def _add_surroundings(mujoco: Any, spec: Any, ground: np.ndarray) -> None:
    plane = {"type": mujoco.mjtGeom.mjGEOM_PLANE, "size": [*np.ptp(ground, axis=0) / 2, 1]}
    middle, sky = ground.mean(0), np.divide(SKY, 255)
    spec.worldbody.add_geom(name="ground", pos=[*middle, 0], group=_UNSEEN_GROUP, **plane)
    spec.worldbody.add_geom(
        pos=[*middle, GROUND_Z], rgba=np.divide([*GROUND, 255], 255), **plane, **_SEEN
    )
    sun = mujoco.mjtLightType.mjLIGHT_DIRECTIONAL
    spec.worldbody.add_light(type=sun, pos=[*middle, 20], dir=[0.3, 0.4, -1], castshadow=False)
    spec.add_texture(
        type=mujoco.mjtTexture.mjTEXTURE_SKYBOX,
        builtin=mujoco.mjtBuiltin.mjBUILTIN_FLAT,
        rgb1=sky,
        rgb2=sky,
        width=8,
        height=48,
    )
