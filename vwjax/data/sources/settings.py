"""Which cases are generated, when there is no dataset."""

from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Self

import numpy as np
import tyro
from pydantic import Field, NonNegativeFloat, NonNegativeInt, model_validator

from vwjax.data.library import Library
from vwjax.data.query_types import TASKS
from vwjax.data.tasks.crowded import LEAST_OBJECTS
from vwjax.utils.parts import Options
from vwjax.utils.settings import Settings

Schedule = Annotated[tuple[tuple[NonNegativeInt, NonNegativeFloat], ...], Field(min_length=1)]


class MixedTask(Settings):
    task: str
    options: Options = {}
    name: str | None = None  # in metrics and tables
    weight: NonNegativeFloat | Schedule = 1.0  # or pairs of a GRPO step and the weight there

    @property
    def label(self) -> str:
        return self.name or self.task.rpartition(":")[2]

    @property
    def schedule(self) -> Schedule:
        return self.weight if isinstance(self.weight, tuple) else ((0, self.weight),)

    def weight_at(self, step: int) -> float:
        return float(np.interp(step, *np.transpose(self.schedule)))


class TaskSettings(Settings):
    task: str = "edits"
    """Kind of generated case: edits, relations, sight, crowded, reconstruction, town, a type of the
    hard split such as pointing, or your own as FILE.py:FUNCTION. Its options go in the table
    task_options beside it, as in --data.task-options.NAME VALUE."""
    task_options: Options = {}
    mix: Annotated[tuple[MixedTask, ...], tyro.conf.Suppress] = ()  # in place of one task
    objects: int = Field(default=6, ge=1, le=3000)
    """Number of objects in each generated world."""
    edits: int = Field(default=1, ge=1, le=4)
    """Number of edits in each generated request."""

    @property
    def tasks(self) -> tuple[MixedTask, ...]:
        return self.mix or (MixedTask(task=self.task, options=self.task_options),)

    @property
    def names(self) -> set[str]:
        return {each.task for each in self.tasks}

    @property
    def own_library(self) -> Callable[[], Library] | None:
        """The library of a built-in task that can use no other."""
        return next(filter(None, (TASKS[name].library for name in self.names & set(TASKS))), None)

    @property
    def most_edits(self) -> int:
        """The most edits in a request of the built-in task, whose options may override `edits`."""
        own = [each.options.get("edits") for each in self.tasks if each.task == "edits"]
        return max([self.edits, *(each for each in own if isinstance(each, int))])

    @model_validator(mode="after")
    def _check_tasks(self) -> Self:
        schedules = [[step for step, _ in each.schedule] for each in self.tasks]
        problems = {
            "give either task and task_options, or mix": (
                self.mix and (self.task != "edits" or self.task_options)
            ),
            "two tasks of mix have one name; give each its own `name`": (
                len({each.label for each in self.mix}) < len(self.mix)
            ),
            "the steps of a weight's schedule must rise": (
                any(a >= b for steps in schedules for a, b in pairwise(steps))
            ),
            "the weights of mix must never all be 0": not all(
                any(each.weight_at(step) for each in self.tasks) for s in schedules for step in s
            ),
            "the tasks sight and town have assets of their own, so they cannot be mixed": (
                self.own_library and len(self.names) > 1
            ),
            f"the task crowded needs {LEAST_OBJECTS} objects or more": (
                "crowded" in self.names and self.objects < LEAST_OBJECTS
            ),
        }
        if found := [message for message, present in problems.items() if present]:
            raise ValueError("; ".join(found))
        return self


class Generator(TaskSettings):
    """The cases that `--data generated` makes. By default, they match the policy's run or the
    preset."""

    assets: Path | None = None
    """Library from `vwjax assets import` to use in place of the built-in assets."""
    cases: int = Field(default=512, ge=1)
    """Number of cases, unless --limit is given."""
