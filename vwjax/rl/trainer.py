"""What every training step works with."""

from dataclasses import dataclass
from pathlib import Path

from vwjax.rl.learning.learner import Learner, LearnerState
from vwjax.rl.sampling.sampler import Sampler
from vwjax.rl.tasks import Tasks
from vwjax.utils.files import JsonObject
from vwjax.utils.stopwatch import Stopwatch

StepResult = tuple[LearnerState, JsonObject]  # the new state, and the step's metrics


@dataclass(frozen=True)
class Trainer:
    tasks: Tasks
    sampler: Sampler
    learner: Learner
    timed: Stopwatch
    out: Path | None = None  # the run's folder, if this process keeps rollouts there
