"""Rows as padded micro-batches of a few shapes.

Axes: R packs of one or more trees, T tokens, I images, A the policy's own tokens, and C choices,
which are the distinct ones among those: rollouts that agree so far make the same choice.
Axis 1 of every array is cut into equal spans, one for each device that shares a sequence.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from flax import struct

from vwjax.models.recurrence import RUN_TOKENS, Runs, runs_of_trees
from vwjax.rl.config.stages import Aggregation
from vwjax.rl.learning.courier import Courier
from vwjax.rl.learning.rows import TokenRow
from vwjax.rl.learning.trees import Tree, grow_trees
from vwjax.rl.learning.vision_cache import VisionCache
from vwjax.rl.prompts import length_bucket

Pack = list[Tree]
Fields = dict[str, np.ndarray]

_ACTIONS_A_CHOICE = 4  # padding them costs next to nothing, and ties A to C
_LEAST_SPARE_RUNS = 16


class Batch(struct.PyTreeNode, kw_only=True):
    tokens: jax.Array  # [R, T]
    positions: jax.Array  # [R, T, 3], as in each token's own episode
    ends: jax.Array | None  # [R, T] for `visibility.causal`, if packs may hold several rows
    runs: Runs | None = None  # [R, runs, ...] the same trees, if the model has recurrent layers
    images: jax.Array  # [R, I, ...] pixels, or a frozen tower's features
    before: jax.Array  # [R, C] the token that a choice follows, counted from its span's start
    taken: jax.Array  # [R, C] the token that was chosen
    choice: jax.Array  # [R, A] each action's, counted from its span's start
    episode: jax.Array  # [R, A] the first that its row is part of
    action: jax.Array  # [R, A] its number among the actions of all the rows, in their order
    weights: jax.Array  # [R, A]; 0 on padding
    advantages: jax.Array  # [R, A]
    sampled_logprobs: jax.Array  # [R, A]
    sizes: jax.Array  # [R, spans, 4] a span's share of a `Reading` and of the images, unpadded
    old_logprobs: jax.Array | None = None  # [R, A] the learner's, if it has since been updated


@dataclass(frozen=True, kw_only=True)
class Batcher:
    packs: int  # in a micro-batch
    image_token: int
    tokens_an_image: int  # at least
    tree_tokens: int = 0  # the `limit` of `grow_trees`
    pack_tokens: int = 0
    longest_row: int = 0  # no shorter row is padded past it
    spans: int = 1
    is_recurrent: bool = False
    vision: VisionCache | None = None
    courier: Courier | None = None  # among several processes

    def __call__(
        self,
        rows: Sequence[TokenRow],
        mean: Aggregation | None = "token-mean",
        by_advantage: bool = False,
    ) -> Iterator[Batch]:
        """Yields micro-batches whose losses add up to the `mean` over all rows. With no `mean`, the
        rows keep their weights. `by_advantage` says that the loss has no gradient where the
        advantage is 0, so such tokens need not be read."""
        rows = weighted(rows, mean) if mean else rows
        if by_advantage:
            rows = list(filter(None, map(_while_advantaged, rows))) or rows[:1]
        trees = self.trees(rows)
        packs = sorted(self._pack(trees), key=_length, reverse=True)
        unit = math.gcd(*(len(row.images) for row in rows))
        most = max(sum(len(tree.images) for tree in pack) for pack in packs)
        images = unit and unit * length_bucket(-(-most // unit), least=1)
        has_ends = bool(self.pack_tokens) or len(trees) < len(rows)
        for start in range(0, len(packs), self.packs):
            yield self._batch(packs[start : start + self.packs], images, has_ends)

    def trees(self, rows: Sequence[TokenRow]) -> list[Tree]:
        return grow_trees(rows, self.image_token, self.tree_tokens, self.longest_row)

    def _pack(self, trees: list[Tree]) -> list[Pack]:
        """Packs trees by first fit, longest first."""
        if not self.pack_tokens:
            return [[tree] for tree in trees]
        packs: list[Pack] = []
        free = np.full(len(trees), self.pack_tokens)
        for tree in sorted(trees, key=lambda each: -len(each.tokens)):
            length = len(tree.tokens)
            first = int(np.argmax(free >= min(length, self.pack_tokens)))
            if first == len(packs):
                packs.append([])
            packs[first].append(tree)
            free[first] -= length
        return packs

    def _batch(self, packs: list[Pack], images: int, has_ends: bool) -> Batch:
        """Builds one micro-batch. Every other size is tied to T by a small factor, so that few
        shapes are compiled."""
        longest = max(map(_length, packs))
        length = self.pack_tokens if longest <= self.pack_tokens else length_bucket(longest)
        if self.pack_tokens < longest <= self.longest_row:
            length = min(length, self.longest_row)
        span = -(-length // self.spans)
        length, fitting = span * self.spans, span * self.spans // self.tokens_an_image
        # Features are cheap to pad, and pixels are not.
        images = fitting if images and self.vision else min(images, fitting)

        choices, actions = zip(*(_choices_and_actions(pack, span) for pack in packs), strict=True)
        arrays: dict[str, Any] = self._by_span(choices, length_bucket(span // 4))
        arrays |= self._by_span(actions, _ACTIONS_A_CHOICE * arrays["taken"].shape[1] // self.spans)
        for name in ("tokens", "positions"):
            arrays[name] = self._end_to_end([[getattr(t, name) for t in p] for p in packs], length)
        arrays["ends"] = self._ends(packs, length) if has_ends else None
        arrays["runs"] = self._runs(packs, length) if self.is_recurrent else None
        arrays["images"] = self._images(packs, -(-images // self.spans) * self.spans)
        arrays["sizes"] = np.zeros((self.packs, self.spans, 4), np.float32)
        for line, pack, own in zip(arrays["sizes"], packs, choices, strict=False):
            pairs = sum(int(tree.ends.sum() - np.arange(len(tree.ends)).sum()) for tree in pack)
            shown = sum(len(tree.images) for tree in pack)
            line[:] = np.array([_length(pack), pairs, len(own["taken"]), shown]) / self.spans
        return Batch(**arrays)

    def _by_span(self, packs: Sequence[Fields], room: int) -> Fields:
        """Puts each entry in its `span`'s part of axis 1. `room` is doubled until they fit."""
        while room < max(np.bincount(fields["span"]).max() for fields in packs):
            room *= 2
        arrays = {
            name: np.zeros((self.packs, self.spans * room), values.dtype)
            for name, values in packs[0].items()
            if name != "span"
        }
        for index, fields in enumerate(packs):
            slots = fields["span"] * room + _ranks(fields["span"])
            for name, array in arrays.items():
                array[index, slots] = fields[name]
        return arrays

    def _ends(self, packs: list[Pack], length: int) -> np.ndarray:
        """Returns where each token's descendants end, so that no other token attends to padding."""
        ends = np.tile(np.arange(1, length + 1, dtype=np.int32), (self.packs, 1))
        for line, pack in zip(ends, packs, strict=False):
            start = 0
            for tree in pack:
                line[start : start + len(tree.ends)] = start + tree.ends
                start += len(tree.ends)
        return ends

    def _runs(self, packs: list[Pack], length: int) -> Runs:
        """Cuts each pack into runs. Each tree or branch may add a short one, and the room for those
        is doubled until they fit."""
        ends = self._ends(packs, length)
        sizes = [*map(_length, packs), *[1] * (self.packs - len(packs))]
        cut = [runs_of_trees(line[:size]) for line, size in zip(ends, sizes, strict=True)]
        full, spare = length // RUN_TOKENS, _LEAST_SPARE_RUNS
        while full + spare < max(len(each.sources) for each in cut):
            spare *= 2
        count = -(-(full + spare) // self.spans) * self.spans
        return jax.tree.map(lambda *each: np.stack(each), *(each.padded(count) for each in cut))

    def _images(self, packs: list[Pack], count: int) -> np.ndarray:
        shown = [[image for tree in pack for image in tree.images] for pack in packs]
        if not any(shown):
            return np.zeros((self.packs, 0, 1, 1, 3), np.uint8)
        if self.courier:
            shown = self.courier.delivered(shown, self.packs)
        if self.vision:
            shown = list(map(self.vision.features, shown))
        first = next(image for images in shown for image in images)
        stacked = np.zeros((self.packs, count, *first.shape), first.dtype)
        for line, images in zip(stacked, shown, strict=False):
            for slot, image in enumerate(images):
                line[slot] = image
        return stacked

    def _end_to_end(self, packs: list[list[np.ndarray]], length: int) -> np.ndarray:
        stacked = np.zeros((self.packs, length, *packs[0][0].shape[1:]), np.int32)
        for line, arrays in zip(stacked, packs, strict=False):
            np.concatenate(arrays, out=line[: sum(map(len, arrays))])
        return stacked


def weighted(rows: Sequence[TokenRow], mean: Aggregation) -> list[TokenRow]:
    """Gives each row its `weight` and its `offset`."""
    episodes = sum(row.copies * row.share for row in rows)
    tokens = sum(row.copies * len(row.actions) for row in rows)

    def count(row: TokenRow) -> float:
        per_row = episodes * len(row.actions) / row.share
        return {"token-mean": tokens, "sequence-mean": per_row, "sequence-sum": episodes}[mean]

    offsets = itertools.accumulate((len(row.actions) for row in rows), initial=0)
    return [replace(row, weight=row.copies / count(row), offset=next(offsets)) for row in rows]


def _while_advantaged(row: TokenRow) -> TokenRow | None:
    """Cuts a row after its last action that has an advantage, or returns None if no action has
    one."""
    advantages = np.trim_zeros(np.broadcast_to(row.advantage, row.actions.shape), "b")
    if not (count := len(advantages)):
        return None
    actions, logprobs = row.actions[:count], row.sampled_logprobs[:count]
    return replace(row, actions=actions, sampled_logprobs=logprobs, advantage=advantages)


def _length(pack: Pack) -> int:
    return sum(len(tree.tokens) for tree in pack)


def _ranks(spans: np.ndarray) -> np.ndarray:
    """Returns each entry's place among the entries of its span."""
    order, ranks = np.argsort(spans, kind="stable"), np.empty(len(spans), np.int32)
    ranks[order] = np.arange(len(spans)) - np.searchsorted(spans[order], spans[order])
    return ranks


def _choices_and_actions(pack: Pack, span: int) -> tuple[Fields, Fields]:
    rows, before, start = [row for tree in pack for row in tree.rows], [], 0
    for tree in pack:
        before += [start + n[row.actions - 1] for row, n in zip(tree.rows, tree.nodes, strict=True)]
        start += len(tree.tokens)
    taken, counts = [row.tokens[row.actions] for row in rows], [len(row.actions) for row in rows]
    pairs = np.concatenate(before).astype(np.int64) << 32 | np.concatenate(taken)
    distinct, chosen = np.unique(pairs, return_inverse=True)
    spans, within = np.divmod(distinct >> 32, span)
    choices = {
        "span": spans,
        "before": within.astype(np.int32),
        "taken": (distinct & 0xFFFFFFFF).astype(np.int32),
    }
    advantages = [np.broadcast_to(row.advantage, row.actions.shape) for row in rows]
    return choices, {
        "span": spans[chosen],
        "choice": _ranks(spans)[chosen],
        "episode": np.repeat([row.episodes[0] for row in rows], counts).astype(np.int32),
        "action": np.concatenate([r.offset + np.arange(len(r.actions)) for r in rows], dtype="i4"),
        "weights": np.repeat([row.weight for row in rows], counts).astype(np.float32),
        "advantages": np.concatenate(advantages, dtype=np.float32),
        "sampled_logprobs": np.concatenate([r.sampled_logprobs for r in rows], dtype=np.float32),
    }
