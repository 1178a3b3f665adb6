"""Which episodes a step learns from."""

from dataclasses import replace

import numpy as np
import pytest

from tests.rl.rig import ScriptedEngine, largest_gap, smoke
from vwjax.agent.solution_calls import solution_text
from vwjax.rl.grpo import grpo_step
from vwjax.rl.prompts import Completion, Prompter


class SolvesOnce(ScriptedEngine):
    """Its first rollout of the first query is right, and the others give up."""

    def __init__(self, rig):
        self.chat, self.right = rig.chat, [solution_text(rig.tasks.cases("rl", 0, 1)[0])]

    def sample(self, prompts, limits, seeds):
        replies = [self.chat.reply(self.right.pop() if self.right else "Done.") for _ in prompts]
        return [Completion(tokens, np.zeros(len(tokens))) for tokens in replies]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [[(1, 7 / 8), (7, -1 / 8), (8, 0)]]),
        ({"drop_equal_groups": True}, [[(1, 7 / 8), (7, -1 / 8)]]),
        ({"updates": 2}, [[(1, 7 / 8), (7, -1 / 8)], [(8, 0)]]),
    ],
)
def test_groups_become_each_updates_rows(rig, settings, expected):
    found, metrics = rig.collected(SolvesOnce(rig), normalise_advantages=False, **settings)
    assert [[(row.copies, row.advantage) for row in rows] for rows in found] == expected
    assert (metrics["reward"], metrics["mixed_groups"]) == (1 / 16, 0.5)


def test_a_query_that_is_too_long_is_counted_and_gets_no_reward(rig):
    rows, metrics = rig.collected(SolvesOnce(rig), prompter=Prompter(rig.chat, 1000, 5))
    assert (rows, metrics["skipped"], "reward" in metrics) == ([], 16, False)


def test_each_epoch_has_every_query_once_in_an_order_of_its_own(rig):
    tasks = replace(rig.tasks, config=smoke(grpo={"queries": 6}))
    ids = [case.id for start in (0, 4, 8) for case in tasks.cases("rl", start, 4)]
    assert len(set(ids[:6])) == 6
    assert sorted(ids[:6]) == sorted(ids[6:])
    assert ids[:6] != ids[6:]


def stepped(rig, engine=None, **grpo):
    """The weights after one whole GRPO step, and its metrics."""
    trainer = rig.trainer(engine or SolvesOnce(rig), ramp_steps=1, importance_cap=1, **grpo)
    state, metrics = grpo_step(trainer, rig.begin(), 0)
    return state.weights, metrics


def likelihood_of_the_solution(rig, weights):
    (row, *_), *_ = rig.collected(SolvesOnce(rig))[0]
    return rig.logprobs([row], weights=weights)[0].sum()


@pytest.mark.integration
def test_a_second_update_is_clipped_against_the_weights_that_the_step_began_with(rig):
    class SolvesOneOfEach(SolvesOnce):
        def sample(self, prompts, limits, seeds):
            right = map(solution_text, rig.tasks.cases("rl", 0, 2))
            texts = [
                next(right) if not (n % 8 or p.turn) else "Done." for n, p in enumerate(prompts)
            ]
            return [Completion(t, np.zeros(len(t))) for t in map(self.chat.reply, texts)]

    once, twice = (stepped(rig, SolvesOneOfEach(rig), updates=n, clip=0.01) for n in (1, 2))
    assert once[1]["clipped_share"] == 0 < twice[1]["clipped_share"]
    assert largest_gap(once[0], twice[0]) > 0


@pytest.mark.integration
def test_a_metric_means_the_same_whichever_tokens_the_learner_reads(rig):
    class Unsure(SolvesOnce):
        def sample(self, prompts, limits, seeds):
            replies = super().sample(prompts, limits, seeds)
            return [
                Completion(r.tokens, r.logprobs - 7 - s[0] / 9)
                for r, s in zip(replies, seeds, strict=True)
            ]

    others = ({"kl_weight": 0}, {"drop_equal_groups": True}, {"kl_weight": 0, "loss": "gspo"})
    plain, *changed = (stepped(rig, Unsure(rig), **each)[1] for each in ({}, *others))
    assert plain["mixed_groups"] == 0.5 and 0 < plain["truncated_share"] < 1
    for key in ("entropy", "sampler_kl", "truncated_share"):
        assert [each[key] for each in changed] == pytest.approx([plain[key]] * 3, rel=1e-4), key


@pytest.mark.parametrize("credit", ["outcome", "turn"])
def test_a_step_makes_the_rewarded_rollout_likelier(rig, credit):
    weights, metrics = stepped(rig, credit=credit)
    assert metrics["gradient_norm"] > 0
    assert likelihood_of_the_solution(rig, weights) > likelihood_of_the_solution(rig, rig.weights)


def test_credit_by_turn_goes_to_the_turn_that_earned_it(rig):
    (row, *_), *_ = rig.collected(SolvesOnce(rig), credit="turn")[0]
    assert row.advantage[0] > 0 == row.advantage[-1]


def test_shuffled_rewards_keep_their_mean_and_go_to_another_rollout(rig):
    (plain, metrics), (shuffled, control) = (
        stepped(rig, shuffle_rewards=on) for on in (False, True)
    )
    assert metrics["reward"] == control["reward"]
    assert likelihood_of_the_solution(rig, shuffled) < likelihood_of_the_solution(rig, plain)
