import functools
import subprocess
import sys
from dataclasses import replace
from unittest import mock

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import vwjax
from vwjax.envs import Action, AutoReset, Discrete, EditGenerator, Selector, check_env
from vwjax.sim import Op, Status
from vwjax.sim.world import take

KEYS = jax.random.split(jax.random.PRNGKey(0), 256)


@functools.cache
def edit_env():
    return vwjax.make("Edit-v1", objects=8, edits=2)


@functools.cache
def starts():
    return jax.vmap(edit_env().init)(KEYS)


def test_edit_keeps_the_contract():
    check_env(edit_env())


@pytest.mark.integration
@pytest.mark.parametrize(
    ("name", "options", "by"),
    [
        ("Place-v2", {"crowded": True}, "cell"),
        ("Reconstruct-v1", {"size": (24, 16)}, "cell"),
        ("Edit-v1", {"edits": 2}, "cell"),
        ("Edit-v1", {"objects": 30, "edits": 7, "backend": "xla"}, "slot"),
    ],
)
def test_the_others_keep_it(name, options, by):
    check_env(Discrete(vwjax.make(name, **options), by))


@pytest.mark.integration
@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda p: p.replace(solution=p.solution.replace(slot=p.solution.slot * 0)), "full marks"),
        (lambda p: jax.debug.callback(lambda _: None, p.world.next_id) or p, "calls back"),
        (
            lambda p: p.replace(offers=p.offers.replace(name=p.offers.name + 99)),
            "name in the observation",
        ),
    ],
)
def test_the_checker_finds_a_broken_generator(spoil, fault):
    problem = take(starts().problem, 0)
    with pytest.raises(AssertionError, match=fault):
        check_env(vwjax.make("Edit-v1", generator=lambda key: spoil(problem), max_steps=3), 2)


def test_each_selector_has_one_reading_and_it_is_the_solution():
    problem = jax.device_get(starts().problem)
    for number in range(len(KEYS)):
        world, request, solution = take((problem.world, problem.request, problem.solution), number)
        for name, selector, anchor, slot in zip(
            request.name, request.selector, request.anchor, solution.slot, strict=True
        ):
            twins = np.flatnonzero(world.active & (world.name == name))
            x, y, _ = world.position[twins].T
            measures = [0 * x, -x, x, -y, y]
            if selector >= Selector.NEAREST:
                (landmark,) = world.position[world.active & (world.name == anchor)]
                gaps = np.linalg.norm(world.position[twins] - landmark, axis=-1)
                measures += [-gaps, gaps]
            assert twins[measures[selector] > measures[selector].max() - 1.9].tolist() == [slot]
    assert set(problem.request.selector.ravel()) == set(Selector) - {Selector.POSITION}
    assert set(problem.request.op.ravel()) == set(Op) - {Op.NONE}
    # No slot gives the answer away.
    assert np.bincount(problem.solution.slot.ravel()).max() < 0.2 * problem.solution.slot.size


@pytest.mark.parametrize(
    ("action", "status"),
    [
        (Action.of(Op.DELETE, slot=8), Status.UNKNOWN_ID),
        (Action.of(Op.DELETE, slot=-14), Status.UNKNOWN_ID),
        (Action.of(Op.ADD, offer=8), Status.NOT_ALLOWED),
        (Action.of(9), Status.NOT_ALLOWED),
        (Action.of(Op.TRANSLATE, vector=(np.nan, 0, 0)), Status.NOT_FINITE),
    ],
)
def test_an_illegal_action_uses_a_step_and_changes_nothing(action, status):
    state = take(starts(), 0)
    after = edit_env().step(state, action)
    chex.assert_trees_all_equal(after.world, state.world)
    assert (after.status, after.steps, after.terminated, after.reward) == (status, 1, False, 0)


def test_the_last_step_is_paid_as_the_world_stands_and_a_reward_fn_replaces_that():
    state = take(starts(), 0)
    for reward_fn, paid in ((edit_env().reward_fn, 0.5), (lambda s, c: c.progress - s.steps, -0.5)):
        env = replace(edit_env(), max_steps=1, reward_fn=reward_fn)
        after = env.step(state, env.oracle(state))
        assert (after.terminated, after.reward) == (True, paid)


