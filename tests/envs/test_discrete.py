"""`Discrete`, levels, dense rewards, specs and GIFs."""

import functools
from dataclasses import replace

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image

import vwjax
from tests.verifier.fcl_judge import new_objects_are_clear
from vwjax.envs import AutoReset, Discrete, DiscreteAction, Selector, dense_reward, save_gif
from vwjax.render import render_layers
from vwjax.render.cameras import only_views
from vwjax.sim import Op, Status
from vwjax.sim.world import take

KEYS = jax.random.split(jax.random.PRNGKey(0), 64)


@functools.cache
def edit_env():
    return vwjax.make("Edit-v1", objects=8, edits=2, size=(48, 32))


@functools.cache
def starts():
    return jax.vmap(edit_env().init)(KEYS, jnp.ones(len(KEYS)))


def action(**given):
    fields = dict.fromkeys(DiscreteAction.__dataclass_fields__, 0) | given
    return DiscreteAction(**jax.tree.map(jnp.int32, fields))


def test_a_cell_names_the_object_that_the_rasteriser_draws_in_it():
    env, states = Discrete(edit_env(), cells=48), starts()
    cameras = only_views(jax.jit(jax.vmap(env.cameras))(states.problem), ("top",))
    layers = render_layers(states.world, cameras, env.library.meshes, size=(48 * 9, 48 * 6))
    drawn = np.asarray(layers.instance)[:, 0, 3::6, 4::9].reshape(len(KEYS), -1)
    deletes = jax.vmap(lambda cell: action(op=Op.DELETE, target=cell))(jnp.arange(48**2))
    slots = jax.jit(jax.vmap(jax.vmap(env.decode, (None, 0)), (0, None)))(states, deletes).slot
    named = np.where(slots < 0, 0, np.take_along_axis(states.world.instance_id, slots, 1))
    assert (drawn > 0).sum() > 500 and (named == drawn)[drawn > 0].mean() > 0.97
    assert (named[drawn <= 0] > 0).mean() < 0.1
    masks = jax.jit(jax.vmap(env.action_mask))(states)
    np.testing.assert_array_equal(masks.target[:, Op.DELETE], slots >= 0)
    assert (masks.target[:, Op.ADD] == (drawn >= 0)).mean() > 0.97  # the sky is off the map


@pytest.mark.parametrize(
    ("by", "given"),
    [
        ("cell", {"op": Op.DELETE}),  # the corner shows only sky
        ("cell", {"op": Op.ADD, "target": 64**2}),
        ("slot", {"op": Op.ADD, "target": 9}),
        ("slot", {"op": Op.TRANSLATE, "dx": 11}),
        ("slot", {"op": Op.ROTATE, "angle": -1}),
    ],
)
def test_an_illegal_choice_uses_a_step_and_changes_nothing(by, given):
    state = take(starts(), 0)
    after = edit_env().step(state, Discrete(edit_env(), by).decode(state, action(**given)))
    chex.assert_trees_all_equal(after.world, state.world)
    assert after.status != Status.DONE and after.steps == 1


def test_specs_give_vocabularies_and_bounds_of_the_maps_size():
    env = Discrete(edit_env(), cells=8)
    assert [each.size for each in jax.tree.leaves(env.action_spec)] == [5, 64, 8, 11, 11, 24]
    seen = env.observation_spec
    assert (seen.position.minimum, seen.position.maximum) == (0, 16)
    assert (seen.name.minimum, seen.name.size) == (-1, len(env.library.assets) + 1)
    assert seen.request.selector.size == len(Selector) and seen.steps.maximum == env.max_steps
    assert edit_env().action_spec.vector.maximum == 16


def test_levels_differ_within_a_batch():
    levels = jnp.arange(len(KEYS)) % 2.0
    mixed = jax.vmap(edit_env().init)(KEYS, levels)
    chex.assert_trees_all_equal(take(mixed, np.s_[1::2]), take(starts(), np.s_[1::2]))
    easy = take(mixed, np.s_[::2])
    assert (easy.world.active.sum(-1) == 3).all() and (easy.action_mask.offer.sum(-1) == 1).all()
    assert (easy.problem.request.selector == Selector.NAME).all()


@pytest.mark.parametrize(("option", "value"), [("by", "pixel"), ("cells", 0), ("angles", [])])
def test_a_wrong_option_is_named(option, value):
    with pytest.raises(vwjax.InputError, match=f"{option}:"):
        Discrete(edit_env(), **{option: value})


@pytest.mark.integration
def test_wrappers_compose_either_way_and_dense_rewards_add_up_to_the_final_one():
    dense = replace(edit_env(), reward_fn=dense_reward)

    def play(env, key):
        def turn(state, key):
            both = env.random_action(key, state), env.oracle(state)
            is_random = jax.random.uniform(jax.random.fold_in(key, 1)) < 0.2
            state = env.step(state, jax.tree.map(lambda a, b: jnp.where(is_random, a, b), *both))
            return state, (state.reward, state.terminated, state.level)

        return jax.lax.scan(turn, env.init(key, 0.5), jax.random.split(key, 16))[1]

    sparse, (rises, ends, levels) = (
        jax.jit(jax.vmap(functools.partial(play, env)))(KEYS)
        for env in (AutoReset(Discrete(edit_env(), "slot")), Discrete(AutoReset(dense), "slot"))
    )
    np.testing.assert_array_equal(ends, sparse[1])
    np.testing.assert_allclose(rises.cumsum(1)[ends], sparse[0].cumsum(1)[ends], atol=1e-5)
    assert (ends.sum(1) >= 2).all() and (levels == 0.5).all()
    assert {-0.5, 0.5} <= set(rises[~ends].tolist()) and not sparse[0][~ends].any()


@pytest.mark.integration
def test_most_random_placements_on_a_crowded_plot_collide_and_fcl_agrees():
    env = vwjax.make("Place-v2", crowded=True)

    def place(key):
        state = env.init(key)
        x, y, turn = jax.random.uniform(jax.random.fold_in(key, 1), (3,))
        added = env.oracle(state).replace(vector=jnp.array([24 * x, 24 * y, 0]), degrees=360 * turn)
        state = env.step(state, added)
        return state, env.check(state).verdict.collision_pass

    states, ours = jax.device_get(jax.jit(jax.vmap(place))(KEYS))
    theirs = [new_objects_are_clear(env.library, take(states, n), 0.1) for n in range(len(KEYS))]
    assert np.mean(theirs) < 0.5 and np.mean(ours == theirs) > 0.9


@pytest.mark.integration
def test_a_gif_has_a_frame_for_each_state_up_to_the_end(tmp_path):
    env = Discrete(vwjax.make("Reconstruct-v1", objects=2))
    states = [env.init(KEYS[0])]
    for _ in range(env.max_steps):
        states.append(env.step(states[-1], env.oracle(states[-1])))
    save_gif(env, jax.tree.map(lambda *each: jnp.stack(each), *states), tmp_path / "built.gif")
    with Image.open(tmp_path / "built.gif") as gif:
        assert gif.n_frames == 4
        for frame, is_built in ((0, False), (3, True)):
            gif.seek(frame)
            picture, built = np.split(np.asarray(gif.convert("RGB"))[:640], 2)
            assert (picture == built).all() == is_built
