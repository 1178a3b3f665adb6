"""Training on a dataset."""

import numpy as np
import pytest

from tests.rl.rig import Rig, records, smoke
from vwjax import InputError
from vwjax.agent import run_episodes
from vwjax.rl import load_config, train
from vwjax.rl.engine import InProcess
from vwjax.rl.policy import TokenPolicy
from vwjax.rl.rollouts import Rollouts
from vwjax.rl.rows import episode_rows
from vwjax.rl.tasks import Tasks
from vwjax.settings import with_overrides
from vwjax.stopwatch import Stopwatch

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
        split: {c.query_type for c in tasks.cases(split, 0, len(tasks.pool(split)))}
        for split in ("rl", "sft")
    }
    assert kinds["sft"] - kinds["rl"] == {"theme_only"}
    narrow = Tasks(smoke(data={"source": dataset.name, "types": ["theme_only"]}))
    with pytest.raises(InputError, match="no test case has a reward"):
        narrow.check()


def test_stored_trajectories_and_the_released_setting_reach_the_learner_and_sampler(vwe, tmp_path):
    stored = {"trajectories": vwe / "data/sft_packed/train.parquet", "batch": 1}
    rig = Rig(tmp_path / "model", smoke(data={"source": str(vwe)}, episode=RELEASED, sft=stored))
    (row,) = Rollouts(rig.tasks, rig.prompter, None, Stopwatch()).demonstrations(0)
    text = rig.chat.tokenizer.decode(row.tokens).replace("<|image_pad|>", "")
    assert (
        "建一个营地<|im_end|>" in text
        and f"图{'<|vision_start|><|vision_end|>' * 5}完<|im_end|>" in text
    )
    assert rig.chat.decode(row.tokens[row.actions]).endswith("</tool_call><think>好</think>好了")
    assert row.images.shape == (5, 32, 64, 3) and (row.images[..., 0] > 200).all()

    # A construction's first prompt has no images, and a refinement's has five.
    cases = [rig.tasks.dataset.case("test", key) for key in ("004", "005")]
    (engine := InProcess(rig.assembly, rig.learner)).load(rig.weights)
    policy = TokenPolicy(engine.sampler(1.0, np.random.default_rng(0), 1), rig.prompter, 8)
    rows = episode_rows(run_episodes(cases, policy, rig.config.episode), rig.prompter)
    assert sorted(len(row.images) for row in rows) == [0, 5]
    for row, ours in zip(rows, rig.logprobs(rows), strict=True):
        assert np.abs(ours - row.sampled_logprobs).max() < 1e-4


@pytest.mark.integration
def test_the_mixed_preset_trains_on_construction_and_refinement(dataset, tmp_path):
    shorter = smoke().model_dump(include={"model", "warmup", "sft", "grpo"})
    config = with_overrides(load_config("mixed"), shorter | {"data": {"source": dataset.name}})
    summary = train(with_overrides(config, {"grpo": {"steps": 1}, "sft": {"steps": 1}}), tmp_path)
    assert {"theme_elements", "precise_edit"} <= summary["by_kind"]["grpo"].keys()
    assert "reward" in records(tmp_path)[-2]
