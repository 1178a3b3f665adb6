"""Decides which cases each step of a run gets.

All randomness follows from the seed, the stream and the step, so a resumed run repeats an unbroken
one.
"""

import enum
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import jax
import numpy as np

from vwjax.agent.retrieval import retriever_for
from vwjax.agent.settings import EpisodeSettings
from vwjax.data.case import Case
from vwjax.data.datasets.parquet import Trajectories
from vwjax.data.sources.buckets import Bucket, Buckets
from vwjax.data.sources.fresh import FreshCases
from vwjax.data.sources.generated import NO_SOLUTION, GeneratedCases
from vwjax.data.sources.source import CaseSource, PendingCase
from vwjax.data.tasks.edits import Split
from vwjax.rl.config.train import TrainConfig
from vwjax.rl.curriculum import Curriculum, open_rule
from vwjax.rl.splits import RunSplits
from vwjax.rl.trajectories import Trajectory, read_trajectory
from vwjax.scoring.judge.judging import Judge
from vwjax.utils.errors import InputError

_TEST_SEED = 0
_STAGES = {"sft": "sft", "rl": "grpo"}  # that train on each split
_STEPS_BETWEEN_REFILLS = 10**7


class Stream(enum.IntEnum):
    WARMUP, ROLLOUTS, REWARD_SHUFFLE, EVALUATION, EPOCHS, CURRICULUM = range(6)


@dataclass(frozen=True)
class Tasks:
    config: TrainConfig

    @functools.cached_property
    def source(self) -> CaseSource:
        config, data = self.config, self.config.data
        if not data.source:
            return GeneratedCases(data, config.assets, view_size=config.episode.seen_size)
        stored = RunSplits(data.source, config)
        if not data.fresh:
            return stored
        return FreshCases(stored, data.share_worlds, data.new_worlds, config.sft.requests_a_world)

    @functools.cached_property
    def curriculum(self) -> Curriculum | None:
        return Curriculum(rule) if (rule := open_rule(self.config.data)) else None

    @functools.cached_property
    def _buckets(self) -> Callable[[str], Buckets]:
        return functools.cache(self.source._buckets)

    def drawn(self, split: Split, places: Sequence[int], step: int) -> list[Bucket]:
        """Returns the bucket that the curriculum draws for each place of a training step, or none
        without a curriculum. Twins, and requests that share a world, are drawn together."""
        if not self.curriculum or split not in _STAGES:
            return []
        buckets = list(self._buckets(split))
        bounds = self.curriculum.shares(buckets, _STAGES[split], step).cumsum()[:-1]
        together = max(self.config.sft.requests_a_world if split == "sft" else 1, 2)
        draws = (self.random(Stream.CURRICULUM, n // together, split == "rl") for n in places)
        return [buckets[bounds.searchsorted(each.random(), "right")] for each in draws]

    @functools.cached_property
    def judge(self) -> Judge | None:
        if not (settings := self.config.judge).model:
            return None
        # Each process has a judge of its own, and the limits are the whole run's.
        processes, calls = jax.process_count(), settings.max_calls
        shares = {"concurrency": max(settings.concurrency // processes, 1)}
        shares |= {"max_calls": calls // processes} if calls else {}
        return Judge(settings.model_copy(update=shares))

    def judge_usage(self) -> dict[str, int]:
        return {f"judge_{key}": n for key, n in self.judge.usage.items()} if self.judge else {}

    @property
    def test_cases(self) -> int:
        return self.held_out_cases("test")

    def held_out_cases(self, split: str) -> int:
        return min(self.config.eval.cases, self.source.size(split) or self.config.eval.cases)

    def open(self) -> None:
        """Opens all the data that a run will need, so that a fault shows before any work."""
        config, library = self.config, self.source.library
        _ = self.judge, self._trajectories
        trained = {"sft": config.sft.steps and not self._trajectories, "rl": config.grpo.steps}
        for split, is_used in {"test": True, "val": config.eval.every, **trained}.items():
            if is_used:
                self.source.case(split, 0)
        if trained["sft"]:
            self.check_solutions()
        if config.data.may_search and library.assets:
            retriever_for(library, config.episode.retriever, config.episode.retriever_on_cpu)
        library.read_small_meshes()

    def check_solutions(self) -> None:
        """Checks that the teacher has something to show in SFT."""
        if not self.source.case("sft", 0).solution:
            raise InputError(NO_SOLUTION)

    def random(self, stream: Stream, step: int, refill: int = 0) -> np.random.Generator:
        return np.random.default_rng([self.config.seed, stream, step, refill])

    def rl_cases(self, step: int, refill: int = 0) -> list[PendingCase]:
        """Returns a GRPO step's cases. Its refills come from far ahead, so that they change no
        later step's."""
        return self.pending("rl", self.places("rl", refill * _STEPS_BETWEEN_REFILLS + step), step)

    def places(self, split: Split, step: int) -> range:
        """Returns the places of a training step's cases in its split's order."""
        size = self.config.sft.batch if split == "sft" else self.config.grpo.prompts
        return range(step * size, (step + 1) * size)

    def cases(self, split: Split, start: int, count: int) -> list[Case]:
        return [read() for read in self.pending(split, range(start, start + count))]

    def pending(self, split: Split, places: Sequence[int], step: int = 0) -> list[PendingCase]:
        """Returns the cases at these places in a split's order. Training splits are shuffled each
        epoch, and `test` and `val` are the same for every seed."""
        config, seed = self.config, _TEST_SEED
        if drawn := self.drawn(split, places, step):
            makers = zip(map(self._buckets(split).__getitem__, drawn), places, strict=True)
            return [functools.partial(make, place, config.seed) for make, place in makers]
        if split in ("sft", "rl"):
            limits = (
                self.source.size(split),
                (config.sft if split == "sft" else config.grpo).queries,
            )
            places = self._in_epochs(places, min(filter(None, limits), default=None))
            # The weights of a mix follow GRPO's steps, and SFT keeps the first.
            seed, step = config.seed, step * (split == "rl")
        return [functools.partial(self.source.case, split, n, seed=seed, step=step) for n in places]

    def trajectories(self, places: Sequence[int], shown: EpisodeSettings) -> list[Trajectory]:
        """Returns stored SFT trajectories, or none if `sft.trajectories` is not set."""
        if (stored := self._trajectories) is None:
            return []
        rows = self._in_epochs(places, min(len(stored), self.config.sft.queries or len(stored)))
        return [read_trajectory(stored, row, shown) for row in rows]

    @functools.cached_property
    def _trajectories(self) -> Trajectories | None:
        return Trajectories(path) if (path := self.config.sft.trajectories) else None

    def _in_epochs(self, indices: Sequence[int], size: int | None) -> list[int]:
        if size is None:
            return list(indices)
        epochs = {index // size for index in indices}
        orders = {epoch: self.random(Stream.EPOCHS, epoch).permutation(size) for epoch in epochs}
        return [int(orders[index // size][index % size]) for index in indices]
