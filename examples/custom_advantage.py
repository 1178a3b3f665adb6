"""An advantage of your own, which goes by rank and so ignores the size of a reward's gaps.

vwjax train --grpo.advantage examples/custom_advantage.py:by_rank --grpo.advantage-options.scale 2
"""

import numpy as np


def by_rank(rewards, scale=1.0):
    """Gives each rollout an advantage by its rank in its group. `rewards` is [groups, rollouts]. A
    rollout gains for each one that it beat, and loses for each one that beat it."""
    wins = np.sign(rewards[:, :, None] - rewards[:, None, :])
    return scale * wins.mean(axis=-1)
