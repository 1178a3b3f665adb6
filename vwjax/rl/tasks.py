"""Which cases a step gets. All randomness follows from the seed, the stream and the step, so a
resumed run repeats an unbroken one."""

import enum
from dataclasses import dataclass

import numpy as np

from vwjax.data.case import Case
from vwjax.data.edit_queries import Split, generate_case
from vwjax.data.library import Library
from vwjax.rl.config import TrainConfig

_TEST_SEED = 0


class Stream(enum.IntEnum):
    WARMUP, ROLLOUTS, REWARD_SHUFFLE, EVALUATION, EPOCHS = range(5)


@dataclass(frozen=True)
class Tasks:
    config: TrainConfig
    library: Library

    def random(self, stream: Stream, step: int) -> np.random.Generator:
        return np.random.default_rng([self.config.seed, stream, step])

    def cases(self, split: Split, start: int, count: int) -> list[Case]:
        config, indices = self.config, list(range(start, start + count))
        if queries := {"sft": config.sft.queries, "rl": config.grpo.queries}.get(split):
            epochs = {index // queries for index in indices}
            orders = {e: self.random(Stream.EPOCHS, e).permutation(queries) for e in epochs}
            indices = [int(orders[index // queries][index % queries]) for index in indices]
        seed = _TEST_SEED if split == "test" else config.seed
        shape = {"objects": config.data.objects, "edits": config.data.edits}
        return [
            generate_case(index, split=split, seed=seed, library=self.library, **shape)
            for index in indices
        ]
