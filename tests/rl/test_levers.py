"""Shaped rewards, credit for each turn, and what a model's context holds."""

from dataclasses import replace

import numpy as np
import pytest

from tests.helpers import Scripted, call, case_of, delete, thing
from tests.rl.rig import KeepsEditing, ScriptedEngine, smoke
from vwjax import InputError
from vwjax.agent import EpisodeSettings, run_episodes
from vwjax.rl import load_config
from vwjax.rl.config.stages import GrpoSettings
from vwjax.rl.learning.rows import episode_rows
from vwjax.rl.prompts import Completion
from vwjax.rl.rewards import shaped_rewards, turn_advantages, turn_potentials
from vwjax.rl.sampling.engine import sampler_of
from vwjax.rl.sampling.policy import TokenPolicy
from vwjax.utils.plugins import is_trusted, plugin_inputs
from vwjax.utils.provenance import record_provenance

CASE = case_of(
    [thing(name, 5 * n, 5, size=(4, 4, 4)) for n, name in enumerate("abcde", 1)],
    [delete("a", 5, 5), delete("b", 10, 5)],
)
A, B, C, D = (call("asset_delete", id=number) for number in (1, 2, 3, 4))
IDLE = call("asset_delete", id=99)


def played(*scripts):
    settings = EpisodeSettings(views=(), room=3, max_turns=2)
    return [run_episodes([CASE], Scripted(*script), settings)[0] for script in scripts]


def rewards_of(episodes, **settings):
    plain = np.array([episode.reward for episode in episodes])
    return shaped_rewards(episodes, plain, GrpoSettings(**settings))[0]


def test_each_stray_takes_its_share_and_a_moved_one_counts_once():
    onto_another = call("asset_translate", id=3, dx=5)
    episodes = played([A + B], [A + B + C], [A + C + D], [A + B + onto_another])
    assert rewards_of(episodes).tolist() == [1, 0, 0, 0]
    assert rewards_of(episodes, scope_penalty=0.25).tolist() == [1, 0.75, 0.5 * 0.75**2, 0.75]
    assert rewards_of(episodes, scope_penalty=0, fault_penalty=0.5).tolist() == [1, 1, 0.5, 0.5]


def test_a_reply_that_runs_on_to_the_limit_loses_half_in_the_turn_that_did_so():
    episodes = played([A + B], [A + B], [A + B])
    for episode, turn in zip(episodes, (0, 1), strict=False):
        episode.replies[turn] = replace(episode.replies[turn], fault="cut_off")
    rewards, _, factors = shaped_rewards(episodes, np.ones(3), GrpoSettings())
    assert rewards.tolist() == [0.5, 0.5, 1] and factors[::2] == [{"cut_off_penalty": 0.5}, {}]
    assert [each[1] for each in turn_potentials(episodes, GrpoSettings())] == [0.5, 1, 1]


def test_a_users_file_imports_its_own_neighbours_and_a_change_to_them_is_noticed(tmp_path):
    for name, bonus in (("first", 1), ("second", 2)):
        (folder := tmp_path / name).mkdir()
        (folder / "bonuses.py").write_text(f"BONUS = {bonus}")
        (folder / "pay.py").write_text("import bonuses\ndef pay(e, r): return r + bonuses.BONUS")
        address = f"{folder}/pay.py:pay"
        assert rewards_of(played([A + B]), reward=address).tolist() == [1 + bonus]
    record_provenance(tmp_path, named := [("grpo.reward", address)])
    assert [each.read_text() for each in tmp_path.glob("code/*/bonuses.py")] == ["BONUS = 2"]
    inputs, was_trusted = plugin_inputs(named), is_trusted(address)
    (folder / "bonuses.py").write_text("BONUS = 3")
    assert was_trusted and not is_trusted(address) and plugin_inputs(named) != inputs


def test_a_users_reward_is_asked_only_about_known_episodes(tmp_path):
    (path := tmp_path / "my rewards.py").write_text(
        "def brief(episode, reward):\n    return reward / len(episode.replies)\n"
        "def silent(episode, reward):\n    pass\n"
    )
    episodes, settings = played([A + B], [A]), GrpoSettings(reward=f"{path}:brief")
    np.testing.assert_equal(
        shaped_rewards(episodes, np.array([1, np.nan]), settings)[0], [0.5, np.nan]
    )
    for name, cause in (("silent", "gave None for case"), ("absent", "defines no absent")):
        with pytest.raises(InputError, match=cause):
            rewards_of(episodes, reward=f"{path}:{name}")


def test_a_turn_is_credited_with_its_own_rise_in_potential():
    episodes = played([A, B], [A, C], [IDLE, B], [])
    rewards = rewards_of(episodes)
    assert rewards.tolist() == [1, 0, 0.5, 0]

    def credit(decay, rewards=rewards):
        settings = GrpoSettings(group_size=4, credit_decay=decay, normalise_advantages=False)
        return turn_advantages(turn_potentials(episodes, settings), rewards, settings)

    # The second rollout's first turn was right, though a stray then zeroed its reward.
    assert credit(0)[:, 0].tolist() == [0.25, 0.25, -0.25, -0.25]
    assert credit(0)[:, 1] == pytest.approx([3 / 8, -5 / 8, 3 / 8, 0])
    # Undecayed, the rises add up to the reward.
    assert credit(1)[:, 0].tolist() == (rewards - rewards.mean()).tolist()
    assert credit(0, np.array([1, np.nan, 0.5, 0]))[1].tolist() == [0, 0]


