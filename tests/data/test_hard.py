"""The hard split: its cases, what an agent is shown of them, and what is held out of training."""

import itertools
import json
import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from tests.data import benchmark_checks as checks
from tests.helpers import FIXTURES, Scripted, call
from vwjax.agent import EpisodeSettings, OraclePolicy, run_episodes, write_episode
from vwjax.cli.main import main
from vwjax.data import maps, open_dataset, open_source
from vwjax.data.query_types import HARD_TYPES
from vwjax.data.sources.fresh import FreshCases
from vwjax.data.sources.selection import Selection
from vwjax.data.sources.stored import StoredCases
from vwjax.render.cameras import in_view, turned_camera

BLIND = EpisodeSettings(views=(), retriever="lexical")


def generated(task, level, count=2):
    source = open_source("generated", {"task": task, "task_options": {"levels": [level]}})
    return [source.case("test", index) for index in range(count)]


def first_observations(cases, settings=None):
    return [each.observations[0] for each in run_episodes(cases, Scripted(), settings)]


@pytest.mark.parametrize("task", ["pointing", "difference"])
def test_twins_have_one_text_and_other_pictures_and_each_others_answer_is_wrong(task):
    first, second = generated(task, 2)
    seen = first_observations([first, second])
    assert seen[0].text == seen[1].text and (seen[0].views != seen[1].views).any()
    crossed = [replace(first, solution=second.solution), replace(second, solution=first.solution)]
    played = run_episodes([first, second, *crossed], OraclePolicy(), BLIND)
    assert [each.reward for each in played] == [1, 1, 0, 0]


def test_views_that_would_hide_the_answer_are_refused(tmp_path, capsys):
    small = ["--episode.width", "64", "--episode.height", "64", "--out", str(tmp_path)]
    asked = ["--data", "generated", "--generator.task", "stacking", *small]
    assert main(["eval", "--policy", "oracle", *asked]) == 2
    assert "needs views of 256 by 160" in capsys.readouterr().err


@pytest.mark.parametrize("size", [(256, 160), (1280, 720), (256, 256)])
def test_the_picture_from_a_corner_shows_the_whole_plot(size):
    box = np.array([[0, 0, 0], [15, 15, 3.0]])
    corners = np.array(list(itertools.product(*box.T)))
    for degrees in (25, 45, 155, 335):
        cameras = turned_camera(box, degrees, size)
        assert in_view(cameras, 0.999 * corners + 0.001 * box.mean(0), size).all()
        assert not in_view(cameras, 1.1 * corners - 0.1 * box.mean(0), size).all()


def test_the_free_camera_looks_where_it_is_told():
    (case,) = generated("pointing", 1, count=1)
    x, y, _ = case.world.position[0].tolist()
    looks = [call("camera", x=x, y=y, z=z, to_x=x, to_y=y) for z in (3, 60, 0)]
    settings = EpisodeSettings(width=64, height=64, tools=("camera",))
    (episode,) = run_episodes([case], Scripted("".join(looks)), settings)
    near, far = episode.observations[1].pictures
    assert [(each != each[0, 0]).any(-1).mean() > 0.1 for each in (near, far)] == [True, False]
    assert "error: a camera must stand away" in episode.observations[1].text


@pytest.fixture(scope="module")
def hard(dataset):
    return list(dataset.cases("hard"))


@pytest.mark.integration
@pytest.mark.parametrize("dialect", ["paper", "vwe"])
def test_the_oracle_solves_every_type_and_level_within_the_default_limits(hard, dialect):
    cells = Counter((case.query_type, case.query["level"]) for case in hard)
    assert cells == dict.fromkeys(itertools.product(HARD_TYPES, range(1, 6)), 2)
    settings = EpisodeSettings(views=(), retriever="lexical", dialect=dialect)
    assert {each.reward for each in run_episodes(hard, OraclePolicy(), settings)} == {1}
    assert {each.reward for each in run_episodes(hard, Scripted(), settings)} == {0}


@pytest.mark.integration
def test_a_request_states_each_limit_that_its_goal_checks(hard):
    for case in hard:
        (goal,), said = case.query["constraints"], set(re.findall(r"\d+(?:\.\d+)?", case.request))
        way = goal.get("way", {})
        limits = [goal.get(key) for key in ("contact", "most_movement")] + [way.get("width")]
        limits += np.ravel(goal.get("yard", []) + way.get("ends", [])).tolist()
        if case.query_type != "pointing":  # where a shift or a turn may be given exactly
            side = case.world.bounds[1, 0]
            limits += [e.get("within") for e in goal["objects"] if e.get("within") != side]
        assert {f"{each:g}" for each in limits if each} <= said, case.id


@pytest.mark.integration
@pytest.mark.parametrize("dialect", ["paper", "vwe"])
def test_nothing_in_the_text_tells_twins_apart(hard, dialect):
    twins = [case for case in hard if "twins" in case.query]
    seen = first_observations(twins, EpisodeSettings(dialect=dialect, retriever="lexical"))
    for first, second in zip(seen[::2], seen[1::2], strict=True):
        assert first.text == second.text and (first.views != second.views).any()


