"""The released trainer's discounts on a verified reward, for solving late and for editing
afterwards."""

from collections.abc import Sequence

import numpy as np

from vwjax.agent.episode import Episode
from vwjax.agent.progress import verdicts_at


def turn_discounts(episodes: Sequence[Episode], late: float, extra: float) -> np.ndarray:
    """Returns each episode's discount. It is `late` for each tool turn before the first that passes
    every criterion, times `extra` for each turn after the earliest best one. The episodes must be
    of one batch."""
    turns = np.array([len(episode.worlds) - 1 for episode in episodes])
    if late == extra == 1 or not turns.any():
        return np.ones(len(episodes))
    asked = np.array([len(episode.case.criteria.kind) for episode in episodes])
    passed = [  # [turns, episodes]
        [verdict.passed.sum() for verdict in verdicts_at(episodes, turn)]
        for turn in range(1, turns.max() + 1)
    ]
    before_best, solved = np.argmax(passed, axis=0), np.max(passed, axis=0) == asked
    discounts = late ** (before_best * solved) * extra ** np.maximum(turns - 1 - before_best, 0)
    return np.where(asked, discounts, 1)
