"""Joins rows that begin alike into trees, so that the learner reads a shared prefix once.

A tree lists its tokens depth first. Each token keeps its position and sees only its ancestors, so
it has the hidden state that it would have in any of its rows alone. Axes: T a tree's tokens.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vwjax.rl.learning.rows import TokenRow, image_key

# A tree's mask grows with the square of its length, which a shorter prefix does not repay.
_LEAST_SHARE = 0.25


@dataclass(frozen=True)
class Tree:
    rows: list[TokenRow]
    nodes: list[np.ndarray]  # for each row, where in the tree each token that is read stands
    tokens: np.ndarray  # [T]
    positions: np.ndarray  # [T, 3]
    ends: np.ndarray  # [T] the index just past each token's last descendant
    images: list[np.ndarray]  # in the order of their placeholders


def grow_trees(
    rows: Sequence[TokenRow], image_token: int, limit: int, longest: int = 0
) -> list[Tree]:
    """Joins rows that share a prefix into trees. With a `limit` of 0 nothing is shared.

    A tree of several rows has at most `limit` tokens. It may have up to `longest` if it has no more
    pairs of tokens than its rows have apart, so that no kind of attention costs more for it.
    """
    if not limit:
        return [_tree([row], [0], image_token) for row in rows]
    numbers: dict[bytes, int] = {}
    spelt = [(_symbols(row, image_token, numbers), row) for row in rows]
    spelt.sort(key=lambda each: each[0].tobytes())
    symbols, rows = [each[0] for each in spelt], [each[1] for each in spelt]
    lengths = np.array(list(map(len, symbols)))
    shared = np.array([0, *itertools.starmap(common_length, itertools.pairwise(symbols))])
    shared[shared < _LEAST_SHARE * lengths] = 0

    trees, spans = [], [(0, len(rows))]
    while spans:
        start, stop = spans.pop()
        joins, own = shared[start + 1 : stop], lengths[start:stop]
        most = max(limit, min(longest, float(np.linalg.norm(own))))
        if not len(joins) or (joins.all() and own.sum() - joins.sum() <= most):
            trees.append(_tree(rows[start:stop], [0, *joins.tolist()], image_token))
            continue
        # Cutting where least is shared parts groups before it parts a group's rollouts.
        weakest = start + 1 + np.flatnonzero(joins == joins.min())
        cut = int(weakest[len(weakest) // 2])
        spans += [(cut, stop), (start, cut)]
    return trees


def _symbols(row: TokenRow, image_token: int, numbers: dict[bytes, int]) -> np.ndarray:
    """Returns a row's tokens for comparison, with each image's placeholders replaced by a number
    that stands for its pixels."""
    symbols = row.tokens[: row.actions[-1]].astype(np.int32)
    if len(row.images):
        own = [numbers.setdefault(image_key(image), len(numbers)) for image in row.images]
        places = np.flatnonzero(symbols == image_token)
        symbols[places] = -1 - np.repeat(own, _tokens_an_image(row, image_token))[: len(places)]
    return symbols


def _tokens_an_image(row: TokenRow, image_token: int) -> int:
    placeholders = int(np.count_nonzero(row.tokens == image_token))
    return max(placeholders // max(len(row.images), 1), 1)


def common_length(first: np.ndarray, second: np.ndarray) -> int:
    length = min(len(first), len(second))
    return int(np.append(first[:length] != second[:length], True).argmax())


def _tree(rows: Sequence[TokenRow], shared: Sequence[int], image_token: int) -> Tree:
    """Joins rows into a tree. Each row has its first `shared` tokens in common with the row before.
    Nothing after a row's last action can affect the loss, so it is left out."""
    nodes, tokens, positions, images, size = [np.zeros(0, np.int32)], [], [], [], 0
    for row, start in zip(rows, shared, strict=True):
        stop = int(row.actions[-1])
        own = np.arange(size, size := size + stop - start, dtype=np.int32)
        nodes.append(np.concatenate([nodes[-1][:start], own]))
        tokens.append(row.tokens[start:stop])
        positions.append(row.positions[start:stop])
        first, last = (np.count_nonzero(row.tokens[:end] == image_token) for end in (start, stop))
        each = _tokens_an_image(row, image_token)
        images += list(row.images[first // each : last // each])
    ends = np.zeros(size, np.int32)
    for path in nodes[1:]:
        ends[path] = path[-1] + 1
    return Tree(
        list(rows), nodes[1:], np.concatenate(tokens), np.concatenate(positions), ends, images
    )
