"""A sweep's unit of work, and what is kept of one that has ended."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from vwjax.rl.run.upgrades import upgraded_summary
from vwjax.sweep.sweep_file import Command, Needs
from vwjax.utils.digests import Inputs
from vwjax.utils.files import JsonObject
from vwjax.utils.records import read_model
from vwjax.utils.settings import merged

RESULT = "sweep-result.json"


class JobResult(BaseModel):
    version: Literal[1] = 1
    command: Command
    settings: JsonObject
    summary: JsonObject
    inputs: Inputs = {}

    @property
    def is_whole(self) -> bool:
        """Whether the job need not run again. An evaluation with unknown results has figures, and
        is tried again."""
        return not self.summary.get("unknown_causes")


@dataclass(eq=False, kw_only=True)
class Job:
    variant: str
    command: Command
    settings: JsonObject  # all of them, as JSON
    needs: Needs
    out: Path
    start: "Job | None" = None  # whose folder it begins as a copy of
    stages: int | None = None  # after which it stops, if it is such a start
    companions: "list[Job]" = field(default_factory=list)  # other seeds that its process runs

    @property
    def name(self) -> str:
        more = f" and {len(self.companions)} more" * bool(self.companions)
        return f"{self.variant}, seed {self.settings['seed']}{more}"

    @property
    def log(self) -> Path:
        return self.out.with_name(f"{self.out.name}.log")

    @property
    def result(self) -> JobResult | None:
        """The stored result, in today's form. A setting that it lacks did not exist when it ran,
        and is taken to be this job's."""
        if not (self.out / RESULT).exists():
            return None
        result = read_model(self.out / RESULT, JobResult)
        if result.command == self.command:
            result.settings = merged(self.settings, result.settings)
        if result.command == "train":
            result.summary = upgraded_summary(result.summary)
        return result

    @property
    def is_finished(self) -> bool:
        return (result := self.result) is not None and result.is_whole

    @property
    def has_begun(self) -> bool:
        return self.out.exists() and any(self.out.iterdir())
