"""PPO and GRPO from rewards alone. Generating, drawing, playing, verifying and learning are one
compiled program.

Axes: B episodes, T actions of an episode, F factors of an action.
"""

import functools
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from vwjax.baselines import objectives
from vwjax.baselines.agent import Agent, Rollouts, Weights
from vwjax.baselines.settings import BaselineConfig
from vwjax.envs.discrete import DiscreteAction
from vwjax.envs.state import EnvState
from vwjax.rl.advantages import check_advantage
from vwjax.rl.losses import LossAndMetrics, LossInputs, Metrics, check_loss, open_loss

Record = dict[str, float]

_VALUE_WEIGHT = 1.0
_RAMP_STEPS = 10
_MOMENTUM = 0.9
_TIMED_STEPS = 20


class Trainer:
    """Trains a baseline. Its program is compiled once, for any number of seeds."""

    def __init__(self, config: BaselineConfig) -> None:
        """Opens the agent, the loss and the advantage, and checks them."""
        self.config, self.agent, self._loss = config, Agent(config), open_loss(config.grpo)
        check_loss(self._loss)
        check_advantage(config.grpo)
        muon = optax.contrib.muon(1.0, beta=_MOMENTUM, consistent_rms=0.2)
        self._optimiser = optax.chain(optax.clip_by_global_norm(1.0), muon)

    def train(
        self, seed: int | None = None, log: Callable[[Record], object] = lambda _: None
    ) -> tuple[Weights, Record]:
        """Trains from random weights, and returns the weights and a summary. `log` gets each step's
        metrics. By default the seed is the config's."""
        config, actions = self.config, 0.0
        carry = self._start(jax.random.key(config.seed if seed is None else seed))
        program, start = self._program(carry), time.monotonic()
        for number in range(config.steps):
            carry, metrics = program(carry, *self._schedule(number))
            record = {name: float(each) for name, each in jax.device_get(metrics).items()}
            if not all(abs(each) < jnp.inf for each in record.values()):
                raise FloatingPointError(f"step {number + 1} gave {record}")
            actions += record["turns"] * config.episodes
            log({"step": number + 1, **record})
        seconds, weights = time.monotonic() - start, carry[0]
        summary = {"work_s": round(seconds, 2), "steps_per_s": round(actions / seconds)}
        if config.time_environment:
            summary["environment_share"] = self._environment_s(weights) * config.steps / seconds
        return weights, self.agent.scores(weights) | summary

    def _schedule(self, number: int) -> tuple[float, float, float]:
        """Returns a step's learning rate, entropy bonus and level."""
        config, done = self.config, number / self.config.steps
        decay, ramp = min(1, 2 * (1 - done)), min(1, (number + 1) / _RAMP_STEPS)
        level = min(1.0, done / config.curriculum) if config.curriculum else 1.0
        return config.learning_rate * decay * ramp, config.entropy * decay, level

    @functools.partial(jax.jit, static_argnums=0)
    def _start(self, key: jax.Array) -> Any:
        weights_key, key = jax.random.split(key)
        weights = self.agent.initial_weights(weights_key)
        return weights, self._optimiser.init(weights), key

    def _program(self, carry: Any) -> Any:
        if not hasattr(self, "_compiled"):
            self._compiled = jax.jit(self._step).lower(carry, *self._schedule(0)).compile()
        return self._compiled

    def _problems(self, key: jax.Array, level: float) -> EnvState:
        copies = self.config.rollouts_a_problem
        keys = jax.random.split(key, self.config.episodes // copies)
        states = jax.vmap(self.agent.env.init, (0, None))(keys, level)
        return jax.tree.map(lambda x: jnp.repeat(x, copies, 0), states)

    def _step(self, carry: Any, rate: float, entropy: float, level: float) -> tuple[Any, Metrics]:
        config, (weights, moments, key) = self.config, carry
        key, problems_key, actions_key = jax.random.split(key, 3)
        _, played = self.agent.play(weights, self._problems(problems_key, level), actions_key)
        values = played.choice.value * played.live
        if config.algorithm == "grpo":
            advantages, returns = (
                objectives.group_advantages(config, played.reward, played.live),
                None,
            )
        else:
            advantages = objectives.gae(config, played.reward, values)
            returns = advantages + values
            if config.normalise_advantages:
                advantages = jax.nn.standardize(advantages, None, epsilon=1e-8, where=played.live)

        def update(carry: Any, batch: Any) -> tuple[Any, Metrics]:
            weights, moments = carry
            gradients, metrics = jax.grad(self._total_loss, has_aux=True)(weights, *batch, entropy)
            directions, moments = self._optimiser.update(gradients, moments, weights)
            return (jax.tree.map(lambda w, d: w + rate * d, weights, directions), moments), metrics

        batches = jax.tree.map(
            lambda x: x.reshape(config.updates, -1, *x.shape[1:]), (played, advantages, returns)
        )
        # Inside a loop, XLA's CPU code for a convolution's gradient is 30 times slower.
        unroll = config.updates + 1 if config.network == "conv" else 1
        (weights, moments), metrics = jax.lax.scan(
            update, (weights, moments), batches, unroll=unroll
        )
        metrics |= {
            "reward": played.reward.sum(-1),
            "turns": played.live.sum(-1),
            "level": jnp.asarray(level),
        }
        return (weights, moments, key), jax.tree.map(jnp.mean, metrics)

    def _total_loss(
        self,
        weights: Weights,
        played: Rollouts,
        advantages: jax.Array,
        returns: jax.Array | None,
        entropy: float,
    ) -> LossAndMetrics:
        old, live = played.choice, played.live
        inputs = played.seen, played.mask, None, old.action
        new: Any = self.agent.policy.apply(
            weights, *jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), inputs)
        )
        new = jax.tree.map(lambda x: x.reshape(*live.shape, *x.shape[1:]), new)
        used = jnp.stack(jax.tree.leaves(self.agent.env.uses(old.action.op)), -1) & live[..., None]
        tokens = LossInputs(
            logprobs=new.logprobs * used,
            old_logprobs=old.logprobs * used,
            sampled_logprobs=old.logprobs * used,
            reference_logprobs=old.uniform_logprobs * used,
            advantages=advantages[..., None] * used,
            weights=used / used.sum(),
        )
        loss, metrics = objectives.policy_loss(self._loss, tokens)
        metrics |= {"entropy": (tokens.weights * new.entropies).sum()}
        if returns is not None:
            loss += _VALUE_WEIGHT * ((new.value - returns) ** 2).mean(where=live)
        return loss - entropy * metrics["entropy"], metrics | {"loss": loss}

    def _environment_s(self, weights: Weights) -> float:
        """Times a step's problems, masks, edits, views and rewards, by replaying the policy's
        actions."""
        env, key = self.agent.env, jax.random.key(0)

        def turn(states: EnvState, actions: DiscreteAction) -> tuple[EnvState, Any]:
            after = jax.vmap(env.step)(states, actions)
            return after, (states.observation, jax.vmap(env.action_mask)(states), after.reward)

        play = jax.jit(
            lambda key: self.agent.play(weights, self._problems(key, 1.0), key)[1].choice
        )
        actions = jax.tree.map(jnp.transpose, play(key).action)
        replay = jax.jit(lambda key, actions: jax.lax.scan(turn, self._problems(key, 1.0), actions))
        jax.block_until_ready(replay(key, actions))
        start = time.monotonic()
        for _ in range(_TIMED_STEPS):
            jax.block_until_ready(replay(key, actions))
        return (time.monotonic() - start) / _TIMED_STEPS
