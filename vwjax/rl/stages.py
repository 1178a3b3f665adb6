"""One step of each training stage, and evaluation. Every process takes each of them."""

from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from typing import Any

import numpy as np

from vwjax.agent.episode import Episode
from vwjax.rl.assembly import Assembly
from vwjax.rl.cluster import from_leader, is_leader
from vwjax.rl.copy_task import copy_rows
from vwjax.rl.engine import Engine
from vwjax.rl.learner import Learner, LearnerState
from vwjax.rl.network import Weights
from vwjax.rl.objectives import Grpo, Imitation
from vwjax.rl.rollouts import Groups, Rollouts
from vwjax.rl.rows import Row
from vwjax.rl.settings.stages import GrpoSettings, ImitationSettings
from vwjax.rl.tasks import Stream, Tasks
from vwjax.stopwatch import Stopwatch

StepResult = tuple[LearnerState, dict[str, float]]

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
        self.config, self.stopwatch, self._learner = tasks.config, Stopwatch(), learner
        self._rollouts = Rollouts(
            tasks, assembly.prompter, engine, self.stopwatch, assembly.prompters
        )
        self._ahead: Future[Any] | None = None  # the next step's groups

    def warmup(self, state: LearnerState, step: int) -> StepResult:
        settings, rollouts = self.config.warmup, self._rollouts
        words = np.arange(_BYTE_TOKENS, rollouts.prompter.chat.tokenizer.vocab_size, dtype=np.int32)
        rows = copy_rows(settings.batch, words, rollouts.tasks.random(Stream.WARMUP, step))
        return self._imitate(state, rows, settings, step, at_once=settings.batch)

    def sft(self, state: LearnerState, step: int) -> StepResult:
        rows = from_leader(lambda: self._rollouts.demonstrations(step))
        return self._imitate(state, rows, self.config.sft, step)

    def grpo(self, state: LearnerState, step: int) -> StepResult:
        settings, learner, old = self.config.grpo, self._learner, state.weights
        groups, sampling = self._sample(old, step)
        with self.stopwatch("learn"):
            parts: list[Any] = [learner.batches(rows, settings.aggregation) for rows in groups.rows]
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
        means = {key: float(np.mean([u[key] for u in updates])) for key in next(iter(updates), ())}
        return state, groups.metrics | sampling | means

    def evaluate(self, weights: Weights) -> dict[str, Any]:
        if self._ahead:  # its episodes must end on the weights that they began with
            wait([self._ahead])
        probed = self._load(weights)
        return from_leader(self._rollouts.evaluate) | probed

    def play_test(self, weights: Weights, count: int) -> list[Episode]:
        """Only the leader gets them."""
        self._load(weights)
        episodes: list[Episode] = []
        from_leader(lambda: episodes.extend(self._rollouts.play_test(0, count)))
        return episodes

    def _load(self, weights: Weights) -> dict[str, float]:
        with self.stopwatch("sync"):
            return self._rollouts.engine.load(weights)

    def _sample(self, weights: Weights, step: int) -> tuple[Groups, dict[str, float]]:
        ahead, self._ahead = self._ahead, None
        if ahead is None:
            probed = self._load(weights)
            groups = from_leader(lambda: self._rollouts.groups(step))
        else:
            with self.stopwatch("sample"):
                groups = from_leader(ahead.result)
            probed = self._load(weights)
        if self.config.grpo.overlap and step + 1 < self.config.grpo.steps:
            untimed, thread = replace(self._rollouts, timed=Stopwatch()), ThreadPoolExecutor(1)
            self._ahead = thread.submit(lambda: is_leader() and untimed.groups(step + 1))
            thread.shutdown(wait=False)
        return groups, probed | {"staleness": int(ahead is not None)}

    def _imitate(
        self,
        state: LearnerState,
        rows: list[Row],
        settings: ImitationSettings,
        step: int,
        at_once: int | None = None,
    ) -> StepResult:
        with self.stopwatch("learn"):
            batches = self._learner.batches(rows, at_once=at_once)
            state, metrics = self._learner.update(Imitation(), state, batches, settings, step)
        return state, {"accuracy": metrics.pop("exact_rows") / len(rows), **metrics}
