"""Files as people and their programs really save them."""

import io
import json
import struct
import unicodedata

import numpy as np
import pytest
import trimesh
from PIL import Image

from tests.helpers import case_of, thing
from vwjax.cli.main import main
from vwjax.data import read_library
from vwjax.integrations.viewing.glb import world_glb
from vwjax.synthesis.assets.wish_list import read_wishes
from vwjax.utils.pictures import read_picture

POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"


def at(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def imported(folder, *flags):
    main(["assets", "import", str(folder / "pack"), "--out", str(folder / "library"), *flags])
    return read_library(folder / "library")


def panel(path, texture):
    corners = "v 0 0 0\nv 1 0 0\nv 1 1 0\nvt 0 0\nvt 1 0\nvt 1 1\n"
    at(path).write_text(f"mtllib {path.stem}.mtl\n{corners}usemtl a\nf 1/1 2/2 3/3\n")
    path.with_suffix(".mtl").write_text(f"newmtl a\nKd 1 1 1\nmap_Kd {texture}\n")


def test_an_asset_is_named_for_what_it_is(tmp_path):
    names = {
        "oak_tree/scene": "oak tree",
        "wooden_barrel/source/model": "wooden barrel",
        "building-type-a": "building",
        unicodedata.normalize("NFD", "fenêtre"): "fenêtre",
        "कुर्सी": "कुर्सी",
    }
    for number, name in enumerate(names, start=1):
        trimesh.creation.box((number, 1, 1)).export(at(tmp_path / f"pack/{name}.glb"))
    (tmp_path / "sizes.csv").write_text("id,x\nfenêtre,350 cm\n", "utf-8")
    library = imported(tmp_path, "--table", str(tmp_path / "sizes.csv"))
    found = {
        asset.size[0]: card.entity
        for asset, card in zip(library.assets, library.cards, strict=True)
    }
    assert found == dict(zip((1, 2, 3, 3.5, 5), names.values(), strict=True))


def test_a_texture_is_found_elsewhere_in_the_folder_unless_that_is_ambiguous(tmp_path, capsys):
    panel(tmp_path / "pack/obj/banner.obj", r"D:\art\texture\Atlas.png")
    panel(tmp_path / "pack/obj/poster.obj", "atlas.png")
    for folder, colour in (("old", (200, 0, 0)), ("texture", (0, 200, 0))):
        Image.new("RGB", (4, 4), colour).save(at(tmp_path / f"pack/{folder}/atlas.png"))
    banner, poster = (each.read_mesh().textures for each in imported(tmp_path).assets)
    assert banner[0][0, 0].tolist() == [0, 200, 0] and not len(poster)
    assert "could be any of old/atlas.png, texture/atlas.png" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["anvil.obj", "anvil.mtl", "paint.png", "other.gltf"])
def test_a_git_lfs_pointer_is_named_as_one(tmp_path, capsys, name):
    panel(tmp_path / "pack/anvil.obj", "paint.png")
    (tmp_path / "pack" / name).write_text(POINTER)
    assert main(["assets", "import", str(tmp_path / "pack"), "--out", str(tmp_path / "library")])
    assert f"{name} is a Git LFS pointer" in capsys.readouterr().err


def test_a_flat_object_is_exported_with_a_scale_that_can_be_inverted():
    data = world_glb(case_of([thing("poster", 5, 5, size=(1, 0, 1))]))
    header = json.loads(data[20 : 20 + struct.unpack("<I", data[12:16])[0]])
    assert all(header["nodes"][0]["scale"])


def test_sixteen_bit_grey_keeps_its_shades():
    Image.fromarray(np.array([[0, 0x8000, 0xFFFF]], np.uint16)).save(png := io.BytesIO(), "png")
    assert read_picture(png)[0, :, 0].tolist() == [0, 128, 255]


@pytest.mark.parametrize(
    "text",
    [
        "Our props, by name and size,\n,\nName,Size\nwell,1.5 m\ncart,2m\nTotal,3.5\n",
        "sep=;\nProps, 2026\nname;size\nwell;1,5 m\ncart;200 cm\n",
        "```csv\nname,size\nwell,1.5\ncart,2\n```\n",
    ],
)
def test_a_title_units_and_a_row_of_totals_are_read_as_they_are_meant(tmp_path, text):
    (tmp_path / "list.csv").write_text(text)
    found = {wish.id: wish.longest_side for wish in read_wishes(tmp_path / "list.csv")}
    assert found == {"well": 1.5, "cart": 2}
