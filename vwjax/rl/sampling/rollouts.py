"""Plays the episodes that each stage learns from or is judged on. It runs on the leader."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from vwjax.agent.episode import Episode, Policy
from vwjax.agent.loop import EpisodeBatch
from vwjax.agent.oracle import OraclePolicy
from vwjax.agent.policies.flawed import FlawedTeacher
from vwjax.agent.settings import EpisodeSettings
from vwjax.data.case import Case
from vwjax.data.tasks.edits import Split
from vwjax.rl.sampling.engine import Engine
from vwjax.rl.sampling.policy import TokenPolicy
from vwjax.rl.sampling.prompts import Prompter
from vwjax.rl.tasks import Stream, Tasks
from vwjax.utils.stopwatch import Stopwatch

NONE_FITS = "no first prompt fits in max_prompt_tokens and max_episode_tokens"


@dataclass(frozen=True)
class Rollouts:
    tasks: Tasks
    prompter: Prompter
    engine: Engine
    timed: Stopwatch
    scheduled: Mapping[tuple[int, int], Prompter] = field(default_factory=dict)  # by image size

    @property
    def teacher(self) -> Policy:
        return FlawedTeacher() if self.tasks.config.sft.teacher == "flawed" else OraclePolicy()

    def play_held_out(
        self, split: Split, start: int, count: int, policy: Policy | None = None
    ) -> list[Episode]:
        """The model plays, unless another `policy` is given."""
        with self.timed("data"):
            cases = self.tasks.cases(split, start, count)
        random, config = self.tasks.random(Stream.EVALUATION, start), self.tasks.config
        if policy:
            return self.batch(cases, config.episode).play(policy)
        return self.play(cases, config.episode, config.eval.temperature, random, 1)

    def batch(self, cases: Sequence[Case], shown: EpisodeSettings) -> EpisodeBatch:
        return EpisodeBatch(cases, shown, self.timed, few_shapes=bool(self.tasks.dataset))

    def prompter_for(self, shown: EpisodeSettings) -> Prompter:
        return self.scheduled.get(shown.image_size, self.prompter)

    def play(
        self,
        cases: Sequence[Case],
        shown: EpisodeSettings,
        temperature: float,
        random: np.random.Generator,
        copies: int,
    ) -> list[Episode]:
        sampler = self.engine.sampler(temperature, random, copies)
        policy = TokenPolicy(sampler, self.prompter_for(shown), self.tasks.config.max_reply_tokens)
        groups = [case for case in cases for _ in range(copies)]
        return self.batch(groups, shown).play(policy)
