"""Lays prompts out in one KV cache, in which the tokens that they open with stand only once.

The cache has a slot for each token: first those that an earlier turn has read, and then the new
ones. A prompt's last token is left out, since it is read as the first step of decoding.
Axes: C tokens read earlier, T new tokens.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from vwjax.rl.learning.trees import common_length
from vwjax.rl.prompts import Prompt

_NOTHING = np.zeros(0, np.int64)


@dataclass(frozen=True)
class Forest:
    prompts: list[Prompt]  # in an order in which those that share a token are neighbours
    paths: list[np.ndarray]  # the slots of each prompt's tokens
    addresses: np.ndarray  # [C] where the earlier turn keeps each
    tokens: np.ndarray  # [T]
    positions: np.ndarray  # [T, 3]
    first_prompts: np.ndarray  # [C + T] the first prompt that has each slot's token
    prompt_ends: np.ndarray  # [C + T] the prompt just past the last that has it

    def readers(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the first new slot that attends to each slot [C + T], and the one just past the
        last."""
        cached, prompts = len(self.addresses), np.arange(len(self.prompts) + 1)
        begins = cached + np.searchsorted(self.first_prompts[cached:], prompts)
        own = np.arange(len(self.first_prompts))
        return np.maximum(begins[self.first_prompts], own), begins[self.prompt_ends]


def forest_of(prompts: Sequence[Prompt], read: Mapping[bytes, np.ndarray]) -> Forest:
    """Lays out distinct prompts. `read` has the addresses of the tokens of each prompt that they
    continue, by its key."""

    def symbols_of(prompt: Prompt) -> np.ndarray:
        past = read[prompt.previous.key] if prompt.previous else _NOTHING
        return np.concatenate([~past, prompt.tokens[:-1]])  # an address is negative

    spelt = sorted(((symbols_of(each), each) for each in prompts), key=lambda x: x[0].tobytes())
    symbols, prompts = [each[0] for each in spelt], [each[1] for each in spelt]
    # Equal placeholders may stand for different pixels, so sharing ends at the first.
    image = prompts[0].image_format.token
    texts = [each[: np.append(each == image, True).argmax()] for each in symbols]
    shared = [0, *itertools.starmap(common_length, itertools.pairwise(texts))]

    tails = [each[start:] for each, start in zip(symbols, shared, strict=True)]
    listed, sizes = np.concatenate(tails), list(map(len, tails))
    order = np.argsort(listed >= 0, kind="stable")
    slots = np.split(np.argsort(order), np.cumsum(sizes)[:-1])
    paths, positions, prompt_ends = [_NOTHING], [], np.zeros(len(listed), np.int32)
    for number, prompt in enumerate(prompts):
        paths.append(np.concatenate([paths[-1][: shared[number]], slots[number]]))
        prompt_ends[paths[-1]] = number + 1
        positions.append(prompt.positions[0][-1 - np.count_nonzero(tails[number] >= 0) : -1])
    return Forest(
        prompts=prompts,
        paths=paths[1:],
        addresses=~listed[listed < 0],
        tokens=listed[listed >= 0].astype(np.int32),
        positions=np.concatenate(positions, dtype=np.int32),
        first_prompts=np.repeat(np.arange(len(prompts), dtype=np.int32), sizes)[order],
        prompt_ends=prompt_ends,
    )
