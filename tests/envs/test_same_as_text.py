"""The same edits give the same worlds, pixels and rewards here as in a text episode."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import vwjax
from vwjax.agent import EpisodeSettings, OraclePolicy, Reply, run_episodes
from vwjax.agent.calls import format_call
from vwjax.cli.main import main
from vwjax.data import write_case
from vwjax.sim import Op
from vwjax.sim.world import take

EPISODES, SIZE = 48, (40, 32)
VIEWS = ("front", "top")


def play(env):
    """Plays the oracle, with a random action in place of one step in four."""

    def turn(state, key):
        choice, drawn = jax.random.split(key)
        is_random = jax.random.uniform(choice) < 0.25
        both = env.random_action(drawn, state), env.oracle(state)
        action = jax.tree.map(lambda a, b: jnp.where(is_random, a, b), *both)
        after = env.step(state, action)
        return after, (state, action, after)

    def episode(key):
        return jax.lax.scan(
            turn, env.init(key, 2 * jax.random.uniform(key)), jax.random.split(key, env.max_steps)
        )[1]

    keys = jax.random.split(jax.random.PRNGKey(1), EPISODES)
    return jax.device_get(jax.jit(jax.vmap(episode))(keys))


def call_of(case, state, action):
    (x, y, z), degrees = action.vector.tolist(), float(action.degrees)
    target = {"id": int(state.world.instance_id[action.slot])}
    if action.op == Op.ADD:
        name = case.catalog.name(int(state.problem.offers.name[action.offer]))
        return format_call("asset_add", {"asset": name, "x": x, "y": y, "z": z, "yaw": degrees})
    calls = {
        Op.DELETE: ("asset_delete", target),
        Op.ROTATE: ("asset_rotate", target | {"degrees": degrees}),
        Op.TRANSLATE: ("asset_translate", target | {"dx": x, "dy": y, "dz": z}),
    }
    return format_call(*calls[int(action.op)]) if action.op else "Done."


class Replays:
    def __init__(self, scripts):
        self.scripts, self.own = scripts, {}

    def respond(self, episodes):
        self.own = self.own or dict(zip(episodes, self.scripts, strict=True))
        return [Reply(self.own[each][len(each.replies)]) for each in episodes]


def objects_in(world):
    fields = ("instance_id", "name", "asset", "exempt", "marks", "position", "rotation", "size")
    return [np.asarray(getattr(world, field)[world.active], np.float32) for field in fields]


@pytest.mark.integration
@pytest.mark.parametrize("source", ["Edit-v1", "Place-v2", "Reconstruct-v1", "dataset"])
def test_worlds_pixels_and_rewards_are_equal(source, request, tmp_path, capsys):
    options = {"Edit-v1": {"edits": 3}, "Place-v2": {"crowded": True}}.get(source, {})
    options |= {"objects": 3} if source == "Reconstruct-v1" else {}
    if source == "dataset":
        dataset = request.getfixturevalue("dataset")
        listed = dataset.cases("rl")
        cases = [each for each in listed if each.route == "verified" and each.world.capacity < 64]
        source, options = "Edit-v1", {"cases": [c for c in cases if not c.scattered]}
    env = vwjax.make(source, views=VIEWS, size=SIZE, **options)
    before, actions, after = play(env)
    cases = [env.to_case(take(before, (number, 0))) for number in range(EPISODES)]
    scripts = [
        [call_of(case, *take((before, actions), (number, t))) for t in range(env.max_steps)]
        for number, case in enumerate(cases)
    ]
    settings = EpisodeSettings(views=VIEWS, width=SIZE[0], height=SIZE[1], max_turns=env.max_steps)
    episodes = run_episodes(cases, Replays(scripts), settings)

    for number, episode in enumerate(episodes):
        last = take(after, (number, -1))
        assert len(episode.replies) == last.steps
        for ours, theirs in zip(*map(objects_in, (last.world, episode.worlds[-1])), strict=True):
            np.testing.assert_array_equal(ours, theirs)
        for turn, observation in enumerate(episode.observations):
            # The two programs are compiled apart, and on some processors round an edge differently.
            is_request = source == "Reconstruct-v1" and turn == 0
            shown = before.problem.request.picture if is_request else before.views
            assert (observation.views != shown[number, turn]).any(-1).sum() <= 2
    rewards = after.reward.sum(1)
    np.testing.assert_allclose(rewards, [each.reward for each in episodes], atol=1e-6)
    assert {0, 1} < set(rewards.tolist())
    assert all(each.reward == 1 for each in run_episodes(cases, OraclePolicy(), settings))

    if "edits" in options:
        best = int(rewards.argmax())
        write_case(cases[best], tmp_path / "case", final=take(after.world, (best, -1)))
        assert main(["score", str(tmp_path / "case"), "--json"]) == 0
        assert json.loads(capsys.readouterr().out.splitlines()[0])["total_reward"] == 1
