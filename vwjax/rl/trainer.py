"""What every training step works with. It keeps the sampler and all processes in step."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from vwjax.agent.episode import Episode
from vwjax.data.tasks.edits import Split
from vwjax.rl.assembly import Assembly
from vwjax.rl.groups import Group
from vwjax.rl.held_out import evaluate
from vwjax.rl.learning.cluster import from_leader
from vwjax.rl.learning.learner import Learner, LearnerState
from vwjax.rl.learning.network import Weights
from vwjax.rl.run.compile_time import compiling_s
from vwjax.rl.run.kept_episodes import keep_groups
from vwjax.rl.sampling.engine import Engine
from vwjax.rl.sampling.rollouts import Rollouts
from vwjax.rl.sampling.team import Team
from vwjax.rl.tasks import Tasks
from vwjax.utils.files import JsonObject
from vwjax.utils.stopwatch import Stopwatch

Data = TypeVar("Data")
StepResult = tuple[LearnerState, JsonObject]  # the new state, and the step's metrics


class Trainer:
    """Every process calls the same methods in the same order."""

    def __init__(
        self,
        tasks: Tasks,
        assembly: Assembly,
        learner: Learner,
        engine: Engine,
        out: Path | None = None,
        team: Team | None = None,
    ) -> None:
        """With a run's folder as `out`, it keeps some rollouts there."""
        self._out, self.team = out, team or Team()
        self.tasks, self.learner, self.stopwatch = tasks, learner, Stopwatch(compiling_s)
        self.rollouts = Rollouts(
            tasks, assembly.prompter, engine, self.stopwatch, assembly.prompters, self.team
        )
        self._early: dict[int, Future] = {}  # by step; it holds at most the next one's data

    def run(self, job: Callable[[Rollouts, int], Data], step: int, activity: str) -> Data:
        """Runs a step's job. If it was started early, the wait for it is timed as `activity`."""
        if early := self._early.pop(step, None):
            with self.stopwatch(activity):
                return early.result()
        return self.team.together(lambda: job(self.rollouts, step))

    def start_early(self, job: Callable[[Rollouts, int], object], step: int) -> None:
        untimed, thread = replace(self.rollouts, timed=Stopwatch()), ThreadPoolExecutor(1)
        self._early = {step: thread.submit(self.team.together, lambda: job(untimed, step))}
        thread.shutdown(wait=False)

    def sample(
        self, job: Callable[[Rollouts, int], Data], weights: Weights, step: int, starts_next: bool
    ) -> tuple[Data, dict[str, float]]:
        """Runs a job that samples from the model, and returns its result and the sync's metrics.
        A job that was started early ends on the weights that it began with."""
        is_stale = step in self._early
        synced = {} if is_stale else self._sync(weights)
        data = self.run(job, step, "sample")
        synced = self._sync(weights) if is_stale else synced
        if starts_next:
            self.start_early(job, step + 1)
        return data, synced | {"staleness": int(is_stale)}

    def keep_rollouts(self, step: int, groups: Sequence[Group], advantages: np.ndarray) -> None:
        """Keeps some of the groups that the leader played."""
        log = self.tasks.config.log
        if (
            self._out
            and not self.team.rank
            and log.rollouts_every
            and (step + 1) % log.rollouts_every == 0
        ):
            keep_groups(self._out, step + 1, groups, advantages, log.rollout_groups)

    def evaluate(self, weights: Weights, split: Split) -> JsonObject:
        wait(self._early.values())  # episodes must end on the weights that they began with
        synced = self._sync(weights)
        return self.team.together(lambda: evaluate(self.rollouts, split)) | synced

    def end_stage(self) -> None:
        """Drops data that was prepared for a step that the stage did not take."""
        self._early.clear()

    def play_test(self, weights: Weights, count: int) -> list[Episode]:
        """Returns episodes on the first test cases. Other processes than the leader get none."""
        self._sync(weights)
        episodes: list[Episode] = []
        from_leader(lambda: episodes.extend(self.rollouts.play_held_out("test", range(count))))
        return episodes

    def _sync(self, weights: Weights) -> dict[str, float]:
        with self.stopwatch("sync"):
            return self.rollouts.engine.load(weights)
