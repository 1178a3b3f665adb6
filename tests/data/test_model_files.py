"""Each feature of glTF and OBJ gives the shape and picture that its specification describes."""

import DracoPy
import meshopt
import numpy as np
import pytest

from tests.data.importing import FLAG_OBJ, front_view, quarters, run_import  # noqa: F401
from tests.data.models import FLAG, FLAG_UV, QUARTERS, document, flag, glb, png
from tests.render.scenes import needs_native
from vwjax.data import read_library
from vwjax.data.importing import model_file

GREEN = QUARTERS[0, 1]


def primitive_of(header):
    return header["meshes"][0]["primitives"][0]


def skinned():
    """Its armature is in centimetres, and its second joint has been raised by a metre."""
    joints = np.zeros((6, 4), "u1")
    joints[:, 0] = FLAG[:, 1] > 0
    weights = np.tile(np.float32([1, 0, 0, 0]), (6, 1))
    binds = np.tile(np.diag(np.float32([100, 100, 100, 1])).ravel(), (2, 1))
    armature = {"scale": [0.01] * 3, "children": [1, 2, 3]}
    nodes = [armature, {"mesh": 0, "skin": 0}, {}, {"translation": [0, 100, 0]}]
    header, buffer = document(FLAG, nodes, JOINTS_0=joints, WEIGHTS_0=weights, _binds=binds)
    return header | {"skins": [{"joints": [2, 3], "inverseBindMatrices": 3}]}, buffer


def sparse():
    header, buffer = document(_values=np.float32([[0, 7, 0]]), _places=np.uint16([[5]]))
    places = {"bufferView": 2, "componentType": 5123}
    header["accessors"][0]["sparse"] = {"count": 1, "indices": places, "values": {"bufferView": 1}}
    return header, buffer


def morphed():
    header, buffer = document(_target=FLAG * np.float32([0, 2, 0]))
    primitive_of(header)["targets"], header["meshes"][0]["weights"] = [{"POSITION": 1}], [0.5]
    return header, buffer


def in_mode(mode, order):
    header, buffer = document(FLAG[order])
    primitive_of(header)["mode"] = mode
    return header, buffer


def instanced():
    instancing = {"EXT_mesh_gpu_instancing": {"attributes": {"TRANSLATION": 1, "SCALE": 2}}}
    nodes = [{"mesh": 0, "scale": [2, 1, 1], "extensions": instancing}]
    shifts, scales = np.float32([[0, 0, 0], [3, 0, 0]]), np.float32([[1, 1, 1], [1, 2, 1]])
    return document(FLAG, nodes, _shifts=shifts, _scales=scales)


def quantised():
    header, buffer = document((FLAG / 3 * 32767).astype("i2"), [{"mesh": 0, "scale": [3] * 3}])
    header["accessors"][0]["normalized"] = True
    return header | {"extensionsRequired": ["KHR_mesh_quantization"]}, buffer


def two_scenes():
    header, buffer = document(FLAG, [{"mesh": 0, "scale": [9] * 3}, {"mesh": 0}])
    return header | {"scenes": [{"nodes": [0]}, {"nodes": [1]}], "scene": 1}, buffer


@pytest.mark.parametrize(
    ("model", "width", "height", "area"),
    [
        (skinned(), 2, 4, 8),
        (sparse(), 2, 7, 10),
        (morphed(), 2, 6, 12),
        (in_mode(6, [0, 1, 2, 5]), 2, 3, 6),
        (in_mode(5, [0, 1, 5, 2]), 2, 3, 6),
        (instanced(), 10, 6, 36),
        (quantised(), 2, 3, 6),
        (two_scenes(), 2, 3, 6),
    ],
    ids=["skin", "sparse", "morph", "fan", "strip", "instances", "quantised", "scenes"],
)
def test_gltf_geometry(run, tmp_path, model, width, height, area):
    status, said, assets = run({"flag.glb": glb(*model)})
    assert status == 0, said
    assert assets["flag"]["size_m"] == pytest.approx([width, 0, height], abs=1e-3)
    assert area_facing_front(tmp_path) == pytest.approx(area, rel=1e-3)


def area_facing_front(tmp_path):
    (asset,) = read_library(tmp_path / "lib").assets
    first, second, third = (asset.read_mesh().levels[0].triangles * asset.size).swapaxes(0, 1)
    areas = np.cross(second - first, third - first)[:, 1] / 2
    assert (areas >= -1e-9).all()
    return areas.sum()


