"""A jitted environment behind gymnax's interface, for trainers such as purejaxrl's."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from vwjax.envs.discrete import FACTORS, Discrete, DiscreteAction
from vwjax.envs.features import flat_features
from vwjax.envs.state import EnvState
from vwjax.utils.errors import InputError
from vwjax.utils.extras import check_installed

check_installed("gymnax", "gymnax")

import gymnax  # noqa: E402
from gymnax.environments import spaces  # noqa: E402

__all__ = ["Gymnax", "GymnaxParams", "GymnaxState"]


@struct.dataclass
class GymnaxParams(gymnax.EnvParams):
    """The parameters of `Gymnax`, which may be traced or differ between worlds."""

    level: float = 1.0  # of the next problem


@struct.dataclass
class GymnaxState(gymnax.EnvState):
    """The state of `Gymnax`."""

    inner: EnvState  # the wrapped environment's
    chosen: jax.Array  # [6] int32 factors of the action so far
    factor: jax.Array  # [] int32: which one comes next


class Gymnax(gymnax.environments.environment.Environment):
    """Makes a `Discrete` environment a gymnax one, with a flat observation and one integer action.

    All combinations of the factors would be too many for one softmax. So each step chooses one
    factor, and the world changes once the op has all that it uses. The action is taken modulo the
    factor's size. The observation lies in [-1, 1], and ends with the next factor, its legal choices
    and the choices so far.
    """

    def __init__(self, env: Discrete) -> None:
        """Wraps `env`, which must not reset itself, since gymnax does that."""
        if not isinstance(env.action_spec, DiscreteAction):
            raise InputError(
                "Gymnax needs discrete actions: wrap the environment in Discrete first"
            )
        self.env = env
        self._sizes = [getattr(env.action_spec, name).size for name in FACTORS]

    @property
    def name(self) -> str:
        return self.env.name

    @property
    def num_actions(self) -> int:
        return max(self._sizes)

    @property
    def default_params(self) -> GymnaxParams:
        return GymnaxParams(max_steps_in_episode=self.env.max_steps * len(FACTORS))

    def action_space(self, params: GymnaxParams | None = None) -> spaces.Discrete:
        return spaces.Discrete(self.num_actions)

    def observation_space(self, params: GymnaxParams | None = None) -> spaces.Box:
        seen, _ = jax.eval_shape(self.reset, jax.random.key(0))
        return spaces.Box(-1, 1, seen.shape, seen.dtype)

    def reset_env(self, key: jax.Array, params: GymnaxParams) -> tuple[jax.Array, GymnaxState]:
        zero, chosen = jnp.int32(0), jnp.zeros(len(FACTORS), jnp.int32)
        inner = self.env.init(key, params.level)
        state = GymnaxState(time=zero, inner=inner, chosen=chosen, factor=zero)
        return self.get_obs(state), state

    def step_env(
        self, key: jax.Array, state: GymnaxState, action: jax.Array, params: GymnaxParams
    ) -> tuple[jax.Array, GymnaxState, jax.Array, jax.Array, dict[str, Any]]:
        choice = jnp.asarray(action, jnp.int32) % jnp.array(self._sizes)[state.factor]
        chosen = state.chosen.at[state.factor].set(choice)
        used = jnp.stack(jax.tree.leaves(self.env.uses(chosen[0])))
        waiting = used & (jnp.arange(len(FACTORS)) > state.factor)
        inner = jax.lax.cond(
            waiting.any(),
            lambda: state.inner.replace(reward=jnp.float32(0)),
            lambda: self.env.step(
                state.inner, DiscreteAction(**dict(zip(FACTORS, chosen, strict=True)))
            ),
        )
        factor = waiting.argmax().astype(jnp.int32)
        state = GymnaxState(time=state.time + 1, inner=inner, chosen=chosen, factor=factor)
        return self.get_obs(state), state, inner.reward, inner.terminated, {}

    def get_obs(self, state: GymnaxState, params: object = None, key: object = None) -> jax.Array:
        mask = self.env.action_mask(state.inner)
        legal = [self.env.legal(mask, name, state.chosen[0]) for name in FACTORS]
        legal = [jnp.pad(each, (0, self.num_actions - len(each))) for each in legal]
        parts = [
            flat_features(state.inner.observation, self.env.observation_spec),
            jax.nn.one_hot(state.factor, len(FACTORS)),
            jnp.stack(legal)[state.factor],
            *(
                jax.nn.one_hot(state.chosen[number], size) * (number < state.factor)
                for number, size in enumerate(self._sizes)
            ),
        ]
        return jnp.concatenate(parts, dtype=jnp.float32)
