"""A wrapper that starts a new episode whenever one ends."""

from dataclasses import dataclass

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
    """

    env: Environment

    def init(self, key: jax.Array) -> EnvState:
        """Starts the first episode."""
        return self.env.init(key)

    def step(self, state: EnvState, action: Action) -> EnvState:
        """Takes one action, and starts another episode if that ends this one."""
        state = self.env.step(state.replace(terminated=jnp.zeros_like(state.terminated)), action)
        ended = {"reward": state.reward, "terminated": state.terminated, "status": state.status}
        return jax.lax.cond(
            state.terminated, lambda: self.env.init(state.key).replace(**ended), lambda: state
        )
