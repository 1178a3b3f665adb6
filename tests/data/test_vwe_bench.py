import json
import shutil
from contextlib import contextmanager

import numpy as np
import pytest

from tests.data import vwe_layout
from tests.helpers import real_case, shared
from tests.wire import HubRepository, serving
from vwjax import InputError
from vwjax.agent import EpisodeSettings, OraclePolicy, run_episodes
from vwjax.cli.main import main
from vwjax.data import open_dataset
from vwjax.data.dataset_check import placement_differences
from vwjax.data.dataset_stats import dataset_stats
from vwjax.data.datasets import vwe_assets
from vwjax.data.datasets.actors import actors_of, read_actors
from vwjax.data.datasets.parquet import Trajectories
from vwjax.utils.files import read_json, write_json


def test_every_split_gives_cases_that_the_oracle_solves(vwe):
    dataset = open_dataset(vwe)
    assert dataset.splits == ("sft", "rl", "rl-val", "test")
    cases = [case for split in dataset.splits for case in dataset.cases(split)]
    assert [case.query_type for case in cases[2:5]] == [
        "precise_edit",
        "theme_elements",
        "precise_edit",
    ]
    verified = [case for case in cases if case.route == "verified"]
    assert all(case.fixed_cameras is not None for case in verified)
    settings = EpisodeSettings(rules="vwe", width=32, height=32, room=2)
    assert [each.reward for each in run_episodes(verified, OraclePolicy(), settings)] == [1] * 4


def test_cards_and_item_infos_are_joined_by_id(vwe):
    library = open_dataset(vwe).library
    asset, card = library.assets[1], library.cards[1]
    assert (asset.name, asset.size, card.entity) == ("木桶01", (0.8, 0.8, 1), "木桶")
    assert card.document.splitlines()[0] == "资产名称:木桶01"
    assert library.query_prefix == "Instruct: 找资产\n[实体] "
    assert len(asset.read_mesh().levels[0].triangles) == 12


def test_stats_find_a_seed_world_that_two_splits_share(vwe):
    stats = dataset_stats(open_dataset(vwe))
    assert (stats["assets"], stats["kinds"], stats["worlds"]) == (4, 3, 3)
    assert (stats["queries"]["precise_edit"], stats["worlds_shared_between_splits"]) == (4, 0)
    perturbed = vwe_layout.world(0)
    perturbed["自然元件"]["树木"].pop()
    write_json(vwe / "data/sft/004/init_map.json", perturbed)
    assert dataset_stats(open_dataset(vwe))["worlds_shared_between_splits"] == 1


@contextmanager
def on_the_hub(folder, monkeypatch):
    with serving(hub := HubRepository(folder)) as url:
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", url)
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(folder.parent / "hub"))
        yield hub


def test_missing_tables_come_from_the_authors_or_are_an_error(vwe, monkeypatch, caplog):
    tables = {}
    for name in (vwe_assets.CARDS, vwe_assets.ITEM_INFOS, vwe_assets.PREFIXES):
        (path,) = vwe.rglob(name)
        tables[f"/{path.relative_to(vwe)}"] = path.read_bytes()
        path.unlink()
    with on_the_hub(vwe, monkeypatch), serving(lambda _, path, __: (200, tables[path])) as github:
        for source in (vwe, "hf://lab/bench"):
            with pytest.raises(InputError, match=r"has no assets.*asset_cards\.jsonl"):
                open_dataset(source).case("test", "004")
        monkeypatch.setattr(vwe_assets, "AUTHORS_DATASET", "hf://lab/bench")
        monkeypatch.setattr(vwe_assets, "AUTHORS_FILES", github)
        monkeypatch.setattr("vwjax.data.datasets.locations._LONG_BYTES", 1)
        monkeypatch.setattr("vwjax.data.datasets.locations._LINE_EVERY_S", -1)
        library = (case := open_dataset("hf://lab/bench").case("test", "004")).library
        caplog.clear()
        library.meshes_for(case.world)
    assert len(library.assets) == 4 and library._faces[0] == 10
    assert [line.split()[:2] for line in caplog.messages] == [
        ["Downloading", "2"],
        *[["Downloaded", "0"]] * 2,
    ]


