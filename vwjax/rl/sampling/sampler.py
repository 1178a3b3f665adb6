"""Plays the episodes that a run learns from or is scored on.

Two objects are hidden here. With several processes, each plays a share of the cases, and `pooled`
joins what they found. And the next step's episodes may be played in a thread, while the learner
works on this step's.
"""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from vwjax.agent.episode import Episode, Policy
from vwjax.agent.loop import EpisodeBatch
from vwjax.agent.oracle import OraclePolicy
from vwjax.agent.policies.flawed import FlawedTeacher
from vwjax.agent.settings import EpisodeSettings
from vwjax.data.case import Case
from vwjax.data.sources.source import PendingCase
from vwjax.data.tasks.edits import Split
from vwjax.rl.config.train import episode_at
from vwjax.rl.groups import Rollouts
from vwjax.rl.learning.courier import Courier
from vwjax.rl.learning.network import Weights
from vwjax.rl.learning.rows import TokenRow, episode_rows, in_order
from vwjax.rl.prompts import Conversation, Prompter
from vwjax.rl.rewards import raw_rewards
from vwjax.rl.sampling.engine import Engine
from vwjax.rl.sampling.policy import TokenPolicy
from vwjax.rl.sampling.team import Team
from vwjax.rl.tasks import Stream, Tasks
from vwjax.utils.files import JsonObject
from vwjax.utils.stopwatch import Stopwatch

Value = TypeVar("Value")


