"""Rewards of your own: one for each episode, with named components, and one that sees its group.

vwjax train --grpo.reward examples/custom_reward.py:brief --grpo.reward-options.per_token 0.005
vwjax train --grpo.reward examples/custom_reward.py:unusual
"""

from collections import Counter


def brief(episode, reward, per_token=0.002):
    """Takes a little off the reward for each token. The reward is the sum of the components, and
    each is logged."""
    tokens = sum(len(reply.tokens) for reply in episode.replies)
    return {"task": reward, "length": -per_token * tokens}


def unusual(episodes, rewards, bonus=0.1):
    """Adds a bonus for a solution that is rare in its group. A first argument named `episodes` gets
    a whole group."""
    texts = [episode.replies[0].text for episode in episodes]
    counts = Counter(texts)
    return [r * (1 + bonus / counts[text]) for r, text in zip(rewards, texts, strict=True)]
