"""A wrapper that starts a new episode whenever one ends."""

import functools
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from vwjax.envs.actions import Action
from vwjax.envs.environment import Environment
from vwjax.envs.state import EnvState


@dataclass(frozen=True)
class AutoReset:
    """Wraps an environment, so that a `scan` can go on without end.

    The step that ends an episode returns that episode's `reward` and `terminated`, with the first
    observation of the next. Under `vmap` every step also generates a problem, used or not.
    Its specs and other methods are those of `env`.
    """

    env: Environment

    def init(self, key: jax.Array) -> EnvState:
        """Starts the first episode."""
        return self.env.init(key)

    def step(self, state: EnvState, action: Action) -> EnvState:
        """Takes one action, and starts another episode if that ends this one."""
        return _step(self.env, state, action)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "env"), name)


@functools.partial(jax.jit, static_argnums=0)
def _step(env: Environment, state: EnvState, action: Action) -> EnvState:
    state = env.step(state.replace(terminated=jnp.zeros_like(state.terminated)), action)
    ended = {"reward": state.reward, "terminated": state.terminated, "status": state.status}
    return jax.lax.cond(
        state.terminated, lambda: env.init(state.key).replace(**ended), lambda: state
    )
