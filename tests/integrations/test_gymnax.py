"""`Gymnax` under gymnax's own registry, wrappers and spaces."""

import jax
import jax.numpy as jnp
import pytest

import vwjax
from vwjax.envs import Discrete

pytestmark = pytest.mark.integration


def test_the_oracle_earns_full_marks_one_factor_at_a_time():
    import gymnax
    from gymnax.wrappers import FlattenObservationWrapper, LegacyStepAPIWrapper

    from vwjax.integrations.gymnax import Gymnax

    plain = vwjax.make("Edit-v1", objects=4)
    with pytest.raises(vwjax.InputError, match="Discrete"):
        Gymnax(plain)
    discrete = Discrete(plain, by="slot")
    gymnax.register("Edit-v1", lambda: FlattenObservationWrapper(Gymnax(discrete)))
    env, params = gymnax.make("Edit-v1")
    env = LegacyStepAPIWrapper(env)

    def play(key, level):
        def turn(state, key):
            choice = jnp.stack(jax.tree.leaves(discrete.oracle(state.inner)))[state.factor]
            seen, state, reward, done, _ = env.step(key, state, choice, own)
            return state, (seen, reward, done, state.inner.problem.world.active.sum())

        own = params.replace(level=level)
        return jax.lax.scan(turn, env.reset(key, own)[1], jax.random.split(key, 21))[1]

    keys, levels = jax.random.split(jax.random.PRNGKey(0), 32), jnp.arange(32) % 2.0
    seen, rewards, ends, objects = jax.jit(jax.vmap(play))(keys, levels)
    assert (rewards == ends).all() and (ends.sum(1) >= 3).all()
    assert (objects[::2] == 2).all() and (objects[1::2] == 4).all()
    assert seen.shape[2:] == env.observation_space(params).shape and jnp.abs(seen).max() <= 1
    assert env.action_space(params).n == 24
