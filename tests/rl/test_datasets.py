"""Training on a dataset."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from tests.data.benchmark_checks import assert_oracle_scores_1_and_idling_0
from tests.helpers import FIXTURES
from tests.rl.rig import Rig, records, smoke
from tests.wire import chat_model, judgement
from vwjax import InputError
from vwjax.agent import OraclePolicy, run_episodes
from vwjax.reports.curves import panels_of
from vwjax.rl import load_config, train
from vwjax.rl.advantages import advantages_of
from vwjax.rl.learning.rows import episode_rows
from vwjax.rl.sampling.engine import InProcess
from vwjax.rl.sampling.policy import TokenPolicy
from vwjax.rl.tasks import Tasks
from vwjax.utils.settings import with_overrides

RELEASED = {"dialect": "vwe", "observation": "released", "retriever": "lexical", "rules": "vwe"}


@pytest.mark.parametrize("preset", ["paper-8b", "paper-30b-a3b"])
def test_the_papers_presets_choose_the_released_setting_and_say_what_they_lack(preset, tmp_path):
    config = load_config(preset)
    assert (config.data.source, config.episode.dialect, config.episode.observation) == (
        "vwe-bench",
        "vwe",
        "released",
    )
    with pytest.raises(InputError, match=r"vwe-prompts\.toml: no such file"):
        train(config, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_each_split_offers_the_cases_that_its_stage_can_use(dataset):
    tasks = Tasks(smoke(data={"source": dataset.name}))
    kinds = {
        split: {c.query_type for c in tasks.cases(split, 0, tasks.source.size(split))}
        for split in ("rl", "sft")
    }
    assert kinds["sft"] == kinds["rl"] >= {"theme_only", "guidance"}
    assert "reconstruction" not in kinds["rl"]  # its views are too small for one
    narrow = Tasks(smoke(data={"source": str(FIXTURES / "dataset-v1"), "types": ["theme_only"]}))
    with pytest.raises(InputError, match="no test case has a reward"):
        narrow.open()


@pytest.mark.integration
def test_fresh_requests_stay_on_their_splits_worlds_and_within_the_limits(dataset):
    data = {"source": dataset.name, "fresh": True, "types": ["precise_edit"], "max_objects": 32}
    tasks = Tasks(smoke(data=data | {"max_edits": 2}))
    for split in ("sft", "rl"):
        cases = tasks.cases(split, 0, 60)
        assert {dataset.worlds[case.seed_world].split for case in cases} == {split}
        assert {len(case.solution) for case in cases} == {1, 2}
        assert max(case.world.capacity for case in cases) <= 32
        assert len({case.request for case in cases}) > 55
        assert Tasks(tasks.config).cases(split, 59, 1)[0].request == cases[-1].request
        assert_oracle_scores_1_and_idling_0(cases)
    shared = Tasks(smoke(data=data | {"share_worlds": True})).cases("rl", 0, 30)
    assert {dataset.worlds[case.seed_world].split for case in shared} == {"sft", "rl"}
    with pytest.raises(InputError, match="has no world that suits"):
        Tasks(smoke(data=data | {"max_objects": 1})).cases("sft", 0, 1)


@pytest.mark.parametrize("source", ["built", "version 1", "generated"])
def test_validation_shares_no_case_with_training_or_the_test(dataset, source):
    folder = {"built": dataset.name, "version 1": str(FIXTURES / "dataset-v1")}.get(source)
    tasks = Tasks(smoke(data={"source": folder}, eval={"every": 1}))

    def ids(split):
        return {c.id for c in tasks.cases(split, 0, tasks.source.size(split) or 8)}

    assert ids("val") and not ids("val") & (ids("test") | ids("rl") | ids("sft"))


@pytest.mark.integration
def test_stored_trajectories_and_the_released_setting_reach_the_learner_and_sampler(vwe, tmp_path):
    stored = {"trajectories": vwe / "data/sft_packed/train.parquet", "batch": 1}
    rig = Rig(tmp_path / "model", smoke(data={"source": str(vwe)}, episode=RELEASED, sft=stored))
    (row,) = rig.sampler().demonstrations(0)
    text = rig.chat.tokenizer.decode(row.tokens).replace("<|image_pad|>", "")
    assert (
        "建一个营地<|im_end|>" in text
        and f"图{'<|vision_start|><|vision_end|>' * 5}完<|im_end|>" in text
    )
    assert rig.chat.decode(row.tokens[row.actions]).endswith("</tool_call><think>好</think>好了")
    assert row.images.shape == (5, 32, 64, 3) and (row.images[..., 0] > 200).all()

    # A construction's first prompt has no images, and a refinement's has five.
    cases = [rig.tasks.source.dataset.case("test", key) for key in ("004", "005")]
    (engine := InProcess(rig.assembly, rig.learner)).load(rig.weights)
    policy = TokenPolicy(engine.sampler(1.0, np.random.default_rng(0), 1), rig.prompter, 8)
    rows = episode_rows(run_episodes(cases, policy, rig.config.episode), rig.prompter)
    assert sorted(len(row.images) for row in rows) == [0, 5]
    for row, ours in zip(rows, rig.logprobs(rows), strict=True):
        assert np.abs(ours - row.sampled_logprobs).max() < 1e-4


@pytest.mark.integration
def test_the_mixed_preset_trains_while_a_fifth_of_the_judges_calls_fail(
    dataset, tmp_path, keys, monkeypatch
):
    """An untrained model would earn nothing, so every other rollout's text is the oracle's."""

    def respond(policy, episodes):
        turns = zip(
            sample(policy, episodes), OraclePolicy().respond(episodes), episodes, strict=True
        )
        return [
            replace(ours, text=right.text) if helped.setdefault(e, len(helped) % 2) else ours
            for ours, right, e in turns
        ]

    def advantages(rewards, settings):
        groups.append((rewards, advantages_of(rewards, settings)))
        return groups[-1][1]

    def judge(sent):
        return 500 if next(calls) % 5 == 4 else judgement(sent)

    sample, helped, groups, calls = TokenPolicy.respond, {}, [], itertools.count()
    monkeypatch.setattr(TokenPolicy, "respond", respond)
    monkeypatch.setattr("vwjax.rl.grpo.advantages_of", advantages)
    shorter = smoke().model_dump(include={"model"}) | {
        "data": {"source": dataset.name, "max_objects": 10, "types": []},
        "warmup": {"steps": 0},
        "sft": {"steps": 1, "batch": 4},
        "grpo": {"steps": 2, "prompts": 6, "group_size": 4},
        "eval": {"every": 1},
        "max_reply_tokens": 8,
    }
    with chat_model("openai", judge) as (model, seen):
        judging = {"model": model, "retries": 0, "width": 32, "height": 32, "concurrency": 1}
        summary = train(
            with_overrides(load_config("mixed"), shorter | {"judge": judging}), tmp_path
        )

    steps = [record for record in records(tmp_path) if record["stage"] == "grpo"]
    rewards, found = (np.concatenate(each) for each in zip(*groups, strict=True))
    assert np.isnan(rewards).sum() == sum(step["unknown"] for step in steps) > 0
    assert not found[np.isnan(rewards)].any() and np.allclose(found.sum(1), 0, atol=1e-4)
    assert steps[-1]["judge_failed"] == steps[-1]["judge_calls"] // 5 and len(seen) >= 10
    assert max(step["gradient_norm"] for step in steps) > 0
    panels = panels_of(records(tmp_path))
    assert list(panels["GRPO: reward by its source"]) == ["verified", "judged"]
    assert panels["Validation: capabilities"]["collision"][0] == [1, 2, 3]
    assert panels["Test: capabilities"]["collision"][0] == [0, 1, 3]
    assert summary["capabilities"]["grpo"].keys() >= {"ecology", "retrieval"}
