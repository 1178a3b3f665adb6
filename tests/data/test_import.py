import json
import pickle
import shutil

import numpy as np
import pytest
import trimesh

from tests.data.importing import FLAG_OBJ, front_view, quarters, run_import  # noqa: F401
from tests.data.models import FLAG, QUARTERS, document, flag, glb, png
from tests.helpers import FIXTURES, shared
from vwjax import InputError
from vwjax.agent import EpisodeSettings, OraclePolicy, run_episodes
from vwjax.cli.main import main
from vwjax.data import generate_case, library, library_files, read_library
from vwjax.data.importing import importer
from vwjax.render import Look


def linked_gltf():
    header, buffer = flag("../my%20textures/cloth.png")
    header["buffers"][0]["uri"] = "the%20flag.bin"
    text = "\ufeff" + json.dumps(header)
    return {"旗 子/flag.gltf": text, "旗 子/the flag.bin": buffer, "my textures/cloth.png": png()}


@pytest.mark.parametrize(
    "files",
    [
        {"flag.GLB": glb(*flag())},
        linked_gltf(),
        {
            "flag.obj": "\ufeff" + FLAG_OBJ.replace("\n", "\r\n"),
            "my flag.mtl": "newmtl cloth\r\nKd 0.5 0.5 0.5\r\nmap_Kd C:\\art\\cloth.png\r\n",
            "cloth.png": png(),
        },
    ],
    ids=["glb", "gltf", "obj"],
)
def test_a_textured_model_stands_upright_and_unmirrored(run, files, tmp_path):
    status, said, assets = run(files)
    assert (status, assets["flag"]["size_m"], assets["flag"]["faces"]) == (0, [2, 0, 3], 2), said
    np.testing.assert_allclose(quarters(tmp_path / "lib"), QUARTERS, atol=2)


def test_a_texture_transform_applies(run, tmp_path):
    run({"flag.glb": glb(*flag(extensions={"KHR_texture_transform": {"offset": [0.5, 0]}}))})
    np.testing.assert_allclose(quarters(tmp_path / "lib"), QUARTERS[:, ::-1], atol=2)


@pytest.mark.parametrize(
    ("name", "content", "colour"),
    [
        ("flag.glb", glb(*document(material={"baseColorFactor": [0.216, 1, 0, 1]})), (128, 255, 0)),
        (
            "flag.glb",
            glb(*document(COLOR_0=np.tile(np.uint16([14156, 0, 65535]), (6, 1)))),
            (128, 0, 255),
        ),
        (
            "flag.obj",
            "v 0 0 0 1 0.5 0\nv 2 0 0 1 0.5 0\nv 2 3 0 1 0.5 0\nv 0 3 0 1 0.5 0\nf 1 2 3 4",
            (255, 128, 0),
        ),
        ("flag.obj", FLAG_OBJ, (51, 102, 204)),
        ("flag.obj", FLAG_OBJ.replace("my flag", "absent"), (199, 199, 199)),
    ],
    ids=["factor", "16-bit", "obj vertices", "mtl", "no mtl"],
)
def test_colours_become_srgb(run, tmp_path, name, content, colour):
    run({name: content, "my flag.mtl": "newmtl cloth\nKd 0.2 0.4 0.8\n"})
    np.testing.assert_allclose(quarters(tmp_path / "lib")[0, 0], colour, atol=2)


