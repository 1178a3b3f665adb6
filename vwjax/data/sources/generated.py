"""Generates cases from the tasks that `data.task` or `data.mix` names.

A task is a function from a JAX random key to a `Case`. A case follows from its split, seed and
index alone, so a resumed run gets the same ones.
"""

import functools
import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import jax
import numpy as np

from vwjax.data.case import Case
from vwjax.data.library import Library, builtin_library
from vwjax.data.library_files import read_library
from vwjax.data.variants import benchmark_library
from vwjax.data.tasks.crowded import crowded_case
from vwjax.data.tasks.edits import Split, generate_case
from vwjax.data.tasks.rebuilding import reconstruction_case
from vwjax.data.sources.settings import TaskSettings
from vwjax.data.tasks.sight import sight_case, sight_library
from vwjax.data.tasks.town import town_case
from vwjax.utils.errors import InputError, located
from vwjax.utils.parts import Part, open_part


def _edits(
    key: jax.Array, split: Split, seed: int, index: int, library: Library, objects: int, edits: int
) -> Case:
    return generate_case(
        index, split=split, seed=seed, objects=objects, edits=edits, library=library
    )


def _sight(key: jax.Array, split: Split, seed: int, index: int) -> Case:
    return sight_case(f"{split}-{seed}-{index}")


def _crowded(key: jax.Array, split: Split, seed: int, index: int, objects: int) -> Case:
    return crowded_case(f"{split}-{seed}-{index}", objects)


def _reconstruction(
    key: jax.Array,
    split: Split,
    seed: int,
    index: int,
    library: Library,
    objects: int,
    view_size: tuple[int, int] | None,
    names: list[str] | None = None,
    views: list[str] | None = None,
) -> Case:
    with located("the task reconstruction"):
        return reconstruction_case(
            f"{split}-{seed}-{index}",
            library,
            objects,
            names or (),
            views or ("top", "front"),
            view_size,
        )


def _town(key: jax.Array, split: Split, seed: int, index: int, objects: int) -> Case:
    return town_case(f"{split}-{seed}-{index}", objects)


TASKS: dict[str, Callable[..., Case]] = {
    "edits": _edits,
    "sight": _sight,
    "crowded": _crowded,
    "reconstruction": _reconstruction,
    "town": _town,
}


@dataclass(frozen=True)
class CaseGenerator:
    settings: TaskSettings
    assets: Path | None = None
    table: str = "data"  # of the settings, for errors
    view_size: tuple[int, int] | None = None  # at which the policy sees, if it does

    @functools.cached_property
    def library(self) -> Library:
        if "sight" in self.settings.names:
            return sight_library()
        if "town" in self.settings.names:
            return benchmark_library()
        return read_library(self.assets) if self.assets else builtin_library()

    @functools.cached_property
    def parts(self) -> list[Part]:
        shape = self.settings.model_dump(include={"objects", "edits"})
        supplied = (("key",), shape, ("split", "seed", "index", "library", "view_size"))
        return [
            open_part(f"{self.table}.task", each.task, each.options, TASKS, *supplied)
            for each in self.settings.tasks
        ]

    def case(self, split: Split, seed: int, index: int, step: int = 0) -> Case:
        """Training draws a task by the weights at a GRPO `step`. SFT draws only among tasks that
        have a solution. The held-out splits take the tasks in turn."""
        count = len(self.parts)
        if count == 1 or split in ("val", "test"):
            return self.of_task(index % count, split, seed, index // count)
        weights = np.array([each.weight_at(step) for each in self.settings.tasks])
        if split == "sft":
            weights = weights * self.solved if (weights * self.solved).any() else 1.0 * self.solved
        draw = np.random.default_rng(_bits(f"mix {split}-{seed}-{index}"))
        return self.of_task(draw.choice(count, p=weights / weights.sum()), split, seed, index)

    @functools.cached_property
    def solved(self) -> np.ndarray:
        """A mask of the tasks whose cases have a solution."""
        return np.array(
            [bool(self.of_task(n, "sft", 0, 0).solution) for n in range(len(self.parts))]
        )

    def of_task(self, number: int, split: Split, seed: int, index: int) -> Case:
        part, label = self.parts[number], self.settings.tasks[number].label
        case_id = f"{label}-" * bool(self.settings.mix) + f"{split}-{seed}-{index}"
        key = (
            None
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
        if split == "sft" and index and self.solved[number] and not case.solution:
            raise InputError(f"{part.place}: case {case_id} has no solution, and others have one")
        return replace(case, id=case_id, query=case.query | {"task": label})


def _bits(text: str) -> np.ndarray:
    return np.frombuffer(hashlib.sha256(text.encode()).digest()[:8], "<u4")
