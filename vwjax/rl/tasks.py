"""Which cases a step gets. All randomness follows from the seed, the stream and the step, so a
resumed run repeats an unbroken one."""

import enum
import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image

from vwjax.agent.episode import Observation, Reply
from vwjax.agent.retrieval import retriever_for
from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.toolboxes import check_episode_settings
from vwjax.agent.views import mosaic_of
from vwjax.data.building.fresh import FreshRequests
from vwjax.data.building.precise import MAX_STEPS
from vwjax.data.case import Case
from vwjax.data.crowded_queries import crowded_case
from vwjax.data.datasets.dataset import Dataset
from vwjax.data.datasets.parquet import Trajectories
from vwjax.data.datasets.stored import StoredDataset
from vwjax.data.edit_queries import Split, generate_case
from vwjax.data.library import Library, builtin_library
from vwjax.data.library_files import read_library
from vwjax.data.opening import open_dataset
from vwjax.data.queries import QUERY_TYPES, edit_count, route_of, type_of
from vwjax.data.sight_queries import sight_case, sight_library
from vwjax.errors import InputError
from vwjax.judge.judging import Judge
from vwjax.render.cameras import VIEWS
from vwjax.rl.config import TrainConfig
from vwjax.rl.rewards import users_reward
from vwjax.rl.trackers import check_trackers

_TEST_SEED = 0
_TRAINED = ("rl", "sft")
# A dataset with neither validation split spares a share of a training split, and never of test.
_VALIDATION, _SPARED_ONE_IN = ("val", "rl-val", *_TRAINED), 10


class Stream(enum.IntEnum):
    WARMUP, ROLLOUTS, REWARD_SHUFFLE, EVALUATION, EPOCHS = range(5)


def check_settings(config: TrainConfig) -> None:
    """All that can be checked with no download, server or device."""
    check_episode_settings(config.episode)
    check_trackers(config)
    users_reward(config.grpo)
    for key, path in (("assets", config.assets), ("sft.trajectories", config.sft.trajectories)):
        if path and not path.exists():
            raise InputError(f"{key}: {path}: no such file or folder")


@dataclass
class Trajectory:
    system_prompt: str
    observations: list[Observation]
    replies: list[Reply]


