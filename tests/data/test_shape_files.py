"""Making shapes from meshes, keeping them, and finding a folder's library again."""

import json
import shutil

import numpy as np
import pytest
import trimesh
from PIL import Image

from tests.helpers import FIXTURES, Scripted, call, json_lines
from vwjax.agent import EpisodeSettings, run_episodes, write_episode
from vwjax.cli.main import main
from vwjax.data import Library, generate_case, read_case, read_library, shape_files
from vwjax.data.variants import benchmark_library
from vwjax.data.voxelising import shape_of
from vwjax.render.meshes import fit_to_unit_box
from vwjax.sim import stack_worlds
from vwjax.sim.shapes import COLUMNS, TOP

BOX = trimesh.creation.box().triangles


def volume(triangles):
    columns = shape_of(fit_to_unit_box(np.array(triangles)), np.ones(3)).columns.astype(int)
    return (columns[..., 1] - columns[..., 0]).clip(0).sum() / (COLUMNS**2 * TOP)


@pytest.mark.parametrize(
    "triangles",
    [BOX, BOX[:, ::-1], np.vstack([BOX, BOX[:, ::-1]]), BOX[BOX[..., 2].max(1) > 0]],
    ids=["closed", "inside out", "two-sided", "with no floor"],
)
def test_a_building_is_solid_however_its_mesh_was_made(triangles):
    assert volume(triangles) > 0.99


def test_an_open_crate_is_hollow_and_a_ball_has_its_volume():
    assert 0.02 < volume(BOX[BOX[..., 2].min(1) < 0]) < 0.08
    assert volume(trimesh.creation.icosphere(4).triangles) == pytest.approx(np.pi / 6, rel=0.02)


def test_a_single_flat_triangle_has_a_shape():
    shape = shape_of(fit_to_unit_box(np.array([[(0, 0, 0), (1, 0, 0), (0, 1, 0.0)]])), np.ones(3))
    assert not shape.probes[:, 2:].any() and shape.centre[0] == pytest.approx(-1 / 6, abs=0.02)


def fresh_table(folder):
    shape_files._in_use.clear()
    return read_library(folder).shapes.table()


@pytest.mark.parametrize("is_writable", [True, False])
def test_a_stored_library_gets_its_shapes_once(is_writable, tmp_path, monkeypatch):
    folder = tmp_path / "library"
    shutil.copytree(FIXTURES / "library-v1", folder, ignore=shutil.ignore_patterns("shapes"))
    folder.chmod(0o755 if is_writable else 0o555)
    made = fresh_table(folder)
    files = list((folder if is_writable else tmp_path / "cache").glob("shapes/*.npz"))
    assert files and (folder / "shapes").exists() == is_writable

    files[0].write_bytes(b"damaged")
    assert np.array_equal(fresh_table(folder).columns, made.columns)
    monkeypatch.setattr(shape_files, "shape_of", None)
    assert np.array_equal(fresh_table(folder).columns, made.columns)


def test_variants_of_one_mesh_share_a_shape():
    library = benchmark_library()
    oaks = [n for n, card in enumerate(library.cards) if card.entity == "oak"]
    assert len(oaks) > 8 and len({library.shapes.shape_of(n) for n in oaks}) <= 2


def test_worlds_of_two_libraries_are_not_batched_together():
    with pytest.raises(ValueError, match="share a library"):
        stack_worlds([generate_case(0, library=each).world for each in (None, benchmark_library())])


@pytest.mark.parametrize("kind", ["built in", "stored", "in memory"])
def test_an_episodes_folder_remembers_its_library(kind, tmp_path, capsys):
    library = {
        "built in": benchmark_library(),
        "stored": read_library(FIXTURES / "dataset-v3"),
        "in memory": Library(benchmark_library().assets[:40]),
    }[kind]
    case, folder = generate_case(1, library=library), tmp_path / "episode"
    name = next(each.name for each in library.assets if not each.exempt)
    adds = call("asset_add", asset=name, x=5, y=5) * 2
    write_episode(run_episodes([case], Scripted(adds), EpisodeSettings(views=()))[0], folder)
    assert not (again := read_case(folder)).library.lacks_mesh(again.world).any()

    def scored_and_drawn(*flags):
        assert main(["score", str(folder), "--json", *flags]) == 0
        (record,) = json_lines(capsys.readouterr().out)
        out = tmp_path / f"views-{len(flags)}"
        assert main(["render", str(folder), "--out", str(out), "--size", "96x64", *flags]) == 0
        capsys.readouterr()
        return record, np.array(Image.open(out / "front.png"))

    (own, meshes), (other, boxes) = scored_and_drawn(), scored_and_drawn("--data", "generated")
    assert (own["judged_as_boxes"], own["collision_pass"]) == (0, False)
    assert other["judged_as_boxes"] >= 6 and (meshes != boxes).any()


def test_a_folder_whose_library_has_gone_says_so(tmp_path, capsys):
    folder = shutil.copytree(FIXTURES / "case", tmp_path / "case")
    (folder / "assets.json").write_text(json.dumps({"version": 1, "data": "../moved"}))
    assert main(["render", str(folder), "--out", str(tmp_path / "views")]) == 2
    assert "assets.json: data: ../moved is no longer there" in capsys.readouterr().err