def with_material(model, **material):
    header, buffer = model
    header["materials"][0] |= material
    return header, buffer


def wrapped(mode, uv):
    header, buffer = flag(uv=uv.astype("f4"))
    header["textures"][0]["sampler"], header["samplers"] = 0, [{"wrapS": mode, "wrapT": mode}]
    return header, buffer


def normalised_uv():
    header, buffer = flag(uv=(FLAG_UV * 65535).astype("u2"))
    header["accessors"][1]["normalized"] = True
    return header, buffer


def packed(name, model, data):
    """The model with `data` for a last buffer view, and the extension as required."""
    header, buffer = model
    header["bufferViews"].append({"buffer": 0, "byteOffset": len(buffer), "byteLength": len(data)})
    header["buffers"][0]["byteLength"] += len(data)
    return header | {"extensionsRequired": [name]}, buffer + data


def draco():
    data = DracoPy.encode(FLAG, np.arange(6).reshape(2, 3), tex_coord=FLAG_UV.astype(float))
    ids = {a["num_components"]: a["unique_id"] for a in DracoPy.decode(data).attributes}
    header, buffer = packed("KHR_draco_mesh_compression", flag(), data)
    compression = {"bufferView": 3, "attributes": {"POSITION": ids[3], "TEXCOORD_0": ids[2]}}
    primitive_of(header)["extensions"] = {"KHR_draco_mesh_compression": compression}
    for accessor in header["accessors"]:
        del accessor["bufferView"]
    return header, buffer


def meshopt_packed():
    data = meshopt.encode_gltf_buffer(FLAG, "ATTRIBUTES")
    header, buffer = packed("EXT_meshopt_compression", flag(), data)
    compression = header["bufferViews"].pop() | {"byteStride": 12, "count": 6, "mode": "ATTRIBUTES"}
    header["buffers"].append({"byteLength": 72})
    header["bufferViews"][0] |= {
        "buffer": 1,
        "extensions": {"EXT_meshopt_compression": compression},
    }
    return header, buffer


GLOSSY = {"KHR_materials_pbrSpecularGlossiness": {"diffuseTexture": {"index": 0}}}
SECOND_SET = {"baseColorTexture": {"index": 0, "texCoord": 1}}
BLACK = {"baseColorFactor": [0, 0, 0, 1]}
NO_ALPHA = np.dstack([QUARTERS, np.zeros((2, 2), "u1")])
PICTURES = {
    "glossy": (with_material(flag(), pbrMetallicRoughness={}, extensions=GLOSSY), QUARTERS),
    "emissive": (
        with_material(
            flag(), pbrMetallicRoughness=BLACK, emissiveFactor=[1] * 3, emissiveTexture={"index": 0}
        ),
        QUARTERS,
    ),
    "second uv set": (
        document(material=SECOND_SET, image=png(), TEXCOORD_0=FLAG_UV * 0, TEXCOORD_1=FLAG_UV),
        QUARTERS,
    ),
    "normalised uv": (normalised_uv(), QUARTERS),
    "clamp": (wrapped(33071, FLAG_UV * 10 - 4.5), QUARTERS),
    "mirror": (wrapped(33648, FLAG_UV + np.array([1, 2])), QUARTERS[:, ::-1]),
    "repeat": (wrapped(10497, FLAG_UV + np.array([1.5, 2])), QUARTERS[:, ::-1]),
    "opaque, whatever its alpha": (flag(png(NO_ALPHA)), QUARTERS),
    "draco": (draco(), QUARTERS),
    "meshopt": (meshopt_packed(), QUARTERS),
}


@pytest.mark.parametrize("name", PICTURES)
def test_gltf_pictures(run, tmp_path, name):
    model, expected = PICTURES[name]
    status, said, _ = run({"flag.glb": glb(*model)})
    assert status == 0, said
    np.testing.assert_allclose(quarters(tmp_path / "lib"), expected, atol=2)


def leaf():
    """A green disc on clear black, which covers a quarter of pi times 0.64 of its card."""
    rows, columns = np.mgrid[-1:1:256j, -1:1:256j]
    return png(((np.hypot(rows, columns) < 0.8)[..., None] * [*GREEN, 255]).astype("u1"))


