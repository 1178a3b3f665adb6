"""Generates cases from the tasks that `data.task` or `data.mix` names.

A task is a function from a JAX random key to a `Case`. A case follows from its split, seed and
index alone, so a resumed run gets the same ones.
"""

import functools
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from vwjax.data.case import Case
from vwjax.data.hard.endless import shown_levels
from vwjax.data.library import Library, builtin_library
from vwjax.data.library_files import read_library
from vwjax.data.queries import LEVELS
from vwjax.data.query_types import HARD_TYPES, TASKS
from vwjax.data.sources.buckets import Bucket, Buckets
from vwjax.data.sources.settings import TaskSettings
from vwjax.data.sources.source import CaseSource, Entry
from vwjax.utils.digests import Inputs, digest_of_path
from vwjax.utils.errors import InputError
from vwjax.utils.parts import Part, open_part

NO_SOLUTION = "data.task: its cases have no solution to imitate; set sft.steps to 0"


@dataclass(frozen=True)
class GeneratedCases(CaseSource):
    settings: TaskSettings
    assets: Path | None = None
    table: str = "data"  # of the settings, for errors
    view_size: tuple[int, int] | None = None  # at which the policy sees, if it does

    _is_varied = False

    @functools.cached_property
    def library(self) -> Library:
        if own := self.settings.own_library:
            return own()
        return read_library(self.assets) if self.assets else builtin_library()

    @functools.cached_property
    def parts(self) -> list[Part]:
        """The function of each task, with its options checked."""
        shape = self.settings.model_dump(include={"objects", "edits"})
        supplied = (("key",), shape, ("split", "seed", "index", "library", "view_size"))
        built_in = {name: task.generate for name, task in TASKS.items()}
        return [
            open_part(f"{self.table}.task", each.task, each.options, built_in, *supplied)
            for each in self.settings.tasks
        ]

    def size(self, split: str) -> None:
        return None

    def case(self, split: str, index: int, *, seed: int = 0, step: int = 0) -> Case:
        """Generates a case. Training draws its task by the weights at a GRPO `step`, and SFT only
        among tasks that have a solution. The held-out splits take the tasks in turn."""
        if split not in self.splits:
            raise InputError(f"generated cases have no split {split!r}, only sft, rl, val and test")
        if index < 0:
            raise InputError("index: cases are counted from 0")
        count = len(self.parts)
        if count == 1 or split in ("val", "test"):
            return self._of_task(index % count, split, seed, index // count)
        weights = np.array([each.weight_at(step) for each in self.settings.tasks])
        if split == "sft":
            if not (solved := self._solved).any():
                raise InputError(NO_SOLUTION)
            weights = weights * solved if (weights * solved).any() else 1.0 * solved
        draw = np.random.default_rng(_bits(f"mix {split}-{seed}-{index}"))
        return self._of_task(draw.choice(count, p=weights / weights.sum()), split, seed, index)

    def _entries_by_task(self, split: str, count: int, seed: int = 0) -> Iterator[Entry]:
        for number, task in enumerate(self.settings.tasks):
            make = functools.partial(self._of_task, number, split, seed)
            first = make(0)  # the others are taken to be of its type
            for index in range(count):
                read = functools.partial(make, index)
                yield Entry(f"{task.label}-{index}", first.query, read, task.label)

    def _buckets(self, split: str) -> Buckets:
        def case(number: int, level: int | None, index: int, seed: int) -> Case:
            return self._of_task(number, split, seed, index, level)

        buckets: Buckets = {}
        for number, task in enumerate(self.settings.tasks):
            levels: Any = [None]
            if form := HARD_TYPES.get(task.task):
                wanted: Any = task.options.get("levels") or LEVELS
                levels = shown_levels(form, wanted, self.view_size)
            for level in levels if split != "sft" or self._solved[number] else ():
                buckets[Bucket(task.label, level)] = functools.partial(case, number, level)
        return buckets

    def _kind_of(self, case: Case) -> str:
        if case.route == "generate" and "task" not in case.query:
            return case.query_type
        return str(case.query.get("task") or case.solution[0].kind)

    def _inputs(self, data_setting: str, assets_setting: str) -> Inputs:
        path = self.assets
        return {f"{assets_setting} {path}": digest_of_path(path)} if path else {}

    @functools.cached_property
    def _solved(self) -> np.ndarray:
        """A mask of the tasks whose cases have a solution."""
        firsts = (self._of_task(number, "sft", 0, 0) for number in range(len(self.parts)))
        return np.array([bool(case.solution) for case in firsts])

    def _of_task(
        self, number: int, split: str, seed: int, index: int, level: int | None = None
    ) -> Case:
        part, label = self.parts[number], self.settings.tasks[number].label
        part = replace(part, options=part.options | {"levels": [level]}) if level else part
        name = f"{split}-{seed}-{index}"
        case_id = f"{label}-{name}" if self.settings.mix else name
        key = (
            name
            if part.is_built_in
            else jax.random.wrap_key_data(jax.device_put(_bits(case_id)), impl="threefry2x32")
        )
        case = part(
            key, split=split, seed=seed, index=index, library=self.library, view_size=self.view_size
        )
        if part.is_built_in and not self.settings.mix:
            return case
        if not isinstance(case, Case):
            raise InputError(f"{part.place}: it must return a Case, not {type(case).__name__}")
        if case.library is not self.library:
            raise InputError(
                f"{part.place}: its cases must use the run's assets; give it an argument `library`"
            )
        if case.route != "verified" and case.constraints is None:
            raise InputError(f"{part.place}: its cases need criteria or constraints for a reward")
        if split == "sft" and index and self._solved[number] and not case.solution:
            raise InputError(f"{part.place}: case {case_id} has no solution, and others have one")
        return replace(case, id=case_id, query=case.query | {"task": label})


def _bits(text: str) -> np.ndarray:
    return np.frombuffer(hashlib.sha256(text.encode()).digest()[:8], "<u4")
