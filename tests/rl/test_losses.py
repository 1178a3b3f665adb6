"""The built-in losses and advantages against their papers, and a user's own through the learner."""

from dataclasses import replace
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.helpers import ROOT, Scripted, call
from tests.rl.rig import largest_gap
from vwjax import InputError
from vwjax.agent import run_episodes
from vwjax.rl import LossInputs
from vwjax.rl.advantages import advantages_of, are_mixed, check_advantage
from vwjax.rl.config.stages import GrpoSettings
from vwjax.rl.learning.on_host import traced_for_host
from vwjax.rl.learning.rows import episode_rows
from vwjax.rl.learning.updates import _differentiated, update_weights
from vwjax.rl.losses import check_loss, open_loss

OWN = ROOT / "tests/fixtures/own_parts.py"
OLD = np.log([0.5, 0.2, 0.1])


def value_and_slopes(ratios, advantage, **settings):
    loss = open_loss(GrpoSettings(kl_weight=0, **settings))
    fixed = dict.fromkeys(("old_logprobs", "sampled_logprobs", "reference_logprobs"), OLD)
    fixed |= {"advantages": np.full(3, advantage), "weights": np.full(3, 1 / 3)}
    return jax.value_and_grad(lambda now: loss(LossInputs(logprobs=now, **fixed))[0])(
        OLD + np.log(ratios)
    )


@pytest.mark.parametrize(
    ("ratios", "advantage", "ratio", "has_gradient"),
    [
        ([2, 0.5, 1.1**3], 2.0, 1.1, True),  # its tokens are far outside, and their mean is not
        ([2, 1, 1.1], 2.0, 1.2, False),
        ([2, 1, 1.1], -1.0, 2.2 ** (1 / 3), True),
        ([0.5, 1, 1], -1.0, 0.9, False),
    ],
)
def test_gspo_clips_the_episodes_geometric_mean_ratio(ratios, advantage, ratio, has_gradient):
    options = {"clip": 0.1, "clip_high": 0.2}
    value, slopes = value_and_slopes(ratios, advantage, loss="gspo", loss_options=options)
    assert value == pytest.approx(-ratio * advantage, 1e-5)
    np.testing.assert_allclose(slopes, -ratio * advantage / 3 * has_gradient, 1e-5)


def test_cispo_caps_the_weight_and_keeps_every_tokens_gradient():
    ratios = np.array([0.1, 1.5, 8])
    value, slopes = value_and_slopes(ratios, 2.0, loss="cispo", loss_options={"max_ratio": 2})
    weights = np.array([0.1, 1.5, 2])
    np.testing.assert_allclose(slopes, -weights * 2 / 3, 1e-5)
    assert value == pytest.approx(-(weights * 2 * (OLD + np.log(ratios))).mean(), 1e-5)


def test_rloo_subtracts_the_mean_of_the_others_that_are_known():
    rewards = np.array([[1, 0, 0.5, 0], [1, 0, np.nan, 0.5], [0.3, np.nan, np.nan, np.nan]])
    expected = [[1 - 0.5 / 3, -0.5, 0.5 - 1 / 3, -0.5], [0.75, -0.75, 0, 0], [0] * 4]
    np.testing.assert_allclose(advantages_of(rewards, GrpoSettings(advantage="rloo")), expected)


@pytest.mark.parametrize("kind", [np.float64, np.float32])
@pytest.mark.parametrize("name", ["group", "rloo", f"{ROOT}/examples/custom_advantage.py:by_rank"])
def test_rewards_that_differ_only_by_rounding_are_equal(name, kind):
    a, b, c = kind([0.1, 0.2, 0.3])
    rewards = np.array([[a + b, c, np.nan], [a + b - c, 0, 0], [1e3 * (a + b), 1e3 * c, 1e3 * c]])
    assert not advantages_of(rewards, GrpoSettings(advantage=name)).any()
    assert not are_mixed(rewards).any() and are_mixed(np.array([[0.3, 0.30001]])).all()


def test_a_users_advantage_need_not_know_of_unknown_rewards():
    settings = GrpoSettings(advantage=f"{OWN}:centred", advantage_options={"scale": 2})
    assert advantages_of(np.array([[1, np.nan, 0]]), settings).tolist() == [[1, 0, -1]]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"loss": "ppo"}, "grpo.loss: 'ppo' is not grpo or gspo or cispo or FILE.py:NAME"),
        ({"loss": "gspo", "loss_options": {"clp": 1}}, "gspo has no option clp. Its options are"),
        ({"loss": "gspo", "loss_options": {"clip": "a"}}, "grpo.loss_options: clip: Input should"),
        ({"loss": "absent.py:loss"}, "absent.py: no such file"),
        ({"loss": f"{OWN}:misspelt"}, r"own_parts.py., line \d+, in misspelt\n.*log_probs"),
        ({"loss": f"{OWN}:needs_beta"}, "needs the option beta"),
        ({"loss": f"{OWN}:needs_beta", "loss_options": {"beta": 1}}, "the loss must be a single"),
        ({"advantage": f"{OWN}:standardised"}, r"it gave \[nan, .*for the rewards \[0.0"),
        ({"advantage": f"{OWN}:centred", "advantage_options": {"scale": True}}, "scale: Input"),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_mistake_is_named_without_computing_anything(settings, message):
    with pytest.raises(InputError, match=message) as raised:
        check_loss(open_loss(GrpoSettings(**settings)))
        check_advantage(GrpoSettings(**settings))
    assert "vwjax/" not in str(raised.value)