@pytest.mark.integration
def test_auto_reset_pays_each_episode_and_draws_a_new_problem():
    env, wrapped = edit_env(), AutoReset(edit_env())

    def turn(state, _):
        state = wrapped.step(state, env.oracle(state))
        return state, (state.reward, state.steps, state.world.position)

    rewards, steps, places = jax.vmap(lambda s: jax.lax.scan(turn, s, length=6)[1])(starts())
    assert (rewards == jnp.array([0, 0, 1, 0, 0, 1])).all()
    assert (steps == jnp.array([1, 2, 0, 1, 2, 0])).all()
    assert (places[:, 2] != places[:, 5]).any((1, 2)).all()
    assert wrapped.action_spec == env.action_spec

    state = wrapped.step(wrapped.init(jax.random.key(0)), finish := Action.finish())
    state = wrapped.step(state, finish)
    with mock.patch("jax._src.compiler.compile_or_get_cached") as compiler:
        assert wrapped.step(state, finish).terminated and not compiler.called


SHARDED = """
import jax, vwjax
jax.config.update("jax_num_cpu_devices", 2)
mesh, split = jax.make_mesh((2,), ("worlds",)), jax.P("worlds")
for name, options in (("Edit-v1", {"backend": "xla"}), ("Place-v2", {"views": ("top",)})):
    env = vwjax.make(name, **options)

    def play(key):
        def turn(state, _):
            state = env.step(state, env.oracle(state))
            return state, state.reward

        return jax.lax.scan(turn, env.init(key), length=env.max_steps)[1].sum()

    keys = jax.device_put(jax.random.split(jax.random.key(0), 8), jax.NamedSharding(mesh, split))
    sharded = jax.shard_map(jax.vmap(play), mesh=mesh, in_specs=split, out_specs=split)
    rewards = jax.jit(sharded)(keys)
    assert rewards.tolist() == [1] * 8 and len(rewards.devices()) == 2
"""


@pytest.mark.integration
def test_it_runs_under_shard_map():
    subprocess.run([sys.executable, "-c", SHARDED], check=True)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("Edit", {}, "choose Edit-v1 or Place-v2 or Reconstruct-v1"),
        ("Reconstruct-v1", {"views": ()}, "needs a view"),
        ("Reconstruct-v1", {"objects": 0}, "1 or more"),
        ("Edit-v1", {"crowded": True}, "crowded: it has no meaning"),
        ("Edit-v1", {"views": "top"}, "views: expected a tuple"),
        ("Edit-v1", {"views": ("top",), "size": (0, 8)}, "each side must be"),
        ("Edit-v1", {"wishes": 2}, "wishes: it has no meaning with Edit-v1"),
        ("Place-v2", {"cases": []}, "cases: it has no meaning with Place-v2"),
        ("Edit-v1", {"cases": []}, "there are none"),
        ("Edit-v1", {"generator": EditGenerator(), "objects": 4}, "objects: it has no meaning"),
        ("Edit-v1", {"objects": 3, "edits": 3}, "need 4 objects"),
        ("Place-v2", {"wishes": 6}, "8 assets"),
        ("Edit-v1", {"max_steps": 0}, "max_steps"),
    ],
)
def test_a_wrong_option_is_named(name, options, cause):
    with pytest.raises(vwjax.InputError, match=cause):
        vwjax.make(name, **options)


@pytest.mark.integration
def test_a_tower_at_the_plots_centre_meets_no_wish():
    env = vwjax.make("Place-v2")

    def play(key):
        def add(state, number):
            request, offers = state.problem.request, state.problem.offers
            wish = (number >= jnp.cumsum(request.count)).sum()
            tops = state.world.position[:, 2] + state.world.size[:, 2]
            is_new = state.world.active & ~state.problem.world.active
            place = jnp.append(state.world.bounds[1, :2] / 2, (tops * is_new).max())
            op = jnp.where(wish < len(offers.op), Op.ADD, Op.NONE)
            state = env.step(state, Action.of(op, offer=wish, vector=place))
            return state, state.reward

        state, rewards = jax.lax.scan(add, env.init(key), jnp.arange(env.max_steps))
        return rewards.sum(), state.world.active.sum() - state.problem.world.active.sum()

    rewards, added = jax.jit(jax.vmap(play))(jax.random.split(jax.random.key(0), 256))
    assert added.min() >= 2 and rewards.mean() < 0.02