@dataclass
class Sampler:
    """Plays a run's episodes. Every process calls the same methods in the same order."""

    tasks: Tasks
    prompters: Mapping[tuple[int, int], Prompter]  # by the size of an image
    engine: Engine
    timed: Stopwatch = field(default_factory=Stopwatch)
    team: Team = field(default_factory=Team)
    courier: Courier | None = None
    # The job that a thread has begun, by its stage and step.
    _ahead: dict[tuple[str, int], Future[Any]] = field(default_factory=dict, init=False)
    _played: int = field(default=0, init=False)  # episodes since the weights were loaded

    @property
    def teacher(self) -> Policy:
        sft = self.tasks.config.sft
        return (
            FlawedTeacher() if sft.teacher == "flawed" else OraclePolicy(sft.reasoning == "worked")
        )

    def load(self, weights: Weights) -> dict[str, float]:
        """Samples from these weights from now on, and returns the metrics of sending them. Episodes
        that were begun ahead end first, on the weights that they began with."""
        if self._ahead:
            with self.timed("sample"):
                wait(self._ahead.values())
        with self.timed("sync"):
            synced = self.engine.load(weights)
        self._played = self.team.sent_bytes = 0
        return synced

    def play(self, cases: Sequence[PendingCase], step: int, refill: int = 0) -> Rollouts:
        """Plays a group of rollouts on each case of this process's share, and has the verifier or
        the judge score them."""
        ahead = None if refill else self._ahead.pop(("grpo", step), None)
        played = ahead.result() if ahead else self._play(cases, step, refill, self.timed)
        self._played += 0 if refill else len(played.episodes)
        return played

    def play_ahead(self, cases: Sequence[PendingCase], step: int) -> None:
        """Begins a later step's `play` in a thread."""
        self._begin("grpo", step, functools.partial(self._play, cases, step, 0, staleness=1))

    def demonstrations(self, step: int) -> list[TokenRow]:
        """Returns an SFT step's rows from all processes, and begins the next step's in a thread."""
        with self.together():
            if ahead := self._ahead.pop(("sft", step), None):
                with self.timed("data"):
                    own = ahead.result()
            else:
                own = self._demonstrate(step, self.timed)
            rows = self.pooled_rows(own)
        if step + 1 < self.tasks.config.sft.steps:
            self._begin("sft", step + 1, functools.partial(self._demonstrate, step + 1))
        return rows

    def end_stage(self) -> None:
        """Drops what was begun for a step that the stage did not take."""
        self._ahead.clear()

    def held_out_share(self, split: Split) -> Iterator[range]:
        """Yields the places in a split that this process scores, a batch at a time."""
        share, size = self.team.share(self.tasks.held_out_cases(split)), self.engine.test_batch
        return (share[start : start + size] for start in range(0, len(share), size))

    def play_held_out(
        self, split: Split, places: Sequence[int], policy: Policy | None = None
    ) -> list[Episode]:
        """Plays the cases at these places in a split. The model plays, unless another `policy` is
        given."""
        config, random = self.tasks.config, self.tasks.random(Stream.EVALUATION, 0)
        with self.timed("data"):
            cases = [read() for read in self.tasks.pending(split, places)]
        if policy:
            return self._batch(cases, config.episode, self.timed).play(policy)
        numbered = dict(zip(places, cases, strict=True))
        return self.sample(numbered, config.episode, config.eval.temperature, random, 1, self.timed)

    def sample(
        self,
        cases: Mapping[int, Case],
        shown: EpisodeSettings,
        temperature: float,
        random: np.random.Generator,
        copies: int,
        timed: Stopwatch,
    ) -> list[Episode]:
        """Has the model play each case `copies` times. Its draws follow from `random` and the
        case's key alone."""
        if not cases:
            return []
        batch = self._batch([case for case in cases.values() for _ in range(copies)], shown, timed)
        numbers = (key * copies + copy for key in cases for copy in range(copies))
        policy = TokenPolicy(
            self.engine.sampler(temperature, random, copies),
            self.prompters[shown.image_size],
            self.tasks.config.max_reply_tokens,
            dict(zip(batch.episodes, numbers, strict=True)),
        )
        return batch.play(policy)

    def together(self) -> AbstractContextManager[None]:
        """Guards a block, so that an error in one process is raised in all."""
        return self.team.together()

    def pooled(self, own: Mapping[int, Value]) -> list[Value]:
        """Returns the values of all processes, in the order of their keys."""
        return self.team.pooled(own)

    def pooled_rows(self, own: list[TokenRow]) -> list[TokenRow]:
        """Returns the rows of all processes, in the order that one process would make them."""
        with self.timed("data"):
            return self.courier.pooled(own) if self.courier else in_order([own])

    def judge_usage(self) -> JsonObject:
        """Returns the run's use of the judge, over all processes."""
        usages = self.team.gathered(self.tasks.judge_usage())
        return {key: sum(each.get(key, 0) for each in usages) for key in usages[0]}

    def shares(self) -> JsonObject:
        """Returns what each process has played and sent since `load`, if there are several."""
        work = {"episodes": self._played, "sent_bytes": self.team.sent_bytes}
        return {"processes": self.team.gathered(work)} if self.team.peers else {}

    def _play(
        self,
        cases: Sequence[PendingCase],
        step: int,
        refill: int,
        timed: Stopwatch,
        staleness: int = 0,
    ) -> Rollouts:
        tasks, settings = self.tasks, self.tasks.config.grpo
        with timed("data"):
            own = {place: cases[place]() for place in self.team.share(len(cases))}
        shown = episode_at(tasks.config, "grpo", step)
        random = tasks.random(Stream.ROLLOUTS, step, refill)
        episodes = self.sample(own, shown, settings.temperature, random, settings.group_size, timed)
        return Rollouts(list(own), episodes, raw_rewards(episodes, tasks.judge, timed), staleness)

    def _demonstrate(self, step: int, timed: Stopwatch) -> list[TokenRow]:
        """Returns this process's rows, from stored trajectories or else from the teacher."""
        tasks, size = self.tasks, self.tasks.config.sft.batch
        share, shown = self.team.share(size), episode_at(tasks.config, "sft", step)
        places = [tasks.places("sft", step)[number] for number in share]
        with timed("data"):
            episodes: Sequence[Conversation] = tasks.trajectories(places, shown)
            cases = [] if episodes else [read() for read in tasks.pending("sft", places, step)]
        if cases:
            episodes = self._batch(cases, shown, timed).play(self.teacher)
        with timed("data"):
            return episode_rows(episodes, self.prompters[shown.image_size], numbers=share)

    def _batch(
        self, cases: Sequence[Case], shown: EpisodeSettings, timed: Stopwatch
    ) -> EpisodeBatch:
        return EpisodeBatch(cases, shown, timed, few_shapes=self.tasks.source._is_varied)

    def _begin(self, stage: str, step: int, job: Callable[[Stopwatch], object]) -> None:
        """Starts a job in a thread. It never talks to other processes, and its time is not counted
        unless a step waits for it."""
        thread = ThreadPoolExecutor(1)
        self._ahead = {(stage, step): thread.submit(job, Stopwatch())}
        thread.shutdown(wait=False)
