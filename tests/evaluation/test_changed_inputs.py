"""An evaluation's folder knows what it was made from, and opens in one way for every command."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from tests.evaluation.evaluating import evaluate
from tests.helpers import FIXTURES, json_lines, map_of, move, query_of, thing, write_folder
from tests.wire import chat_model, judgement
from vwjax.agent import EpisodeSettings, OraclePolicy, run_episodes
from vwjax.cli.main import main
from vwjax.data import open_dataset
from vwjax.data.opening import library_named
from vwjax.evaluation.defaults import defaults_for
from vwjax.evaluation.folder import Finished
from vwjax.evaluation.opening import origin_of, read_states
from vwjax.evaluation.settings import EvalConfig

pytestmark = pytest.mark.usefixtures("keys")

NUDGE = [{"name": "asset_translate", "arguments": {"id": 1, "dx": 4}}]


def write_cases(folder, **targets):
    for name, x in targets.items():
        query, start = query_of([move("crate", (5, 5), (x, 5))]), map_of([thing("crate", 5, 5)])
        write_folder(folder / "test" / name, query=query, init_map=start)
    return {"data": folder, "split": "test"}


def test_an_edited_case_is_played_again_and_the_others_are_kept(tmp_path):
    with chat_model("openai", lambda sent: NUDGE if sent.turn == 1 else "Done.") as (model, seen):
        before = evaluate(model, tmp_path / "out", **write_cases(tmp_path / "cases", a=9, b=9))
        after = evaluate(model, tmp_path / "out", **write_cases(tmp_path / "cases", b=30))
    assert (before["pass_at_1"], after["pass_at_1"], len(seen)) == (1, 0.5, 6)


def test_an_edited_template_is_refused_by_name(tmp_path, capsys):
    (templates := tmp_path / "words.toml").write_text("refine.system = 'Edit.'")
    options = write_cases(tmp_path / "cases", a=9) | {"episode.templates": templates}
    evaluate("noop", tmp_path / "out", **options)
    templates.write_text("refine.system = 'Edit with care.'")
    evaluate("noop", tmp_path / "out", status=2, **options)
    assert "words.toml has changed" in capsys.readouterr().err


@pytest.mark.integration
def test_another_judge_of_the_same_name_is_asked(tmp_path):
    chosen = {"types": "theme_elements", "limit": 1}
    with (
        chat_model("openai", judgement) as (kind, _),
        chat_model("openai", lambda sent: judgement(sent, understanding=1)) as (harsh, _),
    ):
        found = [evaluate("oracle", tmp_path, judge=each, **chosen) for each in (kind, harsh)]
    assert [each["pass_at_1"] for each in found] == [1, 0]


def test_a_preset_gives_its_data():
    mixed, demo = (defaults_for(EvalConfig(), "noop", None, each) for each in ("mixed", "demo"))
    assert (mixed.data, demo.data, demo.generator.objects) == ("builtin", "generated", 6)
    assert "precise_edit" in mixed.types and mixed.max_objects == 20


def test_an_episode_gives_its_live_verdict_and_picture_from_any_folder(
    tmp_path, monkeypatch, capsys
):
    dataset = open_dataset(shutil.copytree(FIXTURES / "dataset-v1", tmp_path / "data"))
    monkeypatch.chdir(tmp_path)
    evaluate("oracle", tmp_path / "out", data="data", types="verified", limit=1)
    monkeypatch.chdir(tmp_path / "out")
    ((result, _, folder),) = Finished(tmp_path / "out").stories()
    case = next(each for each in dataset.cases("sft") if each.id == result.id)
    settings = EpisodeSettings(width=96, height=64, retriever="lexical")
    (live,) = run_episodes([case], OraclePolicy(), settings)

    assert main(["render", str(folder), "--size", "96x64", "--out", "views"]) == 0
    np.testing.assert_array_equal(Image.open("views/top.png"), live.observations[-1].views[4])
    capsys.readouterr()
    assert main(["score", str(folder), "--json"]) == 0
    (record,) = json_lines(capsys.readouterr().out)
    assert record["total_reward"] == 1 and "unsupported" not in record

    library = library_named(origin_of(folder).data)
    whole, alone = (read_states(path, library)[-1] for path in (folder, folder / "turn_1/map.json"))
    np.testing.assert_array_equal(alone.case.world.size, whole.case.world.size)


def test_a_report_counts_failures_under_the_rule_set_that_it_scores_by(tmp_path):
    stray = [*NUDGE, {"name": "asset_rotate", "arguments": {"id": 2, "degrees": 30}}]
    options = write_cases(tmp_path / "cases", a=9)
    write_folder(
        tmp_path / "cases/test/a", init_map=map_of([thing("crate", 5, 5), thing("well", 20, 20)])
    )
    with chat_model("openai", lambda sent: stray if sent.turn == 1 else "Done.") as (model, _):
        own = [
            evaluate(model, tmp_path / rules, **options, **{"episode.rules": rules})["pass_at_1"]
            for rules in ("strict", "vwe")
        ]
    assert own == [0, 1]
    (result,) = Finished(tmp_path / "vwe").results
    assert (result.failures, result.under("strict").failures) == ([], ["over_editing"])
    page = tmp_path / "page.html"
    assert (
        main(["report", str(tmp_path / "strict"), str(tmp_path / "vwe"), "--out", str(page)]) == 0
    )
    assert page.read_text("utf-8").count('data-failure="over_editing"') == 2


@pytest.mark.parametrize(
    ("kind", "criterion", "expected"),
    [
        (" Verified ", "Position Delta", {"total_reward": 1}),
        ("verified", "position_dleta", {"error": "'position_dleta' is not"}),
        ("verifed", "position_delta", {"error": "verifier_type: expected"}),
    ],
)
def test_keywords_are_read_in_any_case_and_unknown_ones_are_named(
    tmp_path, capsys, kind, criterion, expected
):
    query = query_of([move("crate", (5, 5), (9, 5)) | {"type": criterion}]) | {
        "verifier_type": kind
    }
    start, end = (map_of([thing("crate", x, 5)]) for x in (5, 9))
    write_folder(tmp_path, query=query, init_map=start, final_map=end)
    main(["score", str(tmp_path), "--json"])
    ((key, value),), record = expected.items(), json.loads(capsys.readouterr().out)
    assert value in record[key] if key == "error" else record[key] == value


def test_a_result_from_before_shapes_is_scored_again_from_its_stored_replies(tmp_path):
    barn = thing("barn", 9, 9, size=(4, 4, 4), typeId="barn-01")
    write_folder(
        tmp_path / "cases/test/a",
        query=query_of(None),
        init_map=map_of([barn, barn | {"pos": [19, 9, 0]}]),
    )
    options = {"data": tmp_path / "cases", "split": "test"}
    hide = [{"name": "asset_translate", "arguments": {"id": 2, "dx": -10}}]
    with chat_model("openai", lambda sent: hide if sent.turn == 1 else "Done.") as (model, seen):
        evaluate(model, tmp_path / "out", **options)
        (path,) = (tmp_path / "out").rglob("result.json")
        old = json.loads(path.read_text()) | {"capabilities": {"collision": True}}
        del old["scoring"]
        path.write_text(json.dumps(old))
        summary = evaluate(model, tmp_path / "out", **options)
    assert (summary["capabilities"]["collision"]["rate"], len(seen)) == (0, 2)
