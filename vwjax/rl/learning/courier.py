"""Sends an image only to the processes that learn from it, straight from one that has it.

Every process plans the same micro-batches from all the rows' tokens, in which a `HeldImage` stands
for each image. So all know what each needs, and none has to ask.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vwjax.rl.learning.rows import HeldImage, TokenRow, image_key, in_order

Exchange = Callable[[Sequence[Any]], list[Any]]  # from a value for each process to one from each


@dataclass(frozen=True)
class Courier:
    """Every process calls the same methods in the same order."""

    rank: int
    processes: int
    exchange: Exchange
    shards: list[set[int]]  # the processes of each data shard

    def pooled(self, own: list[TokenRow]) -> list[TokenRow]:
        """Returns the rows of all processes, in the order that one process would make them. Their
        pixels stay where they are."""
        held: dict[bytes, HeldImage] = {}

        def named(row: TokenRow) -> TokenRow:
            keys = list(map(image_key, row.images))
            for key, pixels in zip(keys, row.images, strict=True):
                held[key] = HeldImage(key, set(), pixels)
            return replace(row, images=np.array(keys, object))

        def resolved(row: TokenRow, rank: int) -> TokenRow:
            images = [held.setdefault(key, HeldImage(key, set())) for key in row.images]
            for image in images:
                image.holders.add(rank)
            return replace(row, images=np.array(images, object))

        shares = self.exchange([list(map(named, own))] * self.processes)
        return in_order([resolved(row, rank) for row in rows] for rank, rows in enumerate(shares))

    def delivered(self, packs: list[list[Any]], count: int) -> list[list[np.ndarray]]:
        """Returns the pixels of the images in a micro-batch of `count` packs, with none for the
        packs that are on other processes."""
        if not isinstance(first := next(itertools.chain(*packs)), HeldImage):
            return packs
        holders = [ranks for ranks in self.shards for _ in range(count // len(self.shards))]
        packs = packs + [[] for _ in range(count - len(packs))]
        for rank in range(self.processes):
            own = [number for number, ranks in enumerate(holders) if rank in ranks]
            if not any(packs[number] for number in own):
                packs[own[0]] = [first]  # its padding needs an image's shape
        parcels: list[dict[bytes, Any]] = [{} for _ in range(self.processes)]
        for images, ranks in zip(packs, holders, strict=True):
            for image in images:
                if min(image.holders) == self.rank:
                    for rank in ranks - image.holders:
                        parcels[rank][image.key] = image.pixels
        arrived = {key: pixels for each in self.exchange(parcels) for key, pixels in each.items()}
        for images, ranks in zip(packs, holders, strict=True):
            for image in images:
                image.holders |= ranks
                image.pixels = arrived.get(image.key, image.pixels)
        return [
            [image.pixels for image in images] * (self.rank in ranks)
            for images, ranks in zip(packs, holders, strict=True)
        ]
