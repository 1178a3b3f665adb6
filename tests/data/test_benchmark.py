import json
import shutil
from pathlib import Path

import pytest

from tests.data import benchmark_checks as checks
from tests.helpers import FIXTURES, map_of, write_folder
from vwjax import InputError
from vwjax.cli.main import main
from vwjax.data import open_dataset
from vwjax.data.dataset_stats import dataset_stats
from vwjax.data.procedural.kinds import kinds
from vwjax.data.query_types import TYPE_NAMES
from vwjax.data.variants import procedural_assets

LIBRARY = str(FIXTURES / "library-v1")


@pytest.fixture(scope="module")
def cases(dataset):
    return checks.every_case(dataset)


def test_every_kind_has_variants_with_names_and_cards_of_their_own():
    assets = procedural_assets(3 * len(kinds()), seed=1)
    assert len(kinds()) >= 120 and len({kind.category for kind in kinds().values()}) == 20
    assert len({asset.name for asset in assets}) == len(assets)
    assert all(
        asset.card.entity in asset.name and asset.card.colour in asset.card.caption
        for asset in assets
    )
    shapes = {
        kind.painted(dict.fromkeys(("*", "**", "+"), (0, 0, 0)))[0].round(3).tobytes()
        for kind in kinds().values()
    }
    assert len(shapes) == len(kinds())


def test_seed_worlds_pass_strict(dataset):
    checks.assert_worlds_pass_strict(dataset)


@pytest.mark.integration
def test_the_oracle_scores_1_and_doing_nothing_0(cases):
    assert {case.query_type for case in cases} == set(TYPE_NAMES)
    assert all(case.query.get("rubric") for case in cases if case.is_judged)
    # A seed world's constructions share their steps, so one of each type is enough.
    built = {(c.seed_world, c.query_type): c for c in cases if c.route == "generate"}
    small = [c for c in cases if c.route != "generate" and c.world.capacity < 100]
    checks.assert_oracle_scores_1_and_idling_0([*small, *built.values()])


def test_a_precise_edit_has_one_reading(cases):
    verified = [case for case in cases if case.route == "verified"]
    for case in verified:
        checks.assert_words_pick_out_the_subject(case)
    assert [checks.rank_of_sight_subject(c) for c in verified if "sight" in c.query["referents"]]


def test_stats_have_their_keys_and_see_a_world_that_was_copied(dataset, tmp_path, capsys):
    assert main(["data", "stats", dataset.name, "--json"]) == 0
    stats = json.loads(capsys.readouterr().out)
    assert (stats["kinds"], stats["categories"], stats["worlds"]) == (len(kinds()), 20, 27)
    assert (tuple(stats["queries"]), stats["worlds_shared_between_splits"]) == (
        TYPE_NAMES,
        0,
    )
    copy = Path(shutil.copytree(dataset.folder, tmp_path / "copy"))
    worlds = list(map(json.loads, (copy / "worlds.jsonl").read_text("utf-8").splitlines()))
    worlds[-1]["map"] = worlds[0]["map"]
    (copy / "worlds.jsonl").write_text("\n".join(map(json.dumps, worlds)))
    assert dataset_stats(open_dataset(copy))["worlds_shared_between_splits"] == 1


def build(out, *flags):
    return main(
        ["data", "build", "--out", str(out), "--assets", LIBRARY, "--scale", "0.005", *flags]
    )


@pytest.mark.integration
def test_a_users_library_gives_the_same_bytes_for_the_same_seed(tmp_path, capsys):
    for name, seed in (("a", "3"), ("b", "3"), ("c", "4")):
        assert build(tmp_path / name, "--seed", seed) == 0
    a, b, c = (checks.files_of(tmp_path / name) for name in "abc")
    assert a == b != c
    assert build(tmp_path / "a") == 2 and checks.files_of(tmp_path / "a") == a
    assert "already exists" in capsys.readouterr().err
    assert build(tmp_path / "d", "--seed", "3", "--no-hard") == 0
    whole, short = (open_dataset(tmp_path / name) for name in "ad")
    assert short.records == whole.records and (*short.splits, "hard") == whole.splits


@pytest.mark.integration
def test_a_users_worlds_become_seeds_and_a_copy_is_one_world(tmp_path):
    names = [asset.name for asset in open_dataset(FIXTURES / "dataset-v1").library.assets]
    for number, shift in enumerate((0, 1, 2, 2)):
        things = [
            {"name": names[n % 2], "pos": [5 + 7 * n, 5 + shift + 3 * n, 0]} for n in range(4)
        ]
        write_folder(
            tmp_path / f"my worlds/{number}", init_map=map_of(things), query={"theme": "岛"}
        )
    assert build(tmp_path / "built", "--worlds", str(tmp_path / "my worlds")) == 0
    built = open_dataset(tmp_path / "built")
    assert (len(built.worlds), built.splits) == (3, ("sft", "rl", "test", "hard"))
    cases = checks.every_case(built)
    assert {case.query["theme"] for case in cases if not case.goal} == {"岛"}
    checks.assert_oracle_scores_1_and_idling_0(cases)


@pytest.mark.parametrize("name", [f"dataset-v{version}" for version in range(1, 6)])
def test_a_dataset_of_each_version_opens_whole(name):
    stored = open_dataset(FIXTURES / name)
    cases = checks.every_case(stored)
    files = [*(FIXTURES / name).glob("queries.jsonl"), *(FIXTURES / name).glob("hard.jsonl")]
    assert len(cases) == sum(len(file.read_text("utf-8").splitlines()) for file in files)
    assert all(asset.card and asset.read_mesh() for asset in stored.library.assets)
    checks.assert_oracle_scores_1_and_idling_0(cases)


def test_check_reports_each_bad_line(tmp_path, capsys):
    copy = Path(shutil.copytree(FIXTURES / "dataset-v1", tmp_path / "copy"))
    assert main(["data", "check", str(copy)]) == 0
    lines = list(map(json.loads, (copy / "queries.jsonl").read_text("utf-8").splitlines()))
    lines[0]["wrold"], lines[1]["world"] = "1", "999"
    lines[2]["query"]["constraints"] = [{"type": "present", "entities": ["dragon"]}]
    (copy / "queries.jsonl").write_text("\r\n".join([*map(json.dumps, lines), "{"]), "utf-8-sig")
    with pytest.raises(InputError, match=r"queries\.jsonl:1: wrold"):
        open_dataset(copy)
    assert main(["data", "check", str(copy)]) == 1
    said = capsys.readouterr().out
    assert all(
        each in said for each in ("there is no 999", "has 'dragon'", "not valid JSON", "Errors: 4")
    )


@pytest.mark.integration
def test_show_draws_sheets_and_keeps_a_request_as_text(tmp_path):
    copy = Path(shutil.copytree(FIXTURES / "dataset-v1", tmp_path / "copy"))
    first, *_ = map(json.loads, (copy / "queries.jsonl").read_text("utf-8").splitlines())
    first["query"] |= dict.fromkeys(("description", "user_query"), "<script>x</script>")
    (copy / "queries.jsonl").write_text(json.dumps(first))
    out = tmp_path / "out"
    assert (
        main(["data", "show", str(copy), "--split", "sft", "--worlds", "1", "--out", str(out)]) == 0
    )
    assert {path.stem for path in out.iterdir()} == {"assets-1", "worlds", "case-1", "index"}
    assert "&lt;script&gt;x" in (out / "index.html").read_text("utf-8")
