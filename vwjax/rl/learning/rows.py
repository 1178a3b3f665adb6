"""Episodes as the learner reads them. Axes: T tokens, A the policy's own tokens."""

import hashlib
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vwjax.rl.prompts import Completion, Conversation, Prompt, Prompter


@dataclass(eq=False)
class HeldImage:
    """An image whose pixels may be on other processes only."""

    key: bytes
    holders: set[int]  # the processes that have them
    pixels: np.ndarray | None = None


def image_key(image: np.ndarray | HeldImage) -> bytes:
    if isinstance(image, HeldImage):
        return image.key
    digest = hashlib.sha256(repr(image.shape).encode())
    digest.update(np.ascontiguousarray(image).data)
    return digest.digest()


@dataclass(frozen=True)
class TokenRow:
    tokens: np.ndarray  # [T]
    positions: np.ndarray  # [T, 3]
    images: np.ndarray  # [I, H, W, 3], or among several processes [I] of `HeldImage`
    actions: np.ndarray  # [A] indices into `tokens`; no other token gets a loss
    sampled_logprobs: np.ndarray  # [A]
    advantage: float | np.ndarray = 0.0  # or [A]
    episodes: tuple[int, ...] = (0,)  # the numbers of the episodes that it is part of
    first_turn: int = 0
    share: float = 1.0  # of its episode's actions
    weight: float = 1.0  # of one of its actions in the loss; the batcher sets it
    offset: int = 0  # the actions in the rows before it; the batcher sets it

    @property
    def copies(self) -> int:
        return len(self.episodes)


def episode_rows(
    episodes: Sequence[Conversation],
    prompter: Prompter,
    advantages: Sequence[Any] | None = None,
    numbers: Sequence[int] | None = None,
) -> list[TokenRow]:
    """Returns a row for each distinct episode, up to its last observation that fits.

    A turn whose prompt does not continue the one before begins another row. An advantage is a
    number, or one number for each turn. Rollouts often repeat, and a copy only adds to a row's
    weight. `numbers` are the episodes' places among those of all processes.
    """
    rows: dict[object, TokenRow] = {}
    for index, episode in enumerate(episodes):
        advantage: Any = advantages[index] if advantages else 0.0
        number = numbers[index] if numbers else index
        turns, replies = [], []
        for turn, reply in zip(prompter.prompts(episode), episode.replies, strict=True):
            tokens = prompter.reply_tokens(reply)[: prompter.room_after(turn)]
            if not len(tokens):
                break
            logprobs = np.zeros(len(tokens)) if reply.logprobs is None else reply.logprobs
            turns.append(turn)
            replies.append(Completion(tokens, logprobs[: len(tokens)]))
        lengths = [len(reply.tokens) for reply in replies]
        starts = [at for at, turn in enumerate(turns) if turn.previous is None]
        for start, stop in itertools.pairwise([*starts, len(turns)]):
            own = advantage if np.isscalar(advantage) else tuple(advantage[start:stop])
            share = sum(lengths[start:stop]) / sum(lengths)
            key = (turns[stop - 1].key, replies[stop - 1].tokens.tobytes(), own, share)
            if key in rows:
                rows[key] = replace(rows[key], episodes=(*rows[key].episodes, number))
                continue
            each: Any = own if np.isscalar(own) else np.repeat(own, lengths[start:stop])
            row = row_of(turns[stop - 1], replies[start:stop])
            rows[key] = replace(
                row, advantage=each, share=share, episodes=(number,), first_turn=start
            )
    return list(rows.values())


def in_order(shares: Iterable[list[TokenRow]]) -> list[TokenRow]:
    """Joins the rows of several processes in the order that one process would make them."""
    return sorted(itertools.chain(*shares), key=lambda row: (row.episodes[0], row.first_turn))


def row_of(prompt: Prompt, replies: Sequence[Completion]) -> TokenRow:
    """Builds a row. `replies` answer each turn of the prompt, which already holds all but the
    last."""
    turns, last = prompt.turns(), replies[-1].tokens
    starts = np.cumsum([len(turn.tokens) for turn in turns])
    last_positions = np.repeat(prompt.positions[1] + np.arange(len(last))[:, None], 3, axis=1)
    return TokenRow(
        tokens=np.concatenate([*(turn.tokens for turn in turns), last]),
        positions=np.concatenate([*(turn.positions[0] for turn in turns), last_positions]),
        images=np.concatenate([turn.images for turn in turns]),
        actions=np.concatenate(
            [start + np.arange(len(r.tokens)) for start, r in zip(starts, replies, strict=True)]
        ),
        sampled_logprobs=np.concatenate([reply.logprobs for reply in replies]),
    )
