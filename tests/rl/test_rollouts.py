"""Which episodes a step learns from."""

from dataclasses import replace

import numpy as np
import pytest

from tests.rl.rig import smoke
from vwjax.agent.oracle import solution_text
from vwjax.rl.sampling.policy import Completion
from vwjax.rl.sampling.prompts import Prompter
from vwjax.rl.sampling.rollouts import Rollouts
from vwjax.utils.stopwatch import Stopwatch


class SolvesOnce:
    """An engine whose first rollout of the first query is right, and whose others give up."""

    def __init__(self, rig):
        self.chat, self.right = rig.chat, [solution_text(rig.tasks.cases("rl", 0, 1)[0])]

    def sampler(self, *_):
        return self

    def sample(self, prompts, limits):
        replies = [self.chat.reply(self.right.pop() if self.right else "Done.") for _ in prompts]
        return [Completion(tokens, np.zeros(len(tokens))) for tokens in replies]


def groups(rig, prompter=None, **grpo):
    tasks = replace(rig.tasks, config=smoke(grpo=grpo))
    return Rollouts(tasks, prompter or rig.prompter, SolvesOnce(rig), Stopwatch()).groups(0)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [[(1, 7 / 8), (7, -1 / 8), (8, 0)]]),
        ({"drop_equal_groups": True}, [[(1, 7 / 8), (7, -1 / 8)]]),
        ({"updates": 2}, [[(1, 7 / 8), (7, -1 / 8)], [(8, 0)]]),
    ],
)
def test_groups_become_each_updates_rows(rig, settings, expected):
    found = groups(rig, normalise_advantages=False, **settings)
    assert [[(row.copies, row.advantage) for row in rows] for rows in found.rows] == expected
    assert (found.metrics["reward"], found.metrics["mixed_groups"]) == (1 / 16, 0.5)


def test_a_query_that_is_too_long_is_counted_and_gets_no_reward(rig):
    found = groups(rig, Prompter(rig.chat, 1000, 5))
    assert (found.rows, found.metrics["skipped"], "reward" in found.metrics) == ([], 16, False)


def test_each_epoch_has_every_query_once_in_an_order_of_its_own(rig):
    tasks = replace(rig.tasks, config=smoke(grpo={"queries": 6}))
    ids = [case.id for start in (0, 4, 8) for case in tasks.cases("rl", start, 4)]
    assert len(set(ids[:6])) == 6
    assert sorted(ids[:6]) == sorted(ids[6:])
    assert ids[:6] != ids[6:]