def test_node_transforms_apply_and_the_origin_is_the_bottom_centre(run, tmp_path):
    solid = trimesh.creation.box((1, 2, 3)).triangles.reshape(-1, 3).astype("f4")
    quarter_turn = [0, 0.5**0.5, 0, 0.5**0.5]  # about glTF's up
    parent = {"rotation": quarter_turn, "translation": [9, 9, 9], "children": [1, 2]}
    twins = [{"mesh": 0}, {"mesh": 0, "translation": [0, 5, 0], "scale": [-1, 1, 1]}]
    _, _, assets = run({"pair.glb": glb(*document(solid, [parent, *twins]))}, "--scale", "0.5")
    assert (assets["pair"]["size_m"], assets["pair"]["faces"]) == ([1.5, 0.5, 3.5], 24)
    (surface,) = read_library(tmp_path / "lib").assets[0].read_mesh().levels
    assert surface.closed  # the mirrored twin's faces point outward too
    bounds = [surface.triangles.min((0, 1)), surface.triangles.max((0, 1))]
    np.testing.assert_allclose(bounds, [(-0.5, -0.5, 0), (0.5, 0.5, 1)])


def test_a_file_may_have_z_up(run):
    assert run({"flag.glb": glb(*flag())}, "--up", "z")[2]["flag"]["size_m"] == [2, 3, 0]


def test_each_bad_file_is_named_with_its_cause_and_the_rest_go_on(run, tmp_path):
    (tmp_path / "outside.bin").write_bytes(FLAG.tobytes())
    header, buffer = document()
    bad = {
        "cut.glb": (glb(header, buffer)[:-20], "is cut short"),
        "empty.glb": (b"", "is not a GLB"),
        "lfs.glb": ("version https://git-lfs.github.com/spec/v1", "lfs.glb is a Git LFS pointer"),
        "basis.glb": (
            glb(header | {"extensionsRequired": ["KHR_texture_basisu"]}, buffer),
            "needs KHR_texture_basisu",
        ),
        "nan.glb": (glb(*document(FLAG * np.nan)), "has coordinates that are not finite"),
        "point.glb": (glb(*document(FLAG * 0)), "has no extent"),
        "wrong.glb": (glb(header | {"accessors": []}, buffer), "is damaged"),
        "text.gltf": ("{", "not valid JSON"),
        "alone.gltf": (
            json.dumps(header | {"buffers": [{"uri": "gone.bin"}]}),
            "refers to gone.bin",
        ),
        "out.gltf": (
            json.dumps(header | {"buffers": [{"uri": "../outside.bin"}]}),
            "refers to ../",
        ),
        "far.obj": ("v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 9", "is damaged"),
        "huge.glb": (
            glb(header | {"accessors": [header["accessors"][0] | {"count": 10**10}]}, buffer),
            "has an array of 10,000,000,000",
        ),
        "words.obj": ("nothing here", "has 0 triangles"),
        "other.fbx": ("", ".fbx files are not read"),
    }
    files = {name: content for name, (content, _) in bad.items()}
    status, said, assets = run(files | {"good.glb": glb(*flag()), "._good.glb": "from a Mac"})
    assert (status, list(assets)) == (1, ["good"])
    assert [name for name, (_, cause) in bad.items() if f"{name}: {cause}" not in said] == []
    assert f"1 imported, 0 up to date, {len(bad)} failed" in said


def test_a_missing_texture_is_a_warning_until_it_arrives(run, tmp_path):
    status, said, _ = run({"flag.glb": glb(*flag("cloth.png"))})
    assert (status, "cloth.png is missing" in said) == (0, True)
    assert "1 imported" in run({"cloth.png": png()})[1]
    np.testing.assert_allclose(quarters(tmp_path / "lib"), QUARTERS, atol=2)


def test_ids_are_stems_unless_shared_and_never_change(run):
    model = glb(*flag())
    _, _, assets = run({"a/twin.glb": model, "b/twin.glb": model, "props/12/12.glb": model})
    assert {i: a["category"] for i, a in assets.items()} == {
        "a/twin": "a",
        "b/twin": "b",
        "00012": "props",
    }
    assert set(run({"12.glb": model})[2]) == {*assets, "12"}


