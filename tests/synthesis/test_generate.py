"""`vwjax assets generate`, with the real encoder, and with Gemini and Hunyuan3D at the wire."""

import base64
import io
from contextlib import contextmanager

import numpy as np
import pytest
import trimesh
from PIL import Image

from tests.wire import chat_model, serving
from vwjax.cli.main import main
from vwjax.data import builtin_library, read_library
from vwjax.data.portraits import turntable
from vwjax.synthesis.assets.likeness import cut_out
from vwjax.synthesis.assets.wish_list import read_wishes

pytestmark = pytest.mark.usefixtures("keys")

LIBRARY = builtin_library()
FAILURE = 404, {"text": "NETWORK ERROR DUE TO HIGH TRAFFIC.", "error_code": 1}


def asset(name):
    return LIBRARY.assets[LIBRARY.index_of_name[name]]


def glb(name):
    surface = asset(name).read_mesh().levels[0]
    corners = (surface.triangles * np.array(asset(name).size)).reshape(-1, 3)[:, [0, 2, 1]]
    faces = np.arange(len(corners)).reshape(-1, 3)[:, ::-1]
    colours = 255 * (surface.colours.reshape(-1, 3) / 255) ** 2.2
    return trimesh.Trimesh(
        corners, faces, vertex_colors=colours.astype(np.uint8), process=False
    ).export(file_type="glb")


def png(name):
    Image.fromarray(turntable(LIBRARY, asset(name), [20] * 6, 224)[0]).save(
        file := io.BytesIO(), "png"
    )
    return file.getvalue()


@contextmanager
def services(drawn, modelled):
    """Gives the flags that name them, and the list of what they were paid for. `modelled` maps the
    name of what a picture shows to that of its mesh."""
    paid, pictures = [], {name: png(name) for name in drawn}

    def gemini(method, path, body):
        if method == "GET":
            return 200, {"name": "models/m"}
        assert path.endswith("/models/m:generateContent")
        assert body["generationConfig"]["responseModalities"] == ["IMAGE"]
        prompt = body["contents"][0]["parts"][0]["text"]
        paid.append(name := next((each for each in drawn if each in prompt), None))
        if name is None:
            return 200, {"candidates": [{"finishReason": "IMAGE_SAFETY"}]}
        part = {
            "inlineData": {
                "mimeType": "image/png",
                "data": base64.b64encode(pictures[name]).decode(),
            }
        }
        return 200, {
            "candidates": [{"content": {"role": "model", "parts": [{"text": "Here."}, part]}}]
        }

    def hunyuan(method, path, body):
        if method == "GET":
            return (200, {"status": "processing"}) if path.startswith("/status/") else (404, {})
        assert path == "/generate" and body.keys() == {"image", "seed", "texture", "type"}
        sent = np.asarray(Image.open(io.BytesIO(base64.b64decode(body["image"]))))
        (name,) = (
            n
            for n, each in pictures.items()
            if np.array_equal(sent[..., :3], Image.open(io.BytesIO(each)))
        )
        assert sent[0, 0, 3] == 0 and 0.02 < (sent[..., 3] == 255).mean() < 0.8
        paid.append(f"mesh of {name}")
        return (200, glb(modelled[name])) if name in modelled else FAILURE

    with serving(gemini) as painter, serving(hunyuan) as modeller:
        yield ["--image-model", f"gemini:m@{painter}", "--mesh-server", modeller], paid


def generate(folder, rows, *flags):
    (folder / "list.csv").write_text(rows)
    return main(
        ["assets", "generate", str(folder / "list.csv"), "--out", str(folder / "lib"), *flags]
    )


