"""The released trainer's discounts on a verified reward, for solving late and for going on."""

from collections.abc import Sequence

import numpy as np

from vwjax.agent.episode import Episode
from vwjax.sim.world import stack_together
from vwjax.verifier.criteria import stack_criteria
from vwjax.verifier.rules import Rules
from vwjax.verifier.verify import verify_batch


def turn_discounts(
    episodes: Sequence[Episode], rules: Rules, late: float, extra: float
) -> np.ndarray:
    """`late` for each tool turn before the first that passes every criterion, if one does, times
    `extra` for each after the earliest best one. The episodes are of one batch."""
    turns = np.array([len(episode.worlds) - 1 for episode in episodes])
    if late == extra == 1 or not turns.any():
        return np.ones(len(episodes))
    criteria = stack_criteria([episode.case.criteria for episode in episodes])
    asked = np.array([len(episode.case.criteria.kind) for episode in episodes])
    passed = []  # [turns, episodes]; an episode that has ended repeats its last world
    for turn in range(1, turns.max() + 1):
        latest = [each.worlds[min(turn, len(each.worlds) - 1)] for each in episodes]
        initial, worlds = stack_together([each.worlds[0] for each in episodes], latest)
        verdicts = np.asarray(verify_batch(initial, worlds, criteria, rules).passed)
        passed.append((verdicts & (np.arange(verdicts.shape[1]) < asked[:, None])).sum(1))
    before_best, solved = np.argmax(passed, axis=0), np.max(passed, axis=0) == asked
    discounts = late ** (before_best * solved) * extra ** np.maximum(turns - 1 - before_best, 0)
    return np.where(asked, discounts, 1)
