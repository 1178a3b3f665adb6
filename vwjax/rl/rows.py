"""Episodes as the learner's padded rows. Axes: R rows, T tokens, A the policy's own tokens."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from flax import struct

from vwjax.agent.episode import Episode
from vwjax.models.chat import Chat
from vwjax.rl.prompts import latest_prompt, length_bucket, reply_tokens
from vwjax.sim.world import stack_padded


@dataclass(frozen=True)
class Row:
    tokens: np.ndarray  # [T]
    positions: np.ndarray  # [T, 3]
    images: np.ndarray  # [I, H, W, 3]
    actions: np.ndarray  # [A] indices into `tokens`; no other token gets a loss
    sampled_logprobs: np.ndarray  # [A]
    advantage: float = 0.0
    copies: int = 1


class Batch(struct.PyTreeNode):
    tokens: jax.Array  # [R, T]
    positions: jax.Array  # [R, T, 3]
    images: jax.Array  # [R, I, H, W, 3]
    actions: jax.Array  # [R, A]
    weights: jax.Array  # [R, A]; 0 on padding, and summing to 1 over an update's batches
    sampled_logprobs: jax.Array  # [R, A]
    advantages: jax.Array  # [R]


def episode_rows(
    episodes: Sequence[Episode], chat: Chat, advantages: Sequence[float] | None = None
) -> list[Row]:
    """A row for each distinct episode. Rollouts often repeat, and a copy needs only a weight."""
    rows: dict[object, Row] = {}
    for episode, advantage in zip(episodes, advantages or [0.0] * len(episodes), strict=True):
        prompt = latest_prompt(episode, chat)
        replies = [reply_tokens(reply, chat) for reply in episode.replies]
        key = (prompt.key, replies[-1].tobytes(), advantage)
        if key in rows:
            rows[key] = replace(rows[key], copies=rows[key].copies + 1)
            continue
        turns = prompt.turns()
        starts = np.cumsum([len(turn.tokens) for turn in turns])
        last_positions = np.repeat(prompt.positions[1] + np.arange(len(replies[-1])), 3)
        logprobs = [
            np.zeros(len(tokens)) if reply.logprobs is None else reply.logprobs
            for reply, tokens in zip(episode.replies, replies, strict=True)
        ]
        rows[key] = Row(
            tokens=np.concatenate([*(turn.tokens for turn in turns), replies[-1]]),
            positions=np.concatenate(
                [*(t.positions[0] for t in turns), last_positions.reshape(-1, 3)]
            ),
            images=np.concatenate([turn.images for turn in turns]),
            actions=np.concatenate(
                [s + np.arange(len(r)) for s, r in zip(starts, replies, strict=True)]
            ),
            sampled_logprobs=np.concatenate(logprobs),
            advantage=advantage,
        )
    return list(rows.values())


def batches(rows: Sequence[Row], size: int) -> Iterator[Batch]:
    """Micro-batches whose weights make the loss a mean over all of the policy's tokens."""
    total = sum(row.copies * len(row.actions) for row in rows)
    images = max(len(row.images) for row in rows)
    rows = sorted(rows, key=lambda row: len(row.tokens))
    for start in range(0, len(rows), size):
        chunk = list(rows[start : start + size])
        chunk += [replace(chunk[0], copies=0)] * (size - len(chunk))
        length = length_bucket(max(len(row.tokens) for row in chunk))
        # The floor ties the second size to the first, so that few pairs of them are compiled.
        actions = length_bucket(max(length // 4, *(len(row.actions) for row in chunk)))
        weights = [np.full(len(row.actions), row.copies / total, np.float32) for row in chunk]
        arrays: list[Any] = [
            stack_padded([row.tokens for row in chunk], length),
            stack_padded([row.positions for row in chunk], length),
            stack_padded([row.images for row in chunk], images),
            stack_padded([row.actions for row in chunk], actions),
            stack_padded(weights, actions),
            stack_padded([row.sampled_logprobs for row in chunk], actions),
            np.array([row.advantage for row in chunk], np.float32),
        ]
        yield Batch(*arrays)
