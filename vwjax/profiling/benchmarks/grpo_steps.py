"""Times our GRPO steps. They follow the real cold start, since an untrained policy edits
nothing."""

import itertools
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from vwjax.profiling.benchmarks.timing import Timing
from vwjax.rl.config.stages import GrpoSettings
from vwjax.rl.config.train import TrainConfig
from vwjax.rl.grpo import grpo_step
from vwjax.rl.learning.learner import Learner, LearnerState
from vwjax.rl.learning.updates import RowsByUpdate, update_weights
from vwjax.rl.learning.work import OPERATIONS, share_of_peak
from vwjax.rl.trainer import StepResult
from vwjax.rl.training import Run, open_run
from vwjax.utils.settings import with_overrides

_MOST_UNTIMED_STEPS = 20  # a run that still compiles after these is timed as it is


@dataclass(frozen=True)
class Steps:
    """Means over the steps that compiled nothing."""

    timing: Timing
    shares: dict[str, float]  # of the time, by activity
    reward: float
    of_peak: dict[str, float]  # of the whole step, and of its updates


@contextmanager
def cold_start(config: TrainConfig) -> Iterator[Run]:
    # An overlapped rollout would not be timed at all.
    own = {"grpo": {"overlap": False}, "eval": {"cases": 1, "every": None}}
    config = with_overrides(config, own | {"checkpoint_every": 2**31})
    with (
        tempfile.TemporaryDirectory() as folder,
        open_run(config, Path(folder), time.monotonic()) as started,
    ):
        started.finish_stage("warmup")
        started.finish_stage("sft")
        started.begin_stage()
        yield started


def time_steps(started: Run, steps: int) -> Steps:
    """Times `steps` GRPO steps that compile nothing. The first few each meet new shapes, and are
    left out."""
    rewards, spent, total, compiling = list[float](), Counter[str](), 0.0, 0.0
    operations, marks = Counter[str](), list[int]()

    def update(
        learner: Learner, state: LearnerState, rows: RowsByUpdate, settings: GrpoSettings, step: int
    ) -> StepResult:
        marks.append(OPERATIONS.total)
        return update_weights(learner, state, rows, settings, step)

    for step in itertools.count():
        begun, before = time.perf_counter(), OPERATIONS.total
        started.state, metrics = grpo_step(started.trainer, started.state, step, update)
        seconds, lap = time.perf_counter() - begun, started.trainer.timed.lap()
        if not step or (lap.get("compile") and step < _MOST_UNTIMED_STEPS):
            compiling += lap.get("compile", 0)
            continue
        rewards.append(metrics.get("reward", 0))
        spent.update(lap)
        operations.update(step=OPERATIONS.total - before, learn=OPERATIONS.total - marks[-1])
        total += seconds
        if len(rewards) == steps:
            break
    times = {**spent, "other": max(total - spent.total(), 0)}
    dtype = started.tasks.config.learner.dtype
    return Steps(
        Timing(1e3 * total / steps, compiling),
        {activity: round(taken / total, 4) for activity, taken in times.items()},
        round(statistics.fmean(rewards), 4),
        {
            "share_of_peak": share_of_peak(operations["step"], total, dtype),
            "update_share_of_peak": share_of_peak(operations["learn"], spent["learn"], dtype),
        },
    )
