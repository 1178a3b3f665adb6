"""Rows as padded micro-batches of a few shapes.

Axes: R packs of one or more episodes, T tokens, I images, A the policy's own tokens. Axis 1 of
every array is cut into equal spans, one for each device that shares a sequence.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from flax import struct

from vwjax.rl.prompts import length_bucket
from vwjax.rl.rows import Row
from vwjax.rl.settings.stages import Aggregation

Pack = list[tuple[Row, float]]  # each with the weight of one of its actions in the loss


class Batch(struct.PyTreeNode, kw_only=True):
    tokens: jax.Array  # [R, T]
    positions: jax.Array  # [R, T, 3], starting again with each episode
    segments: jax.Array | None  # [R, T] a token's episode, if any pack has several
    images: jax.Array  # [R, I, H, W, 3]
    before: jax.Array  # [R, A] the token that an action follows, counted from its span's start
    taken: jax.Array  # [R, A] the action
    episode: jax.Array  # [R, A] which of its pack's
    weights: jax.Array  # [R, A]; 0 on padding
    advantages: jax.Array  # [R, A]
    sampled_logprobs: jax.Array  # [R, A]
    old_logprobs: jax.Array | None = None  # [R, A] the learner's, if it has since been updated


@dataclass(frozen=True, kw_only=True)
class Batcher:
    packs: int  # in a micro-batch
    image_tokens: int
    pack_tokens: int = 0
    spans: int = 1

    def __call__(self, rows: Sequence[Row], mean: Aggregation = "token-mean") -> Iterator[Batch]:
        """The micro-batches' losses add up to the `mean` over all rows."""
        packs = sorted(self._pack(_weighted(rows, mean)), key=_length)
        images = max(sum(len(row.images) for row, _ in pack) for pack in packs)
        for start in range(0, len(packs), self.packs):
            chunk = packs[start : start + self.packs]
            chunk += [[(chunk[0][0][0], 0.0)]] * (self.packs - len(chunk))
            yield self._batch(chunk, images)

    def sizes(self, tokens: int, images: int) -> tuple[int, int]:
        """T and I. The second is tied to the first, so that few pairs of them are compiled."""
        length = -(-length_bucket(tokens) // self.spans) * self.spans
        return length, -(-min(images, length // self.image_tokens) // self.spans) * self.spans

    def _pack(self, rows: Pack) -> list[Pack]:
        """First fit, longest first."""
        if not self.pack_tokens:
            return [[row] for row in rows]
        packs: list[Pack] = []
        free = np.full(len(rows), self.pack_tokens)
        for row in sorted(rows, key=lambda each: -len(each[0].tokens)):
            length = len(row[0].tokens)
            first = int(np.argmax(free >= min(length, self.pack_tokens)))
            if first == len(packs):
                packs.append([])
            packs[first].append(row)
            free[first] -= length
        return packs

    def _batch(self, packs: list[Pack], most_images: int) -> Batch:
        length, images = self.sizes(max(map(_length, packs)), most_images)
        span, rows = length // self.spans, [[row for row, _ in pack] for pack in packs]
        actions = [_actions(pack) for pack in packs]
        owners = [each["before"] // span for each in actions]
        # The floor ties A to T as well.
        room = length_bucket(max(span // 4, *(int(np.bincount(each).max()) for each in owners)))
        arrays: dict[str, Any] = {
            name: np.zeros((len(packs), self.spans * room), values.dtype)
            for name, values in actions[0].items()
        }
        for index, (fields, owner) in enumerate(zip(actions, owners, strict=True)):
            slots = owner * room + np.arange(len(owner)) - np.searchsorted(owner, owner)
            for name, values in (fields | {"before": fields["before"] % span}).items():
                arrays[name][index, slots] = values
        for name, size in (("tokens", length), ("positions", length), ("images", images)):
            arrays[name] = _end_to_end([[getattr(r, name) for r in pack] for pack in rows], size)
        arrays["segments"] = None
        if any(len(pack) > 1 for pack in packs):
            numbers = [[np.full(len(r.tokens), n + 1) for n, r in enumerate(p)] for p in rows]
            arrays["segments"] = _end_to_end(numbers, length).astype(np.int32)
        return Batch(**arrays)


def _weighted(rows: Sequence[Row], mean: Aggregation) -> Pack:
    episodes = sum(row.copies * row.share for row in rows)
    tokens = sum(row.copies * len(row.actions) for row in rows)

    def count(row: Row) -> float:
        per_row = episodes * len(row.actions) / row.share
        return {"token-mean": tokens, "sequence-mean": per_row, "sequence-sum": episodes}[mean]

    return [(row, row.copies / count(row)) for row in rows]


def _length(pack: Pack) -> int:
    return sum(len(row.tokens) for row, _ in pack)


def _actions(pack: Pack) -> dict[str, np.ndarray]:
    parts, start = [], 0
    for number, (row, weight) in enumerate(pack):
        each = np.ones(len(row.actions), np.float32)
        parts.append(
            {
                "before": (start + row.actions - 1).astype(np.int32),
                "taken": row.tokens[row.actions].astype(np.int32),
                "episode": np.full(len(each), number, np.int32),
                "weights": each * weight,
                "advantages": (each * row.advantage).astype(np.float32),
                "sampled_logprobs": row.sampled_logprobs.astype(np.float32),
            }
        )
        start += len(row.tokens)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _end_to_end(packs: list[list[np.ndarray]], length: int) -> np.ndarray:
    first = packs[0][0]
    stacked = np.zeros((len(packs), length, *first.shape[1:]), first.dtype)
    for line, arrays in zip(stacked, packs, strict=True):
        np.concatenate(arrays, out=line[: sum(map(len, arrays))])
    return stacked