@pytest.mark.parametrize("backend", [pytest.param("native", marks=needs_native), "xla"])
@pytest.mark.parametrize("mode", ["MASK", "BLEND"])
def test_a_leaf_card_shows_its_leaf_alone_and_keeps_its_size(run, tmp_path, mode, backend):
    cut, whole = (glb(*with_material(flag(leaf()), alphaMode=m)) for m in (mode, "OPAQUE"))
    assert run({"leaf.glb": cut, "card.glb": whole})[2]["leaf"]["size_m"] == [2, 0, 3]
    (image, covered), (card, on_card) = (
        front_view(tmp_path / "lib", name, (128, 128), backend=backend) for name in ("leaf", "card")
    )
    is_leaf = on_card & (card[..., 1] > 100)
    assert 0.4 < is_leaf.sum() / on_card.sum() < 0.6
    assert (covered != is_leaf).sum() < 0.05 * is_leaf.sum()
    np.testing.assert_allclose(image[covered] / 0.88, [GREEN] * covered.sum(), atol=3)


def test_many_leaves_share_a_budget_of_triangles_and_keep_their_area(run, tmp_path, monkeypatch):
    monkeypatch.setattr(model_file, "_MOST_CUT_OUT_FACES", 300)
    _, _, assets = run({"leaf.glb": glb(*with_material(flag(leaf()), alphaMode="MASK"))})
    assert assets["leaf"]["faces"] <= 302
    assert area_facing_front(tmp_path) == pytest.approx(6 * np.pi / 4 * 0.64, rel=0.1)


@pytest.mark.parametrize(
    "glass",
    [
        {"alphaMode": "BLEND", "pbrMetallicRoughness": {"baseColorFactor": [0, 0, 0, 0.2]}},
        {"extensions": {"KHR_materials_transmission": {"transmissionFactor": 0.9}}},
    ],
)
def test_glass_hides_nothing_and_is_pale_where_it_is_all_there_is(run, tmp_path, glass):
    header, buffer = with_material(document(material=BLACK), **glass)
    run({"flag.glb": glb(header, buffer)})
    assert (quarters(tmp_path / "lib") > 160).all()
    header, buffer = flag()
    header["materials"].append(glass)
    header["meshes"].append({"primitives": [primitive_of(header) | {"material": 1}]})
    header["nodes"] = [{"mesh": 0, "children": [1]}, {"mesh": 1, "translation": [0, 0, 0.01]}]
    run({"flag.glb": glb(header, buffer)})
    np.testing.assert_allclose(quarters(tmp_path / "lib"), QUARTERS, atol=2)


@pytest.mark.parametrize(
    ("outline", "area"),
    [
        ([(0, 0), (1, 0), (1, 2), (2, 2), (2, 0), (4, 0), (4, 3), (0, 3)], 10),
        ([(0, 0), (2, 1), (4, 0), (2, 3)], 4),
    ],
    ids=["doorway", "dart"],
)
def test_a_concave_obj_face_keeps_its_notch_from_whichever_corner_it_starts(
    run, tmp_path, outline, area
):
    vertices = "".join(f"v {x} {y} 0\n" for x, y in outline)
    for start in range(len(outline)):
        corners = np.roll(np.arange(len(outline)), start) - len(outline)
        run({"wall.obj": f"{vertices}\tf {' '.join(map(str, corners))} # a wall{' ' * start}"})
        assert area_facing_front(tmp_path) == pytest.approx(area)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("map_Kd -bm 1 -s 1 1 1 my cloth.png", QUARTERS),
        ("map_Kd -s 0.5 1 1 -o 0.5 0 0 my cloth.png", QUARTERS[:, [1, 1]]),
        ("map_Kd -clamp on -s 10 10 -o -4.5 -4.5 my cloth.png", QUARTERS),
    ],
)
def test_an_mtl_in_a_subfolder_finds_its_texture_and_applies_its_options(
    run, tmp_path, line, expected
):
    model = FLAG_OBJ.replace("my flag.mtl", "first.mtl art/second.mtl").replace("cloth", "cloth 2")
    files = {"flag.obj": model, "first.mtl": "newmtl cloth 1\nKd 0 0 0", "art/my cloth.png": png()}
    _, said, _ = run(files | {"art/second.mtl": f"# a comment\nnewmtl cloth 2\n  {line}"})
    assert "missing" not in said
    np.testing.assert_allclose(quarters(tmp_path / "lib"), expected, atol=2)


def test_an_obj_leaf_is_cut_out_by_its_alpha_map(run, tmp_path):
    material = "newmtl cloth\nmap_Kd leaf.png\nmap_d leaf.png"
    run({"flag.obj": FLAG_OBJ, "my flag.mtl": material, "leaf.png": leaf()})
    assert area_facing_front(tmp_path) == pytest.approx(6 * np.pi / 4 * 0.64, rel=0.02)
