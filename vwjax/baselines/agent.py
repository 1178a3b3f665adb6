"""A network in its environment: playing episodes, scoring them, and saving the weights.

Axes: B episodes, T actions of an episode.
"""

import functools
import json
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy
from flax import struct, traverse_util

from vwjax.baselines.networks import ConvNet, Transformer
from vwjax.baselines.objectives import training_reward
from vwjax.baselines.policy import Choice, Policy
from vwjax.baselines.settings import BaselineConfig
from vwjax.envs.discrete import FACTORS, Discrete, DiscreteMask
from vwjax.envs.registry import make
from vwjax.envs.state import EnvObservation, EnvState
from vwjax.utils.errors import InputError, located
from vwjax.utils.records import validated

Weights = Any

VERSION = 1
_TEST_SEED = 2**31 - 2
_TESTS_AT_ONCE = 128


class Rollouts(struct.PyTreeNode, kw_only=True):
    """A batch of episodes. Every array has the leading axes [B, T]."""

    seen: EnvObservation
    mask: DiscreteMask
    choice: Choice
    reward: jax.Array
    live: jax.Array  # bool: the episode had not yet ended


class Agent:
    """The environment and the policy that a config names. Weights are passed to its methods."""

    def __init__(self, config: BaselineConfig) -> None:
        """Opens the environment, in the `Discrete` form that the network needs."""
        self.config, looks = config, config.network == "conv"
        if not looks and config.env.name == "Reconstruct-v1":
            raise InputError("network: Reconstruct-v1 needs conv, since its request is a picture")
        with located("env"):
            env = make(
                **config.env.model_dump(exclude={"size", "cells"}),
                views=("top",) * looks,
                size=(config.env.size,) * 2,
                reward_fn=functools.partial(training_reward, config),
            )
            self.env = Discrete(env, "cell" if looks else "slot", config.env.cells)
        sizes = self.env.observation_spec, config.width, config.depth
        network: nn.Module = ConvNet(*sizes, config.patch) if looks else Transformer(*sizes)
        self.policy = Policy(self.env, network)

    def initial_weights(self, key: jax.Array) -> Weights:
        """Returns random weights, under which every legal choice is as likely as another."""
        state = jax.eval_shape(self.env.init, key)
        shapes = jax.eval_shape(lambda s: (s.observation, self.env.action_mask(s)), state)
        return self.policy.init(
            key, *jax.tree.map(lambda x: jnp.zeros((1, *x.shape), x.dtype), shapes)
        )

    def act(self, weights: Weights, states: EnvState, key: jax.Array | None = None) -> Choice:
        """Chooses an action in each of a batch of states: at random with a key, and otherwise the
        likeliest. The result's `action` is for `agent.env.step`."""
        return self._act(weights, states, key)[0]

    def _act(self, weights: Weights, states: EnvState, key: jax.Array | None) -> tuple[Any, Any]:
        masks = jax.vmap(self.env.action_mask)(states)
        draws = None if key is None else jax.random.uniform(key, (len(masks.op), len(FACTORS)))
        return self.policy.apply(weights, states.observation, masks, draws), masks

    def play(
        self, weights: Weights, states: EnvState, key: jax.Array | None = None
    ) -> tuple[EnvState, Rollouts]:
        """Plays a batch of states to the end, and returns the last states and the episodes."""

        def turn(states: EnvState, key: jax.Array | None) -> tuple[EnvState, Rollouts]:
            choice, masks = self._act(weights, states, key)
            after = jax.vmap(self.env.step)(states, choice.action)
            return after, Rollouts(
                seen=states.observation,
                mask=masks,
                choice=choice,
                reward=after.reward,
                live=~states.terminated,
            )

        keys = None if key is None else jax.random.split(key, self.env.max_steps)
        states, rollouts = jax.lax.scan(turn, states, keys, length=self.env.max_steps)
        return states, jax.tree.map(lambda x: x.swapaxes(0, 1), rollouts)

    def test_episodes(self, weights: Weights) -> EnvState:
        """Returns the last states of the config's unseen problems, at level 1, after the likeliest
        actions."""
        count = self.config.tests
        numbers = np.arange(-(-count // _TESTS_AT_ONCE) * _TESTS_AT_ONCE).reshape(
            -1, _TESTS_AT_ONCE
        )
        batches = [self._test(weights, each) for each in numbers]
        return jax.tree.map(lambda *each: jnp.concatenate(each)[:count], *batches)

    def scores(self, weights: Weights) -> dict[str, float]:
        """Scores `test_episodes` by the environment's own sparse reward."""
        return {
            name: float(each) for name, each in self._scores(self.test_episodes(weights)).items()
        }

    def save(self, weights: Weights, path: str | Path) -> None:
        """Writes the config and the weights as a safetensors file."""
        about = {"version": str(VERSION), "config": self.config.model_dump_json()}
        arrays = traverse_util.flatten_dict(jax.device_get(weights), sep=".")
        Path(path).write_bytes(safetensors.numpy.save(arrays, about))

    @classmethod
    def load(cls, path: str | Path) -> tuple["Agent", Weights]:
        """Returns the agent and the weights in a file that `save` wrote."""
        with located(path):
            try:
                with safetensors.safe_open(path, "numpy") as file:
                    about, arrays = file.metadata() or {}, safetensors.numpy.load_file(path)
            except (OSError, safetensors.SafetensorError) as error:
                raise InputError(f"cannot be read as a safetensors file: {error}") from None
            if about.get("version") != str(VERSION) or "config" not in about:
                raise InputError(f"expected a baseline's weights of version {VERSION}")
            agent = cls(validated(BaselineConfig, json.loads(about["config"])))
        return agent, traverse_util.unflatten_dict(arrays, sep=".")

    @functools.partial(jax.jit, static_argnums=0)
    def _test(self, weights: Weights, numbers: jax.Array) -> EnvState:
        keys = jax.vmap(jax.random.fold_in, (None, 0))(jax.random.key(_TEST_SEED), numbers)
        return self.play(weights, jax.vmap(self.env.init)(keys))[0]

    @functools.partial(jax.jit, static_argnums=0)
    def _scores(self, states: EnvState) -> dict[str, jax.Array]:
        checks = jax.vmap(self.env.check)(states)
        found = {
            "pass_at_1": checks.reward,
            "perfect": checks.reward == 1,
            "constraints_met": checks.progress,
            "collision_free": checks.verdict.collision_pass,
        }
        return jax.tree.map(jnp.mean, found)
