"""Each network and each algorithm learns from rewards alone."""

import json
from pathlib import Path

import jax
import numpy as np
import pytest

from tests.helpers import ROOT
from vwjax.baselines import Agent, BaselineConfig, Trainer
from vwjax.cli.main import main

pytestmark = pytest.mark.integration

SWEEP = f"""
command = "baseline"
seeds = [0, 1]

[settings]
env = {{ objects = 3, max_steps = 1 }}
algorithm = "grpo"
loss = "{ROOT}/examples/custom_loss.py:reinforce"
loss_options.kl_weight = 0
advantage = "{ROOT}/examples/custom_advantage.py:by_rank"
width = 16
depth = 1
updates = 1
steps = 200
learning_rate = 0.01
entropy = 0.005
tests = 128
"""


def test_the_transformer_learns_by_a_language_models_loss_and_advantage(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("own.toml").write_text(SWEEP)
    assert main(["sweep", "own.toml"]) == 0
    runs = sorted(Path("runs/own/runs/base").glob("seed-?"))
    scores = [json.loads((run / "sweep-result.json").read_text())["summary"] for run in runs]
    first = json.loads((runs[0] / "metrics.jsonl").read_text().splitlines()[0])
    assert first["reward"] < 0.1 and first["episode_ratio"] == pytest.approx(1, abs=1e-3)
    assert len(scores) == 2 and min(each["pass_at_1"] for each in scores) > 0.15
    agent, weights = Agent.load(runs[1] / "weights.safetensors")
    assert agent.scores(weights).items() <= scores[1].items()


def test_conv_learns_by_ppo_and_reads_no_object():
    env = {"name": "Reconstruct-v1", "objects": 1, "max_steps": 1, "size": 16, "cells": 8}
    config = BaselineConfig(
        env=env,
        network="conv",
        width=16,
        depth=1,
        updates=1,
        steps=1200,
        episodes=128,
        learning_rate=0.01,
        entropy=0.08,
        curriculum=0.8,
        credit="turn",
        credit_decay=0,
        tests=128,
    )
    trainer = Trainer(config)
    weights, summary = trainer.train()
    assert summary["pass_at_1"] > 0.3  # four seeds gave 0.55 to 0.61

    agent = trainer.agent
    states = agent.test_episodes(weights)
    seen, mask = states.observation, jax.vmap(agent.env.action_mask)(states)
    unlisted = seen.replace(
        **{k: 0 * getattr(seen, k) for k in ("name", "position", "yaw", "size")}
    )
    judge = jax.jit(lambda seen: agent.policy.apply(weights, seen, mask).logprobs)
    np.testing.assert_array_equal(judge(seen), judge(unlisted))
    assert not np.allclose(judge(seen), judge(seen.replace(views=seen.views[::-1])))


def test_the_weights_of_version_1_play_as_they_did():
    agent, weights = Agent.load(ROOT / "tests/fixtures/baseline-v1.safetensors")
    assert agent.scores(weights)["pass_at_1"] > 0.25