@pytest.mark.integration
def test_it_filters_resumes_and_pays_for_nothing_twice(tmp_path, capsys):
    (tmp_path / "my tent.png").write_bytes(png("tent"))
    rows = "name,size,z,image\nwindmill,,8,\ncottage,5,,\npine,6,,\ndragon,9,,\n"
    rows += "shelter,2,,my tent.png\n"
    modelled = {"windmill": "windmill", "cottage": "cactus", "tent": "tent"}
    with services(["windmill", "cottage", "pine", "tent"], modelled) as (flags, paid):
        assert generate(tmp_path, rows, *flags) == 1
        said = capsys.readouterr().out
        assert "cottage: rejected" in said and "dragon: failed" in said and "IMAGE_SAFETY" in said
        assert "2 added, 1 rejected, 2 failed" in said and "--enable_tex" in said
        paid.clear()
        modelled["pine"] = "pine"
        assert generate(tmp_path, rows.replace("dragon,9,,\n", ""), *flags) == 0
        assert paid == ["mesh of pine"]
    made = read_library(tmp_path / "lib")
    assert [(a.id, a.card.entity, max(a.size)) for a in made.assets] == [
        ("pine", "pine", 6),
        ("shelter", "shelter", 2),
        ("windmill", "windmill", 8),
    ]
    # With every picture and mesh at hand, it needs no service.
    assert generate(tmp_path, "name,size\ncottage,5\n", "--least-likeness", "-1") == 0
    assert len(read_library(tmp_path / "lib").assets) == 4
    # Neither a rejected second try nor another spelling takes an accepted asset away.
    assert generate(tmp_path, "name,size\ncottage,5\n") == 0
    assert generate(tmp_path, "name,size\nCottage,5\n") == 2
    assert len(read_library(tmp_path / "lib").assets) == 4
    for mesh in (tmp_path / "lib/generated").glob("*.glb"):
        mesh.write_bytes(mesh.read_bytes()[:100])
    with services(["pine"], modelled) as (flags, paid):
        assert generate(tmp_path, "name,size\npine,6\n", *flags) == 0 and paid == ["mesh of pine"]


def test_a_users_cut_out_is_kept_and_white_inside_a_subject_is_not_background(tmp_path):
    pixels = np.full((9, 9, 4), 255, np.uint8)
    pixels[2:7, 2:7, :3], pixels[4, 4] = 0, 255
    Image.fromarray(pixels).save(path := tmp_path / "a.png")
    assert (cut_out(path)[..., 3] > 0).sum() == 25
    pixels[0, 0, 3] = 7
    Image.fromarray(pixels).save(path)
    np.testing.assert_array_equal(cut_out(path), pixels)


def test_a_row_may_bring_its_mesh_and_a_model_gives_its_size_and_card(tmp_path):
    def describe(sent):
        if "longest_side_m" in sent.schema["properties"]:
            return {"longest_side_m": 3.5}
        return {
            "entity": "well",
            "colour": "grey",
            "material": "stone",
            "style": "",
            "caption": "A well.",
        }

    (tmp_path / "well.glb").write_bytes(glb("well"))
    with chat_model("gemini", describe) as (model, seen):
        for _ in range(2):
            assert generate(tmp_path, "name;mesh\nOld well;well.glb\n", "--describer", model) == 0
    (made,) = read_library(tmp_path / "lib").assets
    assert (made.id, max(made.size), made.card.written_by, len(seen)) == (
        "old-well",
        3.5,
        "gemini:m",
        2,
    )


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("name\nwell\n", "list.csv:2: it has no size"),
        ("name,size\nwell,big\n", "list.csv:2: size: expected metres"),
        ("name,size\nwell,1\nWell,2\n", "list.csv:3: well is listed twice"),
        ("name,size,image\nwell,1,gone.png\n", "gone.png: no such file"),
        ("name,size,image\nwell,1,list.csv\n", "not a picture"),
        ("thing,size\nwell,1\n", "expected name and any of"),
    ],
)
def test_a_fault_in_the_list_stops_it_before_any_service_is_called(tmp_path, capsys, rows, message):
    assert generate(tmp_path, rows) == 2
    assert message in capsys.readouterr().err


def test_a_name_is_the_same_however_its_accents_and_spaces_were_typed(tmp_path):
    (tmp_path / "list.csv").write_text("name\ncafe\u0301\u00a0 table\n", "utf-8")
    (wish,) = read_wishes(tmp_path / "list.csv")
    assert (wish.id, wish.row.name) == ("café-table", "café table")
