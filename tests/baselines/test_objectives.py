"""The baselines' rewards, advantages and losses, against values worked out another way."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import vwjax
from tests.helpers import ROOT
from vwjax.baselines import Agent, BaselineConfig, Trainer, objectives
from vwjax.rl import LossInputs, with_overrides
from vwjax.rl.losses import open_loss

REWARDS = np.array([[0.5, 0.5, 0], [0.5, -0.5, 0], [0, 0, 0], [0, 0.5, 0.5]], "f4")
LIVE = np.array([[1, 1, 0], [1, 1, 0], [1, 0, 0], [1, 1, 1]], bool)


def test_gae_follows_its_recursion():
    values = np.random.default_rng(0).uniform(size=REWARDS.shape) * LIVE
    expected, ahead, after = np.zeros_like(values), 0, 0
    for step in (2, 1, 0):
        ahead = REWARDS[:, step] + 0.5 * after - values[:, step] + 0.5 * 0.8 * ahead
        expected[:, step], after = ahead, values[:, step]
    found = objectives.gae(BaselineConfig(credit_decay=0.5), REWARDS, values)
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [[0.5] * 3, [-0.5] * 3, [-0.5] * 3, [0.5] * 3]),
        (
            {"credit": "turn", "credit_decay": 0},
            [[0, 0.5, 0], [0, -0.5, 0], [0, 0, 0], [0, 0.25, 0.25]],
        ),
        (
            {
                "advantage": f"{ROOT}/examples/custom_advantage.py:by_rank",
                "advantage_options": {"scale": 4},
            },
            [[2] * 3, [-2] * 3, [-2] * 3, [2] * 3],
        ),
    ],
)
def test_a_language_models_advantage_runs_under_jit(settings, expected):
    config = BaselineConfig(algorithm="grpo", group_size=2, normalise_advantages=False, **settings)
    found = jax.jit(lambda *batch: objectives.group_advantages(config, *batch))(REWARDS, LIVE)
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("name", ["grpo", "gspo", f"{ROOT}/examples/custom_loss.py:reinforce"])
def test_a_loss_sees_each_episode_without_its_padding(name):
    draw, loss = np.random.default_rng(0), open_loss(BaselineConfig(loss=name).grpo)
    used = (draw.uniform(size=(4, 3, 2)) < [1, 0.5]) & LIVE[..., None]
    fields = {each: -draw.uniform(size=used.shape) for each in LossInputs.__dataclass_fields__}
    inputs = jax.tree.map(jnp.float32, LossInputs(**fields | {"weights": used / used.sum()}))

    def apart(inputs):
        own = [jax.tree.map(lambda x, n=n: x[n][used[n]], inputs) for n in range(len(used))]
        return sum(loss(each)[0] for each in own)

    ours, theirs = (
        jax.jit(jax.value_and_grad(lambda x, total=total: total(inputs.replace(logprobs=x))))(
            inputs.logprobs
        )
        for total in (lambda inputs: objectives.policy_loss(loss, inputs)[0], apart)
    )
    for found, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"episodes": 255}, "episodes: must be a multiple"),
        ({"network": "conv", "env": {"cells": 24}}, "patch: must divide"),
        ({"advantage": "rloo"}, "only the algorithm grpo"),
        ({"env": {"name": "Reconstruct-v1"}}, "needs conv"),
        ({"env": {"wishes": 2}}, "env: wishes: it has no meaning"),
        ({"loss": "ppo"}, "'ppo' is not grpo or gspo"),
    ],
)
def test_a_wrong_setting_is_named(settings, cause):
    with pytest.raises(vwjax.InputError, match=cause):
        Trainer(with_overrides(BaselineConfig(), settings))


def test_a_file_that_is_not_a_baselines_is_named(tmp_path):
    (tmp_path / "empty").touch()
    model = ROOT / "vwjax/pretrained/reasoning/model/model-00001.safetensors"
    for path in (tmp_path / "empty", tmp_path / "absent", model):
        with pytest.raises(vwjax.InputError, match=path.name):
            Agent.load(path)
