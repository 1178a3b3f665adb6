"""The warm-up's rows, which teach the small model what pretraining gives a real one.

Predicting the repeats of a random run of tokens forms a look-up circuit. Without it a small model
does not learn to find an object's id in the map within minutes. Sums are rare among an episode's
tokens, so rows of nothing else teach them many times sooner.
"""

import random
from collections.abc import Callable

import numpy as np

from vwjax.agent.reasoning.working import practice_sum
from vwjax.rl.learning.rows import TokenRow

_LENGTH = 32
_PERIODS = (5, 14)


def copy_rows(count: int, vocabulary: np.ndarray, draw: np.random.Generator) -> list[TokenRow]:
    return [
        _row(
            np.resize(draw.choice(vocabulary, period, replace=False), _LENGTH),
            np.arange(period + 1, _LENGTH),
        )
        for period in draw.integers(*_PERIODS, count)
    ]


def sum_rows(
    count: int, encode: Callable[[str], np.ndarray], draw: np.random.Generator
) -> list[TokenRow]:
    """Returns rows of arithmetic, in which only the results are learnt."""
    rows, cues, numbers = [], encode(" is so"), random.Random(int(draw.integers(2**62)))
    for _ in range(count):
        tokens = encode("".join(f" {practice_sum(numbers)}" for _ in range(4)))[:_LENGTH]
        rows.append(_row(tokens, 1 + np.flatnonzero(np.isin(tokens[:-1], cues))))
    return rows


def _row(tokens: np.ndarray, actions: np.ndarray) -> TokenRow:
    return TokenRow(
        tokens=tokens,
        positions=np.repeat(np.arange(len(tokens))[:, None], 3, axis=1),
        images=np.zeros((0, 1, 1, 3), np.uint8),
        actions=actions,
        sampled_logprobs=np.zeros(len(actions)),
    )