@dataclass(frozen=True)
class Tasks:
    config: TrainConfig
    _pools: dict[str, list[str]] = field(default_factory=dict, init=False, repr=False)
    _fresh: dict[str, FreshRequests] = field(default_factory=dict, init=False, repr=False)

    @functools.cached_property
    def dataset(self) -> Dataset | None:
        return open_dataset(self.config.data.source) if self.config.data.source else None

    @functools.cached_property
    def library(self) -> Library:
        if self.dataset:
            return self.dataset.library
        if self.config.data.task == "sight":
            return sight_library()
        return read_library(self.config.assets) if self.config.assets else builtin_library()

    @functools.cached_property
    def judge(self) -> Judge | None:
        return Judge(self.config.judge) if self.config.judge.model else None

    @property
    def test_cases(self) -> int:
        return self.held_out_cases("test")

    def held_out_cases(self, split: str) -> int:
        wanted = self.config.eval.cases
        return min(wanted, len(self.pool(split))) if self.dataset else wanted

    def check(self) -> None:
        """Opens all that a run will need, so that a fault shows before any work."""
        config = self.config
        check_settings(config)
        _ = self.judge, self.library, self._trajectories
        if self.dataset:
            trained = {"sft": config.sft.steps and not self._trajectories, "rl": config.grpo.steps}
            for split, is_used in {"test": True, "val": config.eval.every, **trained}.items():
                if is_used and config.data.fresh and split in trained:
                    self._fresh_requests(split).case("check")
                elif is_used:
                    self.pool(split)
            if self.library.assets:
                retriever_for(self.library, config.episode.retriever)
            self.library.read_small_meshes()

    def random(self, stream: Stream, step: int) -> np.random.Generator:
        return np.random.default_rng([self.config.seed, stream, step])

    def kind_of(self, case: Case) -> str:
        return case.query_type if self.dataset else case.solution[0].kind

    def cases(self, split: Split, start: int, count: int) -> list[Case]:
        """`test` and `val` come in a fixed order, whatever the seed."""
        config, is_held_out = self.config, split in ("test", "val")
        queries = {"sft": config.sft.queries, "rl": config.grpo.queries}.get(split)
        if self.dataset and (is_held_out or not config.data.fresh):
            pool, stored = self.pool(split)[:queries], self.stored_split(split)
            indices = self._in_epochs(start, count, None if is_held_out else len(pool))
            return [self.dataset.case(stored, pool[index]) for index in indices]
        seed, indices = (
            _TEST_SEED if is_held_out else config.seed,
            self._in_epochs(start, count, queries),
        )
        if self.dataset:
            return [self._fresh_requests(split).case(f"fresh-{split}-{seed}-{i}") for i in indices]
        return [self.generated(split, seed, index) for index in indices]

    def generated(self, split: Split, seed: int, index: int) -> Case:
        data, case_id = self.config.data, f"{split}-{seed}-{index}"
        if data.task == "sight":
            return sight_case(case_id)
        if data.task == "crowded":
            return crowded_case(case_id, data.objects)
        shape = {"objects": data.objects, "edits": data.edits}
        return generate_case(index, split=split, seed=seed, library=self.library, **shape)

    def stored_split(self, split: str) -> str:
        """The dataset's split that serves as this run's `sft`, `rl`, `val` or `test`."""
        assert self.dataset is not None
        if split == "val":
            return next((each for each in _VALIDATION if each in self.dataset.splits), "val")
        return self.config.eval.split if split == "test" else split

    def pool(self, split: str) -> list[str]:
        """The ids of the dataset's cases that this run can use."""
        assert self.dataset is not None
        stored = self.stored_split(split)
        if split not in self._pools:
            queries = self.dataset.queries(stored).items()
            usable = [key for key, query in queries if self._is_usable(split, key, query)]
            if self.config.eval.every and stored == self.stored_split("val") and stored in _TRAINED:
                spared = max(len(usable) // _SPARED_ONE_IN, 1)
                usable = usable[-spared:] if split == "val" else usable[:-spared] or usable
            self._pools[split] = usable
        if not self._pools[split]:
            wanted = "a solution" if split == "sft" else "a reward"
            raise InputError(
                f"{self.dataset.name}: no {stored} case has {wanted} and is within data.types, "
                "data.max_objects and data.max_edits"
            )
        return self._pools[split]

    def _fresh_requests(self, split: str) -> FreshRequests:
        data, dataset = self.config.data, self.dataset
        if not isinstance(dataset, StoredDataset):
            raise InputError(
                f"data.fresh: {data.source} is not builtin, nor from `vwjax data build`"
            )
        if split not in self._fresh:
            # With no judge, nothing gives a reward for theme_only.
            is_paid = split == "sft" or self.config.judge.model
            types = [t for t in data.types or QUERY_TYPES if is_paid or t != "theme_only"]
            if not types:
                raise InputError("data.types: theme_only has no reward without judge.model")
            edits = min(data.max_edits or MAX_STEPS, MAX_STEPS)
            splits = _TRAINED if split == "rl" and data.share_worlds else (split,)
            self._fresh[split] = FreshRequests(dataset, splits, types, data.max_objects, edits)
        return self._fresh[split]

    def trajectories(self, start: int, count: int, shown: EpisodeSettings) -> list[Trajectory]:
        """There are none without `sft.trajectories`."""
        if (stored := self._trajectories) is None:
            return []
        rows = self._in_epochs(
            start, count, min(len(stored), self.config.sft.queries or len(stored))
        )
        return [
            Trajectory(
                system,
                [
                    Observation(t.seen, functools.partial(_views, t.images, shown), t.images_at)
                    for t in turns
                ],
                [Reply(turn.reply) for turn in turns],
            )
            for system, turns in map(stored.read, rows)
        ]

    @functools.cached_property
    def _trajectories(self) -> Trajectories | None:
        return Trajectories(path) if (path := self.config.sft.trajectories) else None

    def _is_usable(self, split: str, case_id: str, query: dict[str, Any]) -> bool:
        assert self.dataset is not None
        data, is_sft = self.config.data, split == "sft"
        if data.types and type_of(query) not in data.types:
            return False
        if data.max_edits and edit_count(query) > data.max_edits:
            return False
        has_its_need = (
            query.get("rubric") if is_sft else query.get("constraints") or self.config.judge.model
        )
        if route_of(query) != "verified" and not has_its_need:
            return False
        if not is_sft and data.max_objects is None:
            return True
        case = self.dataset.case(self.stored_split(split), case_id)
        fits = data.max_objects is None or case.world.capacity <= data.max_objects
        return fits and (bool(case.solution) or not is_sft)

    def _in_epochs(self, start: int, count: int, size: int | None) -> list[int]:
        indices = range(start, start + count)
        if size is None:
            return list(indices)
        epochs = {index // size for index in indices}
        orders = {epoch: self.random(Stream.EPOCHS, epoch).permutation(size) for epoch in epochs}
        return [int(orders[index // size][index % size]) for index in indices]


def _views(images: list[Image.Image], shown: EpisodeSettings) -> np.ndarray:
    size = shown.image_size if shown.mosaic and len(images) == 1 else shown.size
    images = [images[VIEWS.index(v)] for v in shown.views] if len(images) == len(VIEWS) else images
    resized = [np.asarray(image.resize(size, Image.Resampling.BICUBIC)) for image in images]
    views = np.array(resized, np.uint8).reshape(len(images), *size[::-1], 3)
    return mosaic_of(views, shown) if shown.mosaic and len(images) != 1 else views
