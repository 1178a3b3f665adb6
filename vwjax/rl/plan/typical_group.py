"""A made-up group of rollouts with the paper's lengths, for planning and for benchmarks."""

import numpy as np

from vwjax.rl.learning.rows import TokenRow

_TEXT_TOKENS, _REPLY_TOKENS = 600, 200  # with five views of 880 tokens, a prompt has 5,000


def typical_group(
    images: np.ndarray, tokens_an_image: int, image_token: int, rollouts: int
) -> list[TokenRow]:
    """Returns one-turn rollouts whose prompt has `images` [I, ...], and whose replies differ."""
    words = image_token + 1 + np.arange(rollouts) if image_token < rollouts else np.arange(rollouts)
    placeholders = np.full(len(images) * tokens_an_image, image_token)
    prompt = np.concatenate([placeholders, np.resize(words, _TEXT_TOKENS)])
    length = len(prompt) + _REPLY_TOKENS
    return [
        TokenRow(
            tokens=np.concatenate([prompt, np.resize(np.roll(words, n), _REPLY_TOKENS)]),
            positions=np.arange(length).repeat(3).reshape(-1, 3),
            images=images,
            actions=np.arange(len(prompt), length),
            sampled_logprobs=np.zeros(_REPLY_TOKENS),
            advantage=(-1.0) ** n,
            episodes=(n,),
        )
        for n in range(rollouts)
    ]
