from dataclasses import replace

import jax
import numpy as np
import pytest

from vwjax.agent import OraclePolicy, run_episodes
from vwjax.rl.learner import begin_stage, update
from vwjax.rl.objectives import Grpo, Imitation, action_logprobs, group_advantages
from vwjax.rl.rows import Batch, batches, episode_rows

NAN = np.nan
GRPO = Grpo(clip=0.2, kl_weight=0.01, temperature=1.0)


def test_advantages_are_relative_to_the_group():
    advantages = group_advantages(np.array([[1, 0, 0, 0], [1, 0, NAN, NAN]]))
    np.testing.assert_allclose(
        advantages, [[1.5, -0.5, -0.5, -0.5], [0.5**0.5, -(0.5**0.5), 0, 0]], rtol=1e-5
    )


@pytest.mark.parametrize("rewards", [[0.35] * 7, [0.35, *[NAN] * 6], [NAN] * 7])
def test_a_group_with_nothing_to_choose_between_gives_zero(rewards):
    assert (group_advantages(np.array([rewards])) == 0).all()


def one_token(advantage):
    return Batch(None, None, None, None, np.ones((1, 1)), np.zeros((1, 1)), np.array([advantage]))


@pytest.mark.parametrize(
    ("advantage", "ratio", "slope"),
    [(1, 1.1, -1.1), (1, 1.3, 0), (1, 0.5, -0.5), (-1, 0.7, 0), (-1, 1.3, 1.3)],
)
def test_the_ratio_is_clipped_only_in_the_advantages_direction(advantage, ratio, slope):
    at = np.log([[ratio]])
    gradient = jax.grad(lambda x: GRPO.from_logprobs(x, at, one_token(advantage))[0])(at)
    assert gradient.item() == pytest.approx(slope, abs=1e-6)


def test_the_kl_term_is_k3():
    loss, metrics = GRPO.from_logprobs(np.log([[0.2]]), np.log([[0.5]]), one_token(0))
    assert metrics["kl"] == pytest.approx(2.5 - np.log(2.5) - 1)
    assert loss == pytest.approx(0.01 * metrics["kl"])


@pytest.fixture(scope="module")
def episodes(stages):
    return run_episodes(stages.cases("sft", 0, 4), OraclePolicy(), stages.config.episode)


def test_merging_copies_and_splitting_batches_change_nothing(stages, weights, episodes):
    merged = episode_rows([episodes[0]] * 3 + episodes[1:], stages.chat)
    assert [row.copies for row in merged] == [3, 1, 1, 1]
    spelt_out = [replace(row, copies=1) for row in merged for _ in range(row.copies)]
    first, second = (
        update(stages.network, Imitation(), begin_stage(weights), batches(rows, 4), 1e-3)[1]
        for rows in (merged, spelt_out)
    )
    assert first["loss"] == pytest.approx(second["loss"], rel=1e-5)
    assert first["gradient_norm"] == pytest.approx(second["gradient_norm"], rel=1e-4)


def test_an_update_favours_the_better_episodes_and_trains_the_vision_tower(
    stages, weights, episodes
):
    (batch,) = batches(episode_rows(episodes, stages.chat, [1.0, -1.0, 1.0, -1.0]), 4)
    logprobs_of = jax.jit(lambda w: action_logprobs(stages.network, w, batch, 1.0)[0])
    before = logprobs_of(weights)
    state, _ = update(
        stages.network, GRPO, begin_stage(weights), [batch.replace(sampled_logprobs=before)], 1e-3
    )
    np.testing.assert_array_equal(
        np.sign((logprobs_of(state.weights) - before).sum(-1)), batch.advantages
    )
    patches = [
        w["visual"]["patch_embed"]["proj"]["kernel"]
        for w in (weights, state.weights, state.reference)
    ]
    assert np.abs(patches[1] - patches[0]).mean() > 1e-4
    np.testing.assert_array_equal(patches[2], patches[0])


def test_a_loss_that_is_not_finite_stops_training(stages, weights, episodes):
    broken = begin_stage(jax.tree.map(lambda x: x * NAN, weights))
    with pytest.raises(FloatingPointError):
        update(
            stages.network,
            Imitation(),
            broken,
            batches(episode_rows(episodes, stages.chat), 4),
            1e-3,
        )
