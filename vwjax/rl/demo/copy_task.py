"""The warm-up task: a random run of tokens, repeated.

Predicting the repeats forms the look-up circuit that pretraining gives a real model. Without it
a small model does not learn to find an object's id in the map within minutes.
"""

import numpy as np

from vwjax.rl.learning.rows import TokenRow

_LENGTH = 32
_PERIODS = (5, 14)


def copy_rows(count: int, vocabulary: np.ndarray, random: np.random.Generator) -> list[TokenRow]:
    rows = []
    for number, period in enumerate(random.integers(*_PERIODS, count)):
        actions = np.arange(period + 1, _LENGTH)
        row = TokenRow(
            tokens=np.resize(random.choice(vocabulary, period, replace=False), _LENGTH),
            positions=np.repeat(np.arange(_LENGTH)[:, None], 3, axis=1),
            images=np.zeros((0, 1, 1, 3), np.uint8),
            actions=actions,
            sampled_logprobs=np.zeros(len(actions)),
            episodes=(number,),
        )
        rows.append(row)
    return rows
