"""Which cases a step gets. All randomness follows from the seed, the stream and the step, so a
resumed run repeats an unbroken one."""

import enum
import functools
from collections.abc import Sequence
from dataclasses import dataclass

import jax
import numpy as np

from vwjax.agent.retrieval import retriever_for
from vwjax.agent.settings import EpisodeSettings
from vwjax.data.case import Case
from vwjax.data.datasets.dataset import Dataset
from vwjax.data.datasets.parquet import Trajectories
from vwjax.data.library import Library
from vwjax.data.opening import open_dataset
from vwjax.data.tasks.edits import Split
from vwjax.data.sources.generated import CaseGenerator
from vwjax.rl.config.train import TrainConfig
from vwjax.rl.sampling.splits import Splits
from vwjax.rl.trajectories import Trajectory, read_trajectory
from vwjax.scoring.judge.judging import Judge

_TEST_SEED = 0
_STEPS_BETWEEN_REFILLS = 10**7


class Stream(enum.IntEnum):
    WARMUP, ROLLOUTS, REWARD_SHUFFLE, EVALUATION, EPOCHS = range(5)


@dataclass(frozen=True)
class Tasks:
    config: TrainConfig

    @functools.cached_property
    def dataset(self) -> Dataset | None:
        return open_dataset(self.config.data.source) if self.config.data.source else None

    @functools.cached_property
    def splits(self) -> Splits:
        """The dataset's splits as this run uses them. A run on generated cases has none."""
        assert self.dataset is not None
        return Splits(self.config, self.dataset)

    @functools.cached_property
    def library(self) -> Library:
        return (self.dataset or self.generator).library

    @functools.cached_property
    def generator(self) -> CaseGenerator:
        return CaseGenerator(
            self.config.data, self.config.assets, view_size=self.config.episode.seen_size
        )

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
        wanted = self.config.eval.cases
        return min(wanted, len(self.splits.pool(split))) if self.dataset else wanted

    def open(self) -> None:
        """Opens all the data that a run will need, so that a fault shows before any work."""
        config = self.config
        _ = self.judge, self.library, self._trajectories
        if self.dataset:
            trained = {"sft": config.sft.steps and not self._trajectories, "rl": config.grpo.steps}
            for split, is_used in {"test": True, "val": config.eval.every, **trained}.items():
                if is_used and config.data.fresh and split in trained:
                    self.splits.fresh_requests(split).case("check")
                elif is_used:
                    self.splits.pool(split)
            if self.library.assets:
                retriever_for(
                    self.library, config.episode.retriever, config.episode.retriever_on_cpu
                )
            self.library.read_small_meshes()

    def random(self, stream: Stream, step: int, refill: int = 0) -> np.random.Generator:
        return np.random.default_rng([self.config.seed, stream, step, refill])

    def kind_of(self, case: Case) -> str:
        if self.dataset or (case.route == "generate" and "task" not in case.query):
            return case.query_type
        return str(case.query.get("task") or case.solution[0].kind)

    def rl_cases(self, step: int, refill: int, share: Sequence[int]) -> list[Case]:
        """Returns a share of a GRPO step's cases. Its refills come from far ahead, so that they
        change no later step's."""
        start = (refill * _STEPS_BETWEEN_REFILLS + step) * self.config.grpo.prompts
        return self.cases_at("rl", [start + number for number in share], step)

    def cases(self, split: Split, start: int, count: int) -> list[Case]:
        return self.cases_at(split, range(start, start + count))

    def cases_at(self, split: Split, places: Sequence[int], step: int = 0) -> list[Case]:
        """Returns the cases at these places in a split's order. `test` and `val` have the same
        order for every seed."""
        config, is_held_out = self.config, split in ("test", "val")
        queries = {"sft": config.sft.queries, "rl": config.grpo.queries}.get(split)
        if self.dataset and (is_held_out or not config.data.fresh):
            pool = self.splits.pool(split)[:queries]
            indices = self._in_epochs(places, None if is_held_out else len(pool))
            return [self.splits.case(split, pool[index]) for index in indices]
        seed, indices = (
            _TEST_SEED if is_held_out else config.seed,
            self._in_epochs(places, queries),
        )
        if self.dataset:
            fresh = self.splits.fresh_requests(split)
            return [fresh.case(f"fresh-{split}-{seed}-{index}") for index in indices]
        return [self.generator.case(split, seed, index, step) for index in indices]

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
