"""Exported worlds, in MuJoCo and OpenUSD themselves."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh
from PIL import Image
from scipy.spatial.transform import Rotation

from tests.helpers import case_of, scatter, thing
from vwjax.cli.main import main
from vwjax.data import Added, make_case, write_case
from vwjax.data.library import Asset, Library
from vwjax.render.meshes import Mesh, Surface, fit_to_unit_box

pytestmark = pytest.mark.integration

# A name, its place and its Euler angles. The flag has no symmetry, so a mirror would show.
PLACED = [
    ("arch", (10, 10, 0), (0, 0, 90)),
    ("flag", (20, 6, 0), (10, -20, 30)),
    ('crate <&"箱>', (4, 15, 0), (0, 0, 45)),
]
ANY_CRITERIA = [Added(expected_element_name="arch", expected_pos=[1, 1, 0], acceptance_radius=1)]


def arch():
    """One piece, whose own hull would fill the opening."""
    outline = np.array([(-2, 0), (-1, 0), (-1, 2), (1, 2), (1, 0), (2, 0), (2, 3), (-2, 3)], float)
    faces = np.array([(0, 1, 2), (0, 2, 7), (2, 3, 7), (3, 6, 7), (3, 4, 5), (3, 5, 6)])
    return trimesh.creation.extrude_triangulation(outline, faces, 1).triangles[:, ::-1, [0, 2, 1]]


def flag():
    pole = trimesh.creation.box(bounds=[(0, 0, 0), (0.2, 0.2, 4)]).triangles
    return np.concatenate([pole, [[(0.2, 0.1, 4), (2, 1, 3.5), (0.2, 0.1, 3)]]])


def asset(name, triangles, texture=None):
    surface = Surface.plain(fit_to_unit_box(triangles), np.tile([255, 128, 0], (len(triangles), 1)))
    if texture is not None:
        surface = replace(surface, texture=surface.texture * 0, uv=surface.triangles[..., ::2])
    mesh = Mesh((surface,), () if texture is None else (texture,))
    return Asset(
        id=name,
        name=name,
        category="prop",
        size=tuple(np.ptp(triangles, (0, 1))),
        read_mesh=lambda: mesh,
    )


@pytest.fixture(scope="module")
def case():
    stripes = np.indices((4, 4, 3))[0].astype(np.uint8) * 60
    shapes = [(arch(),), (flag(),), (trimesh.creation.box((1, 0.6, 0.5)).triangles, stripes)]
    library = Library([asset(name, *each) for (name, *_), each in zip(PLACED, shapes, strict=True)])
    placed = {n: (name, *at[:2]) for n, (name, at, _) in enumerate(PLACED, 1)}
    made = make_case("Wait.", placed, ANY_CRITERIA, side=30, library=library)
    return replace(
        made, world=made.world.replace(rotation=np.array([each[2] for each in PLACED], float))
    )


def expected_corners(case, slot):
    """Where our renderer puts the mesh, with y turned over."""
    world, mesh = case.world, case.library.assets[case.world.asset[slot]].read_mesh()
    corners = mesh.levels[0].triangles.reshape(-1, 3) * world.size[slot]
    turned = Rotation.from_euler("xyz", world.rotation[slot], degrees=True).apply(corners)
    return (turned + world.position[slot]) * (1, -1, 1)


def assert_same_points(found, expected):
    gaps = np.linalg.norm(found[:, None] - expected, axis=-1)
    assert max(gaps.min(0).max(), gaps.min(1).max()) < 1e-3


@pytest.fixture(scope="module")
def xml(case, tmp_path_factory):
    from vwjax.integrations.simulators.mjcf import write_mjcf

    write_mjcf(case, (folder := tmp_path_factory.mktemp("first")) / "my 世界.xml")
    return str(folder.rename(folder.with_name("moved")) / "my 世界.xml")


def test_mujoco_puts_each_mesh_where_we_do_and_frees_only_the_small(case, xml):
    import mujoco

    model = mujoco.MjModel.from_xml_path(xml)
    mujoco.mj_forward(model, data := mujoco.MjData(model))
    for slot, (name, *_) in enumerate(PLACED):
        body = model.body(f"{name} {slot + 1}")
        (seen,) = np.flatnonzero((model.geom_bodyid == body.id) & (model.geom_contype == 0))
        mesh = model.mesh(model.geom_dataid[seen])
        corners = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]]
        placed = corners @ data.geom_xmat[seen].reshape(3, 3).T + data.geom_xpos[seen]
        assert_same_points(placed, expected_corners(case, slot))
        material = model.material(model.geom_matid[seen])
        np.testing.assert_allclose(material.rgba, [1, 128 / 255, 0, 1], atol=1e-5)
        assert (body.dofnum[0] == 6) == (material.texid.max() >= 0) == ("crate" in name)
    assert body.mass[0] == pytest.approx(500 * 0.3)
    mujoco.mj_step(model, data, 500)
    np.testing.assert_allclose(data.body(body.id).xpos, [4, -15, 0], atol=2e-3)


@pytest.mark.parametrize(("aside", "gets_through"), [(0, True), (0.6, True), (1.5, False)])
def test_a_ball_rolls_through_the_arch_and_not_through_its_pier(xml, aside, gets_through):
    import mujoco

    spec = mujoco.MjSpec.from_file(xml)
    ball = spec.worldbody.add_body(name="ball", pos=[7, -10 + aside, 0.3])
    ball.add_freejoint(name="ball")
    ball.add_geom(size=[0.3, 0, 0])
    data = mujoco.MjData(model := spec.compile())
    data.joint("ball").qvel[:] = [3, 0, 0, 0, 10, 0]
    mujoco.mj_step(model, data, 1000)
    assert data.body("ball").xpos[0] > 12 if gets_through else data.body("ball").xpos[0] < 9.3


def test_openusd_validates_the_package_and_finds_the_same_poses_and_bodies(case, tmp_path):
    from pxr import Usd, UsdGeom, UsdPhysics, UsdShade, UsdValidation

    from vwjax.integrations.simulators.usd import write_usdz

    write_usdz(case, tmp_path / "world.usdz")
    stage = Usd.Stage.Open(str(tmp_path / "world.usdz"))
    validators = UsdValidation.ValidationRegistry().GetOrLoadAllValidators()
    assert len(validators) > 15
    assert [
        each.GetMessage() for each in UsdValidation.ValidationContext(validators).Validate(stage)
    ] == []
    assert (UsdGeom.GetStageUpAxis(stage), UsdGeom.GetStageMetersPerUnit(stage)) == ("Z", 1)
    named = {prim.GetDisplayName(): prim for prim in stage.GetDefaultPrim().GetChildren()}
    for slot, (name, *_) in enumerate(PLACED):
        seen = UsdGeom.Mesh((prim := named[f"{name} {slot + 1}"]).GetChild("part_0"))
        matrix, corners = np.array(seen.ComputeLocalToWorldTransform(0)), seen.GetPointsAttr().Get()
        assert_same_points(
            np.array(corners) @ matrix[:3, :3] + matrix[3, :3], expected_corners(case, slot)
        )
    assert np.linalg.det(np.reshape(corners, (-1, 3, 3))).sum() / 6 == pytest.approx(0.3)
    material, _ = UsdShade.MaterialBindingAPI(seen).ComputeBoundMaterial()
    assert material.GetPrim().GetChild("texture").GetAttribute("inputs:file").Get().resolvedPath
    found = UsdPhysics.UsdPhysicsLoadStageFromPrimRange(stage, ["/World"])
    assert list(found[UsdPhysics.ObjectType.RigidBody][0]) == [prim.GetPath()]
    assert len({path.GetParentPath() for path in found[UsdPhysics.ObjectType.MeshShape][0]}) == 3


def test_the_command_exports_a_scatters_instances_as_fixed_bodies(tmp_path):
    import mujoco

    elements = [
        thing("crate", 2, 2, size=(1, 1, 1)),
        thing("rug", 5, 5, size=(3, 2, 0)),
        scatter("mushroom", num=12),
    ]
    write_case(case_of(elements), tmp_path / "case")
    assert main(["export", str(tmp_path / "case"), "--out", str(tmp_path / "w.XML")]) == 0
    model = mujoco.MjModel.from_xml_path(str(tmp_path / "w.XML"))
    assert (model.nbody, model.njnt) == (1 + 2 + 12, 1)


def test_a_turntable_circles_an_episode_as_it_is_built(tmp_path, capsys):
    made = make_case("Wait.", {1: ("barn", 8, 8), 2: ("pine", 16, 12)}, ANY_CRITERIA, side=24)
    write_case(made, tmp_path / "case", final=made.world.replace(active=np.array([True, False])))

    def frames(*flags):
        command = ["render", str(tmp_path / "case"), "--turntable", "--size", "96x64", *flags]
        assert main([*command, "--out", str(tmp_path / "a.gif")]) == 0
        with Image.open(tmp_path / "a.gif") as gif:
            return np.stack(
                [gif.seek(n) or np.array(gif.convert("RGB"), int) for n in range(gif.n_frames)]
            )

    built, first = frames(), frames("--map", "init")
    changed = (np.abs(built - first).max(-1) > 30).sum((1, 2))
    assert changed[:45].max() < 10 < changed[-15:].min()
    assert np.abs(first[0] - first[-1]).mean() < np.abs(first[0] - first[36]).mean() / 2
    assert main(["render", str(tmp_path / "case"), "--turntable", "--out", str(tmp_path)]) == 2
    assert "ends in .gif" in capsys.readouterr().err