@pytest.mark.integration
def test_a_hidden_yaw_is_in_no_map_and_a_released_move_keeps_it(hard):
    case = next(case for case in hard if case.query.get("hides_yaw"))
    old = next(e for e in maps.listed_elements(case.source) if e["rotate"][2])
    shown = {key: value for key, value in old.items() if key != "rotate"}
    moved = [{"original_data": shown, "modified_data": shown | {"pos": [1, 1, 0]}}]
    policy = Scripted(call("rotation_and_translation", corrections=moved))
    (episode,) = run_episodes([case], policy, BLIND.model_copy(update={"dialect": "vwe"}))
    assert not any('"rotate"' in each.text for each in episode.observations)
    assert old | {"pos": [1, 1, 0]} in maps.listed_elements(episode.map())


@pytest.mark.integration
def test_a_written_result_is_scored_and_drawn_as_it_was_played(hard, tmp_path, capsys):
    cases = [case for case in hard if case.query["level"] == 4][::2]
    for policy, folder in ((OraclePolicy(), "right"), (Scripted(), "idle")):
        for episode in run_episodes(cases, policy, EpisodeSettings(retriever="lexical")):
            write_episode(episode, tmp_path / folder / episode.case.id)
        assert main(["score", str(tmp_path / folder)]) == 0
    assert re.findall(r"Hard: 6, Pass@1 (\S+)", capsys.readouterr().out) == ["100.0%", "0.0%"]
    flags = ["--out", str(tmp_path / "drawn"), "--camera", "7", "20", "9", "--size", "96x64"]
    assert main(["render", str(tmp_path / "right" / cases[0].id), *flags]) == 0
    assert [each.name for each in (tmp_path / "drawn").glob("*.png")] == ["camera.png"]


def assets_in(case):
    goal = case.goal.world.asset if case.goal else []
    return {case.library.assets[number].id for number in [*case.world.asset, *goal]}


@pytest.mark.integration
def test_held_out_assets_and_themes_never_reach_training(tmp_path):
    held = ["--hold-out-assets", "0.25", "--hold-out-themes", "fort"]
    assert main(["data", "build", "--out", str(tmp_path / "out"), "--scale", "0.02", *held]) == 0
    built = open_dataset(tmp_path / "out")
    unseen, stored = built.held_out_assets, [*built.cases("sft"), *built.cases("rl")]
    fresh = [*checks.fresh_cases(built, "all", 40), *checks.fresh_cases(built, "hard", 12)]
    assert 0.2 < len(unseen) / len(built.library.assets) < 0.35
    for episode in run_episodes(stored + fresh, OraclePolicy(), checks.BLIND):
        final = episode.worlds[-1]
        added = {built.library.assets[number].id for number in final.asset[final.active]}
        assert not unseen & (assets_in(episode.case) | added), episode.case.id
    themes = {(w.split in ("sft", "rl"), w.theme) for w in built.worlds.values()}
    assert (False, "fort") in themes and (True, "fort") not in themes
    found = {
        (c.query["assets"], asset in unseen) for c in built.cases("hard") for asset in assets_in(c)
    }
    assert found == {("seen", False), ("unseen", True)}


@pytest.mark.integration
def test_training_draws_new_cases_of_the_chosen_levels_and_referents(dataset, hard):
    chosen = Selection(["pointing", "repair"], levels=[1, 2])
    source = FreshCases(StoredCases("built", dataset, chosen))
    cases = [source.case("rl", index) for index in range(10**6, 10**6 + 24)]
    assert {(c.query_type, c.query["level"]) for c in cases} == set(
        itertools.product(chosen.types, [1, 2])
    )
    layouts = [{maps.layout_of(case.source) for case in each} for each in (cases, hard)]
    assert len(layouts[0]) >= 12 and not layouts[0] & layouts[1]
    assert source.case("rl", 10**6).query == cases[0].query
    ringed = FreshCases(StoredCases("built", dataset, Selection(["pointing"], referents=["ring"])))
    assert {each for n in range(6) for each in ringed.case("rl", n).query["referents"]} == {"ring"}


@pytest.mark.integration
def test_a_small_model_trains_on_a_hard_type_and_is_scored_by_level(tmp_path):
    data = [
        "--data.source",
        str(FIXTURES / "dataset-v5"),
        "--data.fresh",
        "--data.types",
        "pointing",
    ]
    flags = [*data, "--data.levels", "1", "--eval.split", "hard", "--episode.views", "top"]
    flags += ["--episode.width", "64", "--episode.height", "64", "--out", str(tmp_path)]
    assert main(["train", "smoke", *flags]) == 0
    assert '"twins"' in json.dumps(json.loads((tmp_path / "summary.json").read_text()))
