"""The base of all wrappers, and the one that starts a new episode whenever one ends."""

import functools
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from vwjax.envs.state import EnvState


@dataclass(frozen=True, eq=False)
class Wrapper:
    """A wrapper around an environment or another wrapper. Whatever a subclass does not define is
    that of `env`."""

    env: Any

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "env"), name)


class AutoReset(Wrapper):
    """Wraps an environment, so that a `scan` can go on without end.

    The step that ends an episode returns that episode's `reward` and `terminated`, with the first
    observation of the next. The next episode has the state's `level`, which a curriculum may
    replace at any time. Under `vmap` every step also generates a problem, used or not.
    """

    def step(self, state: EnvState, action: Any) -> EnvState:
        """Takes one action, and starts another episode if that ends this one."""
        return _step(self.env, state, action)


@functools.partial(jax.jit, static_argnums=0)
def _step(env: Any, state: EnvState, action: Any) -> EnvState:
    state = env.step(state.replace(terminated=jnp.zeros_like(state.terminated)), action)
    ended = {"reward": state.reward, "terminated": state.terminated, "status": state.status}
    return jax.lax.cond(
        state.terminated, lambda: env.init(state.key, state.level).replace(**ended), lambda: state
    )
