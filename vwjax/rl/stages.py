"""One step of each training stage, and evaluation. Every process takes each of them."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from typing import Any

import numpy as np

from vwjax.agent.episode import Episode
from vwjax.data.tasks.edits import Split
from vwjax.rl.assembly import Assembly
from vwjax.rl.config.stages import GrpoSettings, ImitationSettings
from vwjax.rl.demo.copy_task import copy_rows
from vwjax.rl.held_out import evaluate
from vwjax.rl.learning.cluster import from_leader, is_leader
from vwjax.rl.learning.learner import Learner, LearnerState
from vwjax.rl.learning.losses import Grpo, Imitation
from vwjax.rl.learning.network import Weights
from vwjax.rl.learning.rows import Row
from vwjax.rl.run.compile_time import compiling_s
from vwjax.rl.sampling.engine import Engine
from vwjax.rl.sampling.rollouts import Groups, Rollouts
from vwjax.rl.tasks import Stream, Tasks
from vwjax.utils.stopwatch import Stopwatch

StepResult = tuple[LearnerState, dict[str, float]]
Play = Callable[[Rollouts, int], Any]

_BYTE_TOKENS = 256


def grpo_objective(settings: GrpoSettings) -> Grpo:
    return Grpo(
        clip_low=settings.clip,
        clip_high=settings.clip_high or settings.clip,
        dual_clip=settings.dual_clip,
        importance_cap=settings.importance_cap,
        kl_weight=settings.kl_weight,
        temperature=settings.temperature,
    )


class Stages:
    def __init__(self, tasks: Tasks, assembly: Assembly, learner: Learner, engine: Engine) -> None:
        self.config, self.stopwatch, self.learner = tasks.config, Stopwatch(compiling_s), learner
        self.rollouts = Rollouts(
            tasks, assembly.prompter, engine, self.stopwatch, assembly.prompters
        )
        self._ahead: dict[tuple[Play, int], Future[Any]] = {}  # at most the next step's episodes

    def warmup(self, state: LearnerState, step: int) -> StepResult:
        settings, rollouts = self.config.warmup, self.rollouts
        words = np.arange(_BYTE_TOKENS, rollouts.prompter.chat.tokenizer.vocab_size, dtype=np.int32)
        rows = copy_rows(settings.batch, words, rollouts.tasks.random(Stream.WARMUP, step))
        return self._imitate(state, rows, settings, step, at_once=settings.batch)

    def sft(self, state: LearnerState, step: int) -> StepResult:
        if ahead := self._ahead.pop((Rollouts.demonstrations, step), None):
            with self.stopwatch("data"):
                rows = from_leader(ahead.result)
        else:
            rows = from_leader(lambda: self.rollouts.demonstrations(step))
        if step + 1 < self.config.sft.steps:
            self._play_ahead(Rollouts.demonstrations, step + 1)
        return self._imitate(state, rows, self.config.sft, step)

    def grpo(self, state: LearnerState, step: int) -> StepResult:
        groups, sampling = self._sample(state.weights, step)
        state, means = self.learn(state, groups, step)
        return state, groups.metrics | sampling | means

    def learn(self, state: LearnerState, groups: Groups, step: int) -> StepResult:
        """A GRPO step's updates, and the means of their metrics."""
        settings, learner, old = self.config.grpo, self.learner, state.weights
        with self.stopwatch("learn"):
            parts: list[Any] = [
                learner.batches(rows, settings.aggregation, by_advantage=not settings.kl_weight)
                for rows in groups.rows
            ]
            parts[1:] = [
                [b.replace(old_logprobs=learner.logprobs(old, b, settings.temperature)) for b in p]
                for p in parts[1:]
            ]
            updates = []
            for part in parts:
                state, sums = learner.update(grpo_objective(settings), state, part, settings, step)
                whole = {key: sums.pop(key) for key in ("loss", "gradient_norm")}
                weight = sums.pop("weight")
                updates.append(whole | {key: value / weight for key, value in sums.items()})
        keys = next(iter(updates), ())
        return state, {key: float(np.mean([each[key] for each in updates])) for key in keys}

    def evaluate(self, weights: Weights, split: Split) -> dict[str, Any]:
        # Episodes must end on the weights that they began with, and not outlive their stage.
        wait(self._ahead.values())
        probed = self._load(weights)
        return from_leader(lambda: evaluate(self.rollouts, split)) | probed

    def play_test(self, weights: Weights, count: int) -> list[Episode]:
        """Only the leader gets them."""
        self._load(weights)
        episodes: list[Episode] = []
        from_leader(lambda: episodes.extend(self.rollouts.play_held_out("test", 0, count)))
        return episodes

    def _load(self, weights: Weights) -> dict[str, float]:
        with self.stopwatch("sync"):
            return self.rollouts.engine.load(weights)

    def _sample(self, weights: Weights, step: int) -> tuple[Groups, dict[str, float]]:
        ahead = self._ahead.pop((Rollouts.groups, step), None)
        if ahead is None:
            probed = self._load(weights)
            groups = from_leader(lambda: self.rollouts.groups(step))
        else:
            with self.stopwatch("sample"):
                groups = from_leader(ahead.result)
            probed = self._load(weights)
        if self.config.grpo.overlap and step + 1 < self.config.grpo.steps:
            self._play_ahead(Rollouts.groups, step + 1)
        return groups, probed | {"staleness": int(ahead is not None)}

    def _play_ahead(self, play: Play, step: int) -> None:
        untimed, thread = replace(self.rollouts, timed=Stopwatch()), ThreadPoolExecutor(1)
        self._ahead = {(play, step): thread.submit(lambda: is_leader() and play(untimed, step))}
        thread.shutdown(wait=False)

    def _imitate(
        self,
        state: LearnerState,
        rows: list[Row],
        settings: ImitationSettings,
        step: int,
        at_once: int | None = None,
    ) -> StepResult:
        with self.stopwatch("learn"):
            batches = self.learner.batches(rows, at_once=at_once)
            state, metrics = self.learner.update(Imitation(), state, batches, settings, step)
        return state, {"accuracy": metrics.pop("exact_rows") / len(rows), **metrics}
