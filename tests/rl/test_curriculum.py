"""Which cases training draws: the curriculum, new worlds, and requests that share a world."""

from collections import Counter

import numpy as np
import pytest

from tests.data.benchmark_checks import assert_oracle_scores_1_and_idling_0
from tests.helpers import ROOT
from tests.rl.rig import Rig, assert_same_run, interrupt, records, smoke
from vwjax import InputError
from vwjax.data import maps
from vwjax.reports.curves import panels_of
from vwjax.rl import train
from vwjax.rl.tasks import Tasks

SMALL, MIDDLING, LARGE = (f"precise_edit {each}" for each in ("0-12", "13-20", "21-32"))


def tasks_on(dataset, **data):
    own = {"source": dataset.name, "types": ["precise_edit"], "max_objects": 32}
    return Tasks(smoke(data=own | {"fresh": True, "curriculum": "uncertain"} | data))


def after(tasks, rates, stage="grpo"):
    log = {"stage": stage, "mix": dict.fromkeys(rates, 10), "mix_success": rates}
    tasks.curriculum.records = [log | {"step": step} for step in range(1, 21)]
    return tasks


@pytest.mark.parametrize("fresh", [True, False])
def test_training_draws_most_from_the_bucket_whose_success_is_uncertain(dataset, fresh):
    tasks = after(tasks_on(dataset, fresh=fresh), {SMALL: 1, MIDDLING: 0.5, LARGE: 0}, "sft")
    drawn = Counter(each.name for each in tasks.drawn("sft", range(2000), 20))
    assert drawn[MIDDLING] / 2000 == pytest.approx(0.27 / (0.27 + 2 * 0.0225), abs=0.03)
    assert drawn[SMALL] and drawn[LARGE]
    pairs = zip(tasks.drawn("sft", range(12), 20), tasks.pending("sft", range(12), 20), strict=True)
    assert all(bucket.objects[0] <= read().objects <= bucket.objects[1] for bucket, read in pairs)


def test_a_stage_forgets_old_results_and_does_not_wait_for_the_last_step(dataset):
    tasks = after(tasks_on(dataset, new_worlds=True), {SMALL: 1, MIDDLING: 0.5, LARGE: 0})
    buckets = list(tasks.source._buckets("rl"))
    for stage, step in (("grpo", 1), ("grpo", 71), ("sft", 20)):
        assert tasks.curriculum.shares(buckets, stage, step) == pytest.approx([1 / 3] * 3)
    for step in (2, 70):
        assert tasks.curriculum.shares(buckets, "grpo", step)[1] > 0.5


def test_hard_types_are_divided_by_level():
    data = {"task": "pointing", "task_options": {"levels": [1, 2]}, "curriculum": "uncertain"}
    tasks = Tasks(smoke(data=data, episode={"width": 256, "height": 160}))
    assert [each.name for each in tasks.source._buckets("rl")] == [
        "pointing level 1",
        "pointing level 2",
    ]
    (bucket,), (read,) = tasks.drawn("rl", [0], 0), tasks.pending("rl", [0])
    assert read().query["level"] == bucket.level


def test_a_users_rule_replaces_ours_and_a_wrong_one_is_named(dataset, tmp_path):
    own = f"{ROOT}/examples/custom_curriculum.py:smallest_first"
    tasks = tasks_on(dataset, new_worlds=True, curriculum=own, curriculum_options={"mastered": 0.5})
    after(tasks, {SMALL: 0.6, MIDDLING: 0.4, LARGE: 0})
    shares = tasks.curriculum.shares(list(tasks.source._buckets("rl")), "grpo", 20)
    assert shares == pytest.approx(np.array([0.1, 1, 0.1]) / 1.2)
    (path := tmp_path / "rule.py").write_text("def rule(buckets, answer):\n    return answer\n")
    for answer in ([1, 1], [0, 0, 0], [1, -1, 1], "many", None):
        wrong = {"curriculum": f"{path}:rule", "curriculum_options": {"answer": answer}}
        with pytest.raises(InputError, match=r"data\.curriculum: .* each of the 3 buckets"):
            tasks_on(dataset, new_worlds=True, **wrong).rl_cases(0)


def test_a_run_logs_its_mix_and_resumes_exactly(tmp_path):
    mix = [{"task": "edits", "name": name} for name in ("one", "other")]
    rule = tmp_path / "rule.py"
    rule.write_text("def rule(buckets):\n    return [50.0**-each.attempts for each in buckets]\n")
    config = smoke(data={"mix": mix, "curriculum": f"{rule}:rule"})
    train(config, tmp_path / "whole")
    interrupt(config := config.model_copy(update={"checkpoint_every": 1}), tmp_path / "broken", 7)
    train(config, tmp_path / "broken")
    assert_same_run(tmp_path / "broken", tmp_path / "whole")
    steps = [each for each in records(tmp_path / "whole") if "mix" in each]
    assert [sum(each["mix"].values()) for each in steps] == [4] * 4 + [2] * 3
    assert steps[-1]["mix"].keys().isdisjoint(steps[-3]["mix"])
    assert panels_of(steps)["SFT: share of cases by bucket"].keys() == {"one", "other"}


def test_requests_about_a_new_world_share_its_map_and_use_nothing_held_out(dataset, tmp_path):
    config = smoke(
        data=tasks_on(dataset, new_worlds=True, curriculum=None).config.data.model_dump(),
        episode={"request_last": True, "max_turns": 1, "room": 4, "list_assets": False},
        sft={"requests_a_world": 8, "batch": 16, "reasoning": "worked"},
    )
    rig = Rig(tmp_path, config)
    cases = rig.tasks.cases("sft", 0, 16)
    assert_oracle_scores_1_and_idling_0(cases)
    assert len({each.request for each in cases}) > 14
    stored = {maps.layout_of(each.map) for each in dataset.worlds.values()}
    for case in cases:
        assert maps.layout_of(case.source) not in stored
        assert dataset.held_out_assets.isdisjoint(map(case.catalog.asset_id, case.world.asset))
    assert Tasks(config).cases("sft", 13, 1)[0].source == cases[13].source
    rows = rig.sampler().demonstrations(0)
    assert len(rows) > 14 and sum(len(t.images) for t in rig.learner.batcher.trees(rows)) <= 4 * 5


def test_a_request_that_cannot_share_its_world_gets_its_own(dataset):
    data = tasks_on(dataset, referents=["sight"], max_edits=1).config.data.model_dump()
    episode = {"request_last": True, "height": 64}
    tasks = Tasks(smoke(data=data, episode=episode, sft={"requests_a_world": 4}))
    assert [each.query["referents"] for each in tasks.cases("sft", 0, 2)] == [["sight"]] * 2
