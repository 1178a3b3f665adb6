"""Tests that an environment keeps the contract that trainers rely on."""

from collections.abc import Callable, Sequence
from typing import Any

import chex
import jax
import jax.numpy as jnp

from vwjax.envs.actions import Action
from vwjax.envs.specs import Bounds, path_of
from vwjax.envs.state import EnvState
from vwjax.sim.edits import Status
from vwjax.sim.world import take


def check_env(env: Any, episodes: int = 64, seed: int = 0) -> None:
    """Plays the oracle, random actions and nothing at all, under `jit`, `vmap` and `scan`. Half of
    the episodes are at level 1. `env` may be wrapped in `Discrete`.

    Raises:
        AssertionError: With the part of the contract that is broken. The contract is that
            observations and actions fit their specs, a step keeps the state's types and calls
            nothing on the host, legal actions succeed, rewards are finite, episodes end, a finished
            state stays as it is and earns 0, the solution gets full marks and an untouched world
            does not, and an episode is the same alone as in a batch.
    """
    keys = jax.random.split(jax.random.PRNGKey(seed), episodes)
    levels = jnp.linspace(0, 2, episodes).clip(max=1).at[-1].set(1)
    first = jax.jit(jax.vmap(env.init))(keys, levels)
    _check_types(env, take(first, 0))

    def act(key: jax.Array, state: EnvState, is_oracle: jax.Array) -> Action:
        drawn = env.random_action(jax.random.fold_in(key, state.steps), state)
        return jax.tree.map(lambda a, b: jnp.where(is_oracle, a, b), env.oracle(state), drawn)

    play = jax.jit(jax.vmap(lambda *episode: _play(env, act, *episode), (0, 0, None)))
    marks = jax.jit(jax.vmap(lambda state: env.check(state).reward))
    for player in ("the oracle", "random actions"):
        actions, states = play(keys, first, player == "the oracle")  # [episodes, max_steps + 1]
        last, extra = (jax.tree.map(lambda x, n=n: x[:, n], states) for n in (-2, -1))
        _require(last.terminated.all(), f"an episode of {player} went on past max_steps")
        _check_bounds(
            "the observation", (first.observation, states.observation), env.observation_spec
        )
        _check_bounds(f"an action of {player}", [actions], env.action_spec)
        _require((states.status == Status.DONE).all(), f"an action of {player} was refused")
        _require(jnp.isfinite(states.reward).all(), f"a reward for {player} is not finite")
        _require(not extra.reward.any(), "a step of a finished state got a reward")
        _same(last.replace(reward=extra.reward), extra, "a step changed a finished state")
        if player == "the oracle":
            _require((marks(last) == 1).all(), "a problem's solution does not get full marks")
    _require((marks(first) < 1).all(), "a problem gets full marks with nothing done")

    alone = env.init(keys[-1])
    for number in range(env.max_steps):
        alone = env.step(alone, take(take(actions, -1), number))
    _same(alone, take(last, -1), "an episode differs alone from in a batch")


def _play(
    env: Any,
    act: Callable[..., Action],
    key: jax.Array,
    state: EnvState,
    is_oracle: jax.Array,
) -> tuple[Action, EnvState]:
    def turn(state: EnvState, _: None) -> tuple[EnvState, tuple[Action, EnvState]]:
        after = env.step(state, action := act(key, state, is_oracle))
        return after, (action, after)

    return jax.lax.scan(turn, state, length=env.max_steps + 1)[1]


def _check_types(env: Any, state: EnvState) -> None:
    key = jax.random.PRNGKey(0)
    action = jax.eval_shape(env.oracle, state)
    for what, found, expected in (
        ("the observation", state.observation, env.observation_spec),
        ("the oracle's action", action, env.action_spec),
        ("a random action", jax.eval_shape(env.random_action, key, state), env.action_spec),
        ("the state after a step", jax.eval_shape(env.step, state, action), state),
    ):
        types = [
            jax.tree.map(lambda x: (x.shape, jnp.dtype(x.dtype)), t) for t in (found, expected)
        ]
        _require(types[0] == types[1], f"{what} has the types {types[0]}, and not {types[1]}")
    program = str(jax.make_jaxpr(lambda key, act: env.step(env.init(key), act))(key, action))
    _require("_callback" not in program, "init or step calls back to the host")


def _check_bounds(what: str, trees: Sequence[Any], spec: Any) -> None:
    def check(keys: jax.tree_util.KeyPath, bounds: Bounds, *fields: jax.Array) -> None:
        fits = all(((x >= bounds.minimum) & (x <= bounds.maximum)).all() for x in fields)
        limits = f"{bounds.minimum} to {bounds.maximum}"
        _require(fits, f"{path_of(keys)} in {what} is not from {limits}, as its spec says")

    jax.tree.map_with_path(check, spec, *trees)


def _same(first: EnvState, second: EnvState, fault: str) -> None:
    # Cameras are fitted in float32, so a batch may round a few pixels otherwise.
    states: Any = [each.replace(views=None) for each in (first, second)]
    chex.assert_trees_all_close(*states, atol=1e-4, custom_message=fault)
    if first.views is not None:
        _require(jnp.mean(first.views != second.views) < 0.01, f"{fault}: in its views")


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise AssertionError(fault)