LOSSES_AS_WRITTEN = {
    "moments": lambda x, y: x.mean() * x.std() + (x - y).var() / len(x) + jnp.abs(y).prod(),
    "extremes": lambda x, y: x.min() + jnp.max(x * y) + x.argmax() * jax.nn.logsumexp(x),
    "ends": lambda x, y: x[0] * x[-1] + x[1::2].sum() + x.at[0].set(2.0) @ y + x[y.argmin()],
    "order": lambda x, y: (jnp.cumsum(x[::-1]) * 0.9 ** jnp.arange(len(x))) @ jnp.tanh(y),
    "neighbours": lambda x, y: (jnp.diff(x) ** 2).sum() + jnp.pad(x, 1)[2:] @ jnp.roll(y, 1),
    "masks": lambda x, y: jnp.where((x > jnp.sort(y)[2]) & ~(y < 0), jax.nn.sigmoid(x), 0).sum(),
    "pairs": lambda x, y: jax.nn.softplus(jnp.outer(x, y).T).mean() + jax.nn.relu(x).sum(),
    "whole numbers": lambda x, y: x @ ((jnp.arange(len(x)) - 3) // 2 % 3 * 1.0),
    "a scan": lambda x, y: jax.lax.scan(lambda total, each: (total / 2 + each, 0), 0.0, x)[0],
    "a quantile": lambda x, y: jnp.quantile(x, 0.8) + jnp.clip(x, -0.5, y).sum(),
}


@pytest.mark.parametrize("name", LOSSES_AS_WRITTEN)
def test_numpy_gives_a_loss_the_value_and_gradient_that_xla_does(name):
    differentiated = jax.value_and_grad(LOSSES_AS_WRITTEN[name])
    inputs = np.random.default_rng(0).normal(size=(2, 7)).astype(np.float32)
    ours, theirs = traced_for_host(differentiated, *inputs), jax.jit(differentiated)
    for found, expected in zip(ours(*inputs), theirs(*inputs), strict=True):
        np.testing.assert_allclose(found, expected, 1e-5, 1e-6)


@pytest.mark.parametrize(
    "name",
    ["gspo", f"{OWN}:probe", f"{OWN}:whole_grpo", f"{ROOT}/examples/custom_loss.py:reinforce"],
)
def test_a_new_length_of_episode_compiles_nothing(name):
    loss = open_loss(GrpoSettings(loss=name))
    for length in (3, 11, 40):
        fields = dict.fromkeys(LossInputs.__dataclass_fields__, np.full(length, 0.1, np.float32))
        with mock.patch("jax._src.compiler.compile_or_get_cached") as compiler:
            slopes, *_ = _differentiated(loss, length)(fields)
        assert slopes.shape == (length,) and not compiler.called


def rows_and_lengths(rig):
    """Rollouts that part in their first turn, in their second, or not at all."""
    (case,) = rig.tasks.cases("rl", 0, 1)
    first, second = (call("asset_translate", id=int(n), dx=2) for n in case.world.instance_id[:2])
    scripts = ([first], [first], [first, second], [second], [])
    episodes = [run_episodes([case], Scripted(*s), rig.config.episode)[0] for s in scripts]
    rows = episode_rows(episodes, rig.prompter, [1.0, 1.0, 1.0, -0.5, 0.25])
    lengths = [sum(len(rig.prompter.reply_tokens(r)) for r in each.replies) for each in episodes]
    return [replace(row, sampled_logprobs=row.sampled_logprobs - 7) for row in rows], lengths


def two_updates(rig, rows, **grpo):
    state = rig.begin()
    state = state.replace(reference=jax.tree.map(lambda x: x * 0.9, state.reference))
    settings = GrpoSettings(**{"ramp_steps": 1, "clip": 0.05} | grpo)
    state, metrics = update_weights(rig.learner, state, [rows, rows], settings, 0)
    return metrics, state.optimiser[1].mu


@pytest.fixture(scope="module", params=[False, True], ids=["all images", "latest images"])
def packed(request, rig_with):
    episode = {"latest_images_only": request.param, "views": ["top"]}
    return rig_with(episode=episode, learner={"pack_tokens": 384}, micro_batch=1)


@pytest.mark.integration
def test_a_loss_of_whole_episodes_gives_the_step_of_the_same_loss_by_token(packed):
    rows, _ = rows_and_lengths(packed)
    ours, theirs = two_updates(packed, rows), two_updates(packed, rows, loss=f"{OWN}:whole_grpo")
    assert ours[0]["clipped_share"] > 0 and ours[0]["gradient_norm"] > 0.01
    for key in ("loss", "gradient_norm", "kl", "clipped_share", "sampler_kl"):
        assert theirs[0][key] == pytest.approx(ours[0][key], rel=1e-3), key
    assert largest_gap(ours[1], theirs[1]) < 1e-5


@pytest.mark.integration
def test_a_loss_sees_each_episode_once_whole_in_order_and_unpadded(packed):
    rows, lengths = rows_and_lengths(packed)
    turns = [replace(r, advantage=r.first_turn * 1000.0 + np.arange(len(r.actions))) for r in rows]
    metrics, _ = two_updates(packed, turns, loss=f"{OWN}:probe")
    assert metrics["squared_length"] == pytest.approx(np.mean(np.square(lengths)))
    assert (metrics["in_order"], metrics["loss"]) == pytest.approx(
        (1, 1)
    )  # the weights add up to 1