def test_only_the_split_and_meshes_in_use_come_from_the_hub(vwe, monkeypatch):
    with on_the_hub(vwe, monkeypatch) as hub:
        case = open_dataset("hf://lab/bench").case("test", "004")
        assert not case.library.meshes_for(case.world).stand_in[1]
        assert sorted(name[-9:] for name in hub.downloaded if "glb" in name) == [
            "00001.glb",
            "00003.glb",
        ]
        assert not [name for name in hub.downloaded if name.startswith(("data/sft", "data/rl"))]
        with pytest.raises(
            InputError, match="hf://lab/other: it could not be downloaded from the Hub"
        ):
            open_dataset("hf://lab/other")


def test_sft_trajectories_keep_every_turn_and_the_place_of_their_images(vwe, tmp_path):
    system, (first, second) = Trajectories(vwe / "data/sft_packed/train.parquet").read(0)
    assert (system, first.seen, first.images, second.reply) == (
        "Build.",
        "建一个营地",
        [],
        "<think>好</think>好了",
    )
    assert (second.seen, second.images_at, len(second.images)) == ("图完", 1, 5)
    vwe_layout.write_parquet(tmp_path / "short.parquet", [vwe_layout.trajectory(marks=4)])
    with pytest.raises(InputError, match=r"short\.parquet: row 0: images: more than"):
        Trajectories(tmp_path / "short.parquet").read(0)


def test_check_names_each_bad_file_and_goes_on(vwe, capsys):
    assert main(["data", "check", str(vwe), "--meshes"]) == 0
    assert capsys.readouterr().out == "Cases read: 7. Errors: 0. Notes: 0.\n"
    (vwe / "data/sft/004/init_map.json").write_text("{")
    write_json(vwe / "data/test/004/query.json", vwe_layout.precise(7))
    shutil.rmtree(vwe / "data/test/005")
    (vwe / "data/rl/test.parquet").write_text("version 1")
    (vwe / "render_in_blender/assets/models/clone/00002/00002.glb").write_text("x")
    with (vwe / "assets_retrieval/data/asset_cards.jsonl").open("a") as cards:
        cards.write('{"asset_id": "9"}\n')
    assert main(["data", "check", str(vwe), "--meshes"]) == 1
    said = capsys.readouterr().out
    for expected in (
        "sft/004/init_map.json: not valid JSON",
        "test/004/query.json: verification_criteria: one is",
        "test/index.json: lists cases that have no folder: 005",
        "test.parquet: not a readable parquet file",
        "00002.glb: ",
        "asset_cards.jsonl:5: meta is missing",
        "Cases read: 4. Errors: 6.",
    ):
        assert expected in said


def test_the_real_case_is_placed_as_its_pcg_scene_is():
    dataset = open_dataset(shared("vwe-sample"))
    (case,), theirs = dataset.cases("test"), read_actors(read_json(real_case() / "pcg_scene.json"))
    # Its map has no `rotate`, so the released renderer turns these two as well.
    assert list(placement_differences(case, theirs)) == [
        "2 actors face another way in the map: 主题01巨石阵01"
    ]
    ours = read_actors(actors_of(case, case.world))
    assert len(ours) == len(theirs) == 19
    assert np.allclose(
        *(sorted(each["pos"] for each in side) for side in (ours, theirs)), atol=0.005
    )
    names = {asset.id: asset.name for asset in dataset.library.assets}
    assert (len(names), names["01867"]) == (40, "方形地块09")


def test_a_folder_of_nothing_is_refused(tmp_path):
    (tmp_path / "notes.json").write_text(json.dumps({}))
    with pytest.raises(InputError, match="not a dataset"):
        open_dataset(tmp_path)
