from dataclasses import replace

import jax
import numpy as np
import pytest

from vwjax.rl.advantages import advantages_of
from vwjax.rl.config.stages import GrpoSettings
from vwjax.rl.learning.batches import Batcher
from vwjax.rl.learning.objectives import means_of, monitored
from vwjax.rl.learning.optimiser import learning_rate
from vwjax.rl.learning.rows import TokenRow
from vwjax.rl.losses import LossInputs, open_loss

NAN = np.nan


def group_advantages(rewards, normalise=True):
    return advantages_of(rewards, GrpoSettings(normalise_advantages=normalise))


def test_advantages_are_relative_to_the_group():
    rewards = np.array([[1, 0, 0, 0], [1, 0, NAN, NAN]])
    np.testing.assert_allclose(
        group_advantages(rewards), [[1.5, -0.5, -0.5, -0.5], [0.5**0.5, -(0.5**0.5), 0, 0]], 1e-5
    )
    unscaled = [[0.75, -0.25, -0.25, -0.25], [0.5, -0.5, 0, 0]]
    np.testing.assert_array_equal(group_advantages(rewards, normalise=False), unscaled)


@pytest.mark.parametrize("rewards", [[0.35] * 7, [0.35, *[NAN] * 6], [NAN] * 7])
def test_a_group_with_nothing_to_choose_between_gives_zero(rewards):
    assert (group_advantages(np.array([rewards])) == 0).all()


def one_token(advantage, *, now=0.1, old=0.1, sampled=0.1, reference=None, **settings):
    """The loss's slope in the token's log-probability, and the metrics."""
    given = {"logprobs": now, "old_logprobs": old, "sampled_logprobs": sampled}
    logs = {k: np.log([v]) for k, v in (given | {"reference_logprobs": reference or now}).items()}
    inputs = LossInputs(weights=np.ones(1), advantages=np.array([advantage]), **logs)
    loss = open_loss(GrpoSettings(**settings))
    slope, metrics = jax.grad(lambda x: loss(inputs.replace(logprobs=x)), has_aux=True)(
        inputs.logprobs
    )
    metrics = means_of(monitored(loss, inputs, metrics))
    return pytest.approx(slope.item(), abs=1e-5), metrics


@pytest.mark.parametrize(
    ("advantage", "ratio", "settings", "slope"),
    [
        (1, 1.1, {}, -1.1),
        (1, 1.3, {}, 0),
        (1, 0.5, {}, -0.5),
        (-1, 0.7, {}, 0),
        (-1, 4, {}, 4),
        (1, 1.3, {"clip_high": 0.4}, -1.3),
        (-1, 0.7, {"clip_high": 0.4}, 0),
        (-1, 2.9, {"dual_clip": 3}, 2.9),
        (-1, 4, {"dual_clip": 3}, 0),
    ],
)
def test_the_ratio_is_clipped_in_the_advantages_direction(advantage, ratio, settings, slope):
    found, metrics = one_token(advantage, now=0.1 * ratio, **settings)
    assert (found, metrics["clipped_share"]) == (slope, slope == 0)


@pytest.mark.parametrize(("sampled", "weight"), [(0.4, 0.25), (0.08, 1.25), (0.01, 2)])
def test_a_sampler_that_differs_is_corrected_for_up_to_the_cap(sampled, weight):
    slope, metrics = one_token(1, sampled=sampled)
    assert (slope, metrics["truncated_share"]) == (-weight, weight == 2)
    assert metrics["sampler_kl"] == pytest.approx(0.1 / sampled - np.log(0.1 / sampled) - 1, 1e-4)


def test_the_kl_term_is_k3():
    slope, metrics = one_token(0, now=0.2, reference=0.5, kl_weight=0.01)
    assert metrics["kl"] == pytest.approx(2.5 - np.log(2.5) - 1)
    assert slope == 0.01 * (1 - 2.5)


@pytest.mark.parametrize(
    ("mean", "short", "long"),
    [("token-mean", 2 / 5, 1 / 5), ("sequence-mean", 2 / 3, 1 / 9), ("sequence-sum", 2 / 3, 1 / 3)],
)
def test_aggregation_sets_each_tokens_weight(mean, short, long):
    blank = (np.ones(5, np.int32), np.zeros((5, 3), np.int32), np.zeros((0, 1, 1, 3), np.uint8))
    rows = [TokenRow(*blank, np.arange(1, 1 + count), np.zeros(count)) for count in (1, 3)]
    batcher = Batcher(packs=2, image_token=0, tokens_an_image=1)
    (batch,) = batcher([replace(rows[0], episodes=(0, 1)), rows[1]], mean)
    np.testing.assert_allclose(batch.weights[batch.weights > 0], [long, long, long, short])


def test_the_rate_ramps_up_and_then_follows_a_cosine_to_its_floor():
    shape = {"steps": 101, "ramp_steps": 4, "decay": "cosine", "final_rate_share": 0.1}
    rates = [learning_rate(GrpoSettings(learning_rate=1, **shape), n) for n in (0, 25, 50, 100)]
    assert rates == pytest.approx([0.25, 0.8682, 0.55, 0.1], abs=1e-4)