def test_a_turn_that_does_harm_is_blamed_when_every_other_rollout_has_ended():
    settings = EpisodeSettings(views=(), room=3, max_turns=3)
    scripts = [[A + B]] * 3 + [[A + B, IDLE, C]]
    episodes = [run_episodes([CASE], Scripted(*script), settings)[0] for script in scripts]
    rewards = rewards_of(episodes)
    assert rewards.tolist() == [1, 1, 1, 0]
    plain = GrpoSettings(group_size=4, credit_decay=0, normalise_advantages=False)
    seen = turn_potentials(episodes, plain)
    assert turn_advantages(seen, rewards, plain)[3].tolist() == [0, 0, -0.75]
    assert turn_advantages(seen, rewards, GrpoSettings(group_size=4))[3, 2] < -1


@pytest.mark.integration
def test_each_turns_tokens_get_that_turns_advantage(rig):
    (episode,) = rig.demonstrations(1)
    (row,) = episode_rows([episode], rig.prompter, [[2.0, -1.0]])
    first, second = (len(rig.prompter.reply_tokens(reply)) for reply in episode.replies)
    (batch,) = rig.learner.batches([row], at_once=1)
    assert batch.advantages[batch.weights > 0].tolist() == [2] * first + [-1] * second


@pytest.mark.integration
def test_with_the_latest_images_only_sampler_and_learner_still_agree(rig_with):
    rig = rig_with(episode={"latest_images_only": True, "max_turns": 3})
    sampler = sampler_of(rig.assembly, rig.weights, 1.0, np.random.default_rng(0), 1)
    policy = KeepsEditing(TokenPolicy(sampler, rig.prompter, 4))
    episodes = run_episodes(rig.tasks.cases("rl", 0, 1), policy, rig.config.episode)
    rows = episode_rows(episodes, rig.prompter)
    assert [len(row.images) for row in rows] == [5, 5, 5]
    assert sum(row.share for row in rows) == pytest.approx(1)
    for row, seen, ours in zip(rows, episodes[0].observations, rig.logprobs(rows), strict=True):
        np.testing.assert_array_equal(row.images, seen.views)
        np.testing.assert_allclose(ours, row.sampled_logprobs, atol=1e-4)
    assert episodes[0].case.request in rig.chat.tokenizer.decode(rows[-1].tokens)


def test_a_schedule_changes_the_views_of_early_steps_only(rig_with):
    phases = [{"until_step": 2, "width": 32}, {"until_step": 1, "views": ["top"], "width": 32}]
    rig = rig_with(sft={"view_schedule": phases})
    sampler = rig.sampler()
    rows = [sampler.demonstrations(step)[0] for step in range(3)]
    assert [row.images.shape[:3] for row in rows] == [(2, 32, 32), (10, 32, 32), (10, 32, 64)]
    for row in rows:
        (batch,) = rig.learner.batches([row], at_once=1)
        assert (row.tokens == rig.chat.images.token).sum() == row.images[..., 0].size // 32**2
        assert batch.images.shape[1] == len(row.images)
    with pytest.raises(InputError, match="multiples of 32"):
        smoke(grpo={"view_schedule": [{"until_step": 1, "width": 40}]})


def test_grpo_is_paid_by_its_own_rules(rig):
    class Copies(ScriptedEngine):
        """Answers a move with a copy at its target."""

        def sample(self, prompts, limits, seeds):
            (x, y, _), name = case.criteria.target[0].tolist(), case.solution[0].name
            texts = [call("asset_add", asset=name, x=x, y=y) * (not p.turn) for p in prompts]
            replies = [rig.chat.reply(text or "Done.") for text in texts]
            return [Completion(tokens, np.zeros(len(tokens))) for tokens in replies]

    (case,), paid = rig.tasks.cases("rl", 3, 1), []
    for rules in (None, "vwe"):
        paid.append(rig.collected(Copies(), step=3, rules=rules, prompts=1)[1]["reward"])
    assert paid == [0, 1]


@pytest.mark.parametrize("preset", ["paper-8b", "paper-30b-a3b"])
def test_the_papers_presets_have_every_lever_off(preset):
    episode, grpo = (getattr(load_config(preset), table) for table in ("episode", "grpo"))
    on = (episode.state_axes, episode.look.has_overlays, episode.report_faults, episode.tools)
    on += (episode.protected, episode.protect_unnamed, episode.latest_images_only)
    on += (episode.mosaic, episode.changes_only, episode.done_tag)
    assert not any((*on, grpo.fault_penalty, grpo.cut_off_penalty, grpo.view_schedule))
    assert (len(episode.views), grpo.credit, grpo.scope_penalty) == (5, "outcome", 1)