def test_a_model_never_replaces_another_pack_s_but_an_edit_replaces_its_own(run, tmp_path):
    def heights(files, source):
        return {i: a["size_m"][2] for i, a in run(files, source=source)[2].items()}

    def tree(height):
        return {"tree.glb": glb(*document(FLAG * np.float32(height / 3)))}

    heights(tree(1), "packA")
    assert heights(tree(2), "packB") == {"tree": 1, "packB/tree": 2}
    assert heights(tree(4), "packB") == {"tree": 1, "packB/tree": 4}
    shutil.copytree(tmp_path / "packA", tmp_path / "moved", copy_function=shutil.copy)
    assert "0 imported, 1 up to date" in run({}, source="moved")[1]
    assert heights(tree(5), "moved") == {"tree": 5, "packB/tree": 4}
    assert str(tmp_path) not in (tmp_path / "lib/library.json").read_text()


def test_one_model_in_several_formats_is_imported_once(run):
    files = {"GLB/flag.glb": glb(*flag()), "OBJ/flag.obj": FLAG_OBJ, "FBX/flag.fbx": ""}
    for imported in (1, 0):
        status, said, assets = run(files if imported else {})
        assert (status, list(assets), assets["flag"]["category"]) == (0, ["flag"], "imported")
        assert f"{imported} imported" in said
        assert "2 skipped as a second format" in said
    assert list(run({"tall/flag.obj": FLAG_OBJ.replace(" 3 0", " 9 0")})[2]) == [
        "flag",
        "tall/flag",
    ]


def test_what_an_older_importer_converted_is_converted_again_under_its_id(run, tmp_path):
    run({"flag.glb": glb(*flag())})
    index = json.loads((tmp_path / "lib/library.json").read_text())
    for key in ("importer", "place", "contents", "faces_in_file"):
        del index["assets"][0]["source"][key]
    (tmp_path / "lib/library.json").write_text(json.dumps(index))
    _, said, assets = run({})
    assert ("1 imported" in said, list(assets)) == (True, ["flag"])


@pytest.mark.parametrize(
    "table",
    [
        "id,name,category,x,y,z,notes\n00007,旗,flying,,,1.5,new\nwide,,,8,1,2\n",
        '\ufeff\r\nID;Name ;Category;X;Y;Z;\r\n7;"旗";flying;;;1,5;\r\n;;;\r\nwide;;;8;1;2;\r\n',
        "sep=;\r\nid;name;category;x;y;z\r\n7;旗;flying;;;1,5\r\nwide;;;8;1;2\r\n",
    ],
)
def test_a_table_gives_names_categories_and_sizes_without_converting_again(run, tmp_path, table):
    run(dict.fromkeys(("00007.glb", "wide.glb"), glb(*flag())))
    (tmp_path / "table.csv").write_bytes(table.encode())
    _, said, assets = run({}, "--table", str(tmp_path / "table.csv"))
    assert "0 imported, 2 up to date" in said
    assert assets["00007"] == {
        "id": "00007",
        "name": "旗",
        "category": "flying",
        "size_m": [1, 0, 1.5],
        "faces": 2,
    }
    assert assets["wide"]["size_m"] == [8, 1, 2]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("id,height\na,2", "table.csv:1: the columns are ['id', 'height']"),
        ("id,z\na,-2", "table.csv:2: z: expected metres above 0"),
        ("id,z\na,1,5", "table.csv:2: has more cells"),
        ("id,z\na,1\na,2", "table.csv:3: id: a is listed twice"),
        ("id,z\nb,1", "no model has id b"),
    ],
)
def test_a_wrong_table_is_named_by_line(run, tmp_path, table, message):
    (tmp_path / "table.csv").write_text(table)
    assert message in run({"a.glb": glb(*flag())}, "--table", str(tmp_path / "table.csv"))[1]


def test_an_interrupted_import_resumes(run, monkeypatch):
    convert = importer.convert_model

    def interrupted(path, **options):
        if path.stem == "c":
            raise KeyboardInterrupt
        return convert(path, **options)

    with monkeypatch.context() as patch:
        patch.setattr(importer, "convert_model", interrupted)
        status, _, assets = run({f"{name}.glb": glb(*flag()) for name in "abcd"})
    assert (status, list(assets)) == (130, ["a", "b"])
    assert "2 imported, 2 up to date" in run({})[1]


