"""A baseline's rewards, advantages and loss. GRPO's advantages and both losses are `vwjax.rl`'s.

Axes: B episodes, T actions of an episode, F factors of an action.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from vwjax.baselines.settings import BaselineConfig
from vwjax.envs.state import Checks, EnvState
from vwjax.rl.advantages import advantages_of
from vwjax.rl.losses import LossAndMetrics, LossInputs
from vwjax.rl.rewards import turn_advantages
from vwjax.utils.parts import Part

_GAE_LAMBDA = 0.8


def training_reward(config: BaselineConfig, state: EnvState, checks: Checks) -> jax.Array:
    """Returns a step's reward, with the config's penalties and credit."""
    verdict, score = checks.verdict, checks.reward
    if state.problem.criteria is not None:
        strays = jnp.maximum(verdict.illegally_removed.sum(), verdict.illegally_added.sum())
        score = jnp.where(strays, checks.progress * (1 - config.scope_penalty) ** strays, score)
    elif config.fault_penalty is not None:
        score = checks.progress
    score *= 1 - (config.fault_penalty or 0) * ~(verdict.collision_pass & verdict.height_pass)
    return score - state.earned if config.credit == "turn" else score * state.terminated


def gae(config: BaselineConfig, rewards: jax.Array, values: jax.Array) -> jax.Array:
    """Returns generalised advantage estimates [B, T] (Schulman et al., arXiv:1506.02438). Rewards
    and values must be 0 after an episode's end."""
    errors = rewards + config.credit_decay * jnp.pad(values[:, 1:], [(0, 0), (0, 1)]) - values
    ahead = np.subtract.outer(*[np.arange(rewards.shape[1])] * 2)
    return errors @ np.tril((config.credit_decay * _GAE_LAMBDA) ** ahead.clip(0))


def group_advantages(config: BaselineConfig, rewards: jax.Array, live: jax.Array) -> jax.Array:
    """Returns GRPO's advantages [B, T]. An advantage is a NumPy function, so the program calls back
    to the host for it."""
    settings = config.grpo

    def on_host(rewards: np.ndarray, live: np.ndarray) -> np.ndarray:
        rewards, lengths = np.asarray(rewards, float), np.asarray(live).sum(-1)
        totals, found = rewards.sum(-1), np.zeros(rewards.shape, np.float32)
        if config.credit == "turn":
            before = rewards.cumsum(-1) - rewards
            seen = [row[:length] for row, length in zip(before, lengths, strict=True)]
            found[:, : lengths.max()] = turn_advantages(seen, totals, settings)
        else:
            found[:] = advantages_of(totals.reshape(-1, config.group_size), settings).reshape(-1, 1)
        return found

    shape = jax.ShapeDtypeStruct(rewards.shape, jnp.float32)
    return jax.pure_callback(on_host, shape, rewards, live, vmap_method="sequential")


def policy_loss(loss: Part, inputs: LossInputs) -> LossAndMetrics:
    """Applies a loss to inputs [B, T, F], whose weights are 0 for the unused factors."""
    inputs = jax.tree.map(lambda x: x.reshape(len(x), -1), inputs)
    if getattr(loss.function, "is_per_token", False):
        return loss(jax.tree.map(jnp.ravel, inputs))

    # Any other loss is promised one episode with no padding, so each length has its own branch.
    def of_length(length: int, inputs: LossInputs) -> LossAndMetrics:
        given = loss(jax.tree.map(lambda x: x[:length], inputs))
        return jax.tree.map(jnp.float32, given)

    def of_episode(inputs: LossInputs) -> LossAndMetrics:
        used = inputs.weights > 0
        order = jnp.argsort(~used, stable=True)
        branches = [partial(of_length, length + 1) for length in range(len(used))]
        return jax.lax.switch(used.sum() - 1, branches, jax.tree.map(lambda x: x[order], inputs))

    losses, metrics = jax.lax.map(of_episode, inputs)
    shares = inputs.weights.sum(-1) / inputs.weights.sum()
    return losses.sum(), {name: each @ shares for name, each in metrics.items()}
