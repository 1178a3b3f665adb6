"""Writes a world as a USDZ package with physics, through OpenUSD's own library."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from vwjax.data.case import Case
from vwjax.integrations.simulators.bodies import DENSITY, Bodies, Model, Part
from vwjax.integrations.simulators.colliders import outward_faces, solid_hull
from vwjax.integrations.viewing.glb import linear_colour
from vwjax.render.scene import GROUND, GROUND_Z
from vwjax.utils.extras import require
from vwjax.utils.files import write_bytes

require("pxr", "usd")
require("vhacdx", "usd")
from pxr import Gf, Sdf, Tf, Usd, UsdGeom, UsdPhysics, UsdShade, UsdUI, UsdUtils  # noqa: E402

_TYPES = Sdf.ValueTypeNames


def write_usdz(case: Case, path: Path) -> None:
    world = Bodies(case)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for name, png in world.textures.items():
            (folder / name).write_bytes(png)
        stage = Usd.Stage.CreateNew(layer := str(folder / "world.usdc"))
        _fill(stage, world)
        stage.Save()
        if not UsdUtils.CreateNewUsdzPackage(layer, str(folder / "world.usdz")):
            raise OSError(f"{path}: OpenUSD could not make the package")
        write_bytes(path, (folder / "world.usdz").read_bytes())


def _fill(stage: Any, world: Bodies) -> None:
    UsdGeom.SetStageUpAxis(stage, UsdGeom.Tokens.z)
    UsdGeom.SetStageMetersPerUnit(stage, UsdGeom.LinearUnits.meters)
    stage.SetDefaultPrim(UsdGeom.Xform.Define(stage, "/World").GetPrim())
    scene = UsdPhysics.Scene.Define(stage, "/World/physics")
    scene.CreateGravityDirectionAttr((0, 0, -1))
    scene.CreateGravityMagnitudeAttr(9.81)
    _add_ground(stage, world.ground)
    stage.CreateClassPrim("/Models")
    for model in world.models.values():
        _add_model(stage, model)
    for body in world.bodies:
        path = f"/World/{Tf.MakeValidIdentifier(body.name)}"
        while stage.GetPrimAtPath(path):
            path += "_"
        placed = UsdGeom.Xform.Define(stage, path)
        placed.AddTranslateOp().Set(Gf.Vec3d(*body.position.tolist()))
        placed.AddOrientOp().Set(Gf.Quatf(*body.quaternion.tolist()))
        prim = placed.GetPrim()
        prim.GetReferences().AddInternalReference(f"/Models/{body.model.name}")
        UsdUI.ObjectHints(prim).SetDisplayName(body.name)
        if body.is_free:
            UsdPhysics.RigidBodyAPI.Apply(prim)
            UsdPhysics.MassAPI.Apply(prim).CreateDensityAttr(DENSITY)


def _add_ground(stage: Any, ground: np.ndarray) -> None:
    (x0, y0), (x1, y1) = ground
    corners = np.array([(*at, GROUND_Z) for at in ((x0, y0), (x1, y0), (x1, y1), (x0, y1))])
    faces = corners[[[0, 1, 2], [0, 2, 3]]]
    part = Part(faces, faces[..., :2], np.divide(GROUND, 255), None)
    _add_part(stage, "/World/ground", part, is_closed=True)
    plane = UsdGeom.Plane.Define(stage, "/World/ground_collider")
    plane.CreatePurposeAttr(UsdGeom.Tokens.guide)
    UsdPhysics.CollisionAPI.Apply(plane.GetPrim())


def _add_model(stage: Any, model: Model) -> None:
    root = UsdGeom.Xform.Define(stage, f"/Models/{model.name}").GetPath()
    for number, part in enumerate(model.parts):
        _add_part(stage, f"{root}/part_{number}", part, model.is_closed)
    for number, hull in enumerate(map(solid_hull, model.hulls)):
        mesh = _add_mesh(stage, f"{root}/hull_{number}", hull.points, outward_faces(hull))
        mesh.CreatePurposeAttr(UsdGeom.Tokens.guide)
        UsdPhysics.CollisionAPI.Apply(mesh.GetPrim())
        UsdPhysics.MeshCollisionAPI.Apply(mesh.GetPrim()).CreateApproximationAttr("convexHull")


def _add_mesh(stage: Any, path: str, points: np.ndarray, faces: np.ndarray) -> Any:
    mesh = UsdGeom.Mesh.Define(stage, path)
    mesh.CreatePointsAttr(points.astype(np.float32))
    mesh.CreateFaceVertexCountsAttr([3] * len(faces))
    mesh.CreateFaceVertexIndicesAttr(faces.ravel().tolist())
    mesh.CreateExtentAttr(np.array([points.min(0), points.max(0)], np.float32))
    mesh.CreateSubdivisionSchemeAttr(UsdGeom.Tokens.none)
    return mesh


def _add_part(stage: Any, path: str, part: Part, is_closed: bool) -> None:
    corners = part.triangles.reshape(-1, 3)
    mesh = _add_mesh(stage, path, corners, np.arange(len(corners)).reshape(-1, 3))
    colour = linear_colour(part.colour).tolist()
    mesh.CreateDoubleSidedAttr(not is_closed)
    mesh.CreateDisplayColorAttr([tuple(colour)])
    material = UsdShade.Material.Define(stage, f"{path}_material")
    UsdShade.MaterialBindingAPI.Apply(mesh.GetPrim()).Bind(material)

    def shader(name: str, kind: str) -> Any:
        made = UsdShade.Shader.Define(stage, f"{path}_material/{name}")
        made.CreateIdAttr(kind)
        return made

    surface = shader("surface", "UsdPreviewSurface")
    material.CreateSurfaceOutput().ConnectToSource(surface.CreateOutput("surface", _TYPES.Token))
    surface.CreateInput("roughness", _TYPES.Float).Set(1.0)
    (diffuse := surface.CreateInput("diffuseColor", _TYPES.Color3f)).Set(tuple(colour))
    if part.texture:
        upward = part.uv.reshape(-1, 2) * (1, -1) + (0, 1)
        places = UsdGeom.PrimvarsAPI(mesh).CreatePrimvar("st", _TYPES.TexCoord2fArray, "vertex")
        places.Set(upward.astype(np.float32))
        reader, texture = shader("st", "UsdPrimvarReader_float2"), shader("texture", "UsdUVTexture")
        reader.CreateInput("varname", _TYPES.String).Set("st")
        texture.CreateInput("st", _TYPES.Float2).ConnectToSource(
            reader.CreateOutput("result", _TYPES.Float2)
        )
        texture.CreateInput("file", _TYPES.Asset).Set(f"./{part.texture}")
        texture.CreateInput("scale", _TYPES.Float4).Set((*colour, 1))
        for name, token in {
            "wrapS": "repeat",
            "wrapT": "repeat",
            "sourceColorSpace": "sRGB",
        }.items():
            texture.CreateInput(name, _TYPES.Token).Set(token)
        diffuse.ConnectToSource(texture.CreateOutput("rgb", _TYPES.Float3))