@pytest.mark.integration
def test_dense_meshes_get_levels_in_worker_processes_and_are_read_on_use(
    run, tmp_path, monkeypatch
):
    monkeypatch.setattr(importer, "_BYTES_WORTH_A_PROCESS", 1)
    corners = trimesh.creation.icosphere(5).triangles.reshape(-1, 3).astype("f4")
    colours = np.where(corners[:, 1:2] > 0, [1, 0, 0], [0, 0, 1]).astype("f4")
    run({f"ball{n}.glb": glb(*document(corners * (n + 1), COLOR_0=colours)) for n in range(6)})
    read, read_mesh = [], library_files.read_mesh
    monkeypatch.setattr(library_files, "read_mesh", lambda *a: read.append(a) or read_mesh(*a))
    levels = read_library(tmp_path / "lib").assets[0].read_mesh().levels
    assert [len(level.triangles) for level in levels] == pytest.approx(
        [20480, 4987, 1214, 296, 72], rel=0.05
    )
    (coarse, shape), (fine, true_shape) = (
        front_view(tmp_path / "lib", "ball3", (24, 24), Look(levels_of_detail=on))
        for on in (True, False)
    )
    assert len(read) == 3
    assert (shape == true_shape).mean() > 0.97
    assert 0 < np.abs(coarse.astype(int) - fine).mean() < 8


def test_episodes_go_on_while_meshes_come_and_go(monkeypatch):
    def last_views():
        opened = read_library(FIXTURES / "library-v1")
        cases = [generate_case(index, objects=1, library=opened) for index in range(8)]
        settings = EpisodeSettings(width=64, height=64, room=4)
        played = [run_episodes([case], OraclePolicy(), settings)[0] for case in cases]
        assert {episode.reward for episode in played} == {1}
        return [episode.observations[-1].views for episode in pickle.loads(pickle.dumps(played))]

    all_at_once = last_views()
    monkeypatch.setattr(library, "_FACES_READ_AT_ONCE", 0)
    monkeypatch.setattr(library, "_FACES_KEPT", 0)
    np.testing.assert_array_equal(last_views(), all_at_once)


def test_a_library_of_version_1_opens():
    assets = read_library(FIXTURES / "library-v1").assets
    assert [(a.id, a.size, a.faces) for a in assets] == [
        ("ball", (2, 2, 2), 320),
        ("flag", (2, 0, 3), 2),
    ]
    assert len(assets[0].read_mesh().levels) == 2
    np.testing.assert_allclose(quarters(FIXTURES / "library-v1"), QUARTERS, atol=2)


def test_a_damaged_library_names_the_file(tmp_path):
    shutil.copytree(FIXTURES / "library-v1", tmp_path, dirs_exist_ok=True)
    for path in tmp_path.glob("meshes/*"):
        path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match=r"npz: the mesh of \w+\.glb cannot be read"):
        front_view(tmp_path, "flag")
    (tmp_path / "library.json").write_text('{"version": 2, "assets": []}')
    with pytest.raises(InputError, match=r"library\.json: version"):
        read_library(tmp_path)


@pytest.mark.integration
def test_the_real_models_import_and_keep_their_outline_at_any_level(tmp_path):
    assert main(["assets", "import", str(shared("meshes")), "--out", str(tmp_path)]) == 0
    assets = read_library(tmp_path).assets
    assert len(assets) == 217
    assert all(asset.read_mesh().textures for asset in assets)
    for asset in assets[::20]:
        coarse, fine = (
            front_view(tmp_path, asset.id, (12, 12), Look(levels_of_detail=on))[1]
            for on in (True, False)
        )
        assert (coarse == fine).mean() > 0.85, asset.id
