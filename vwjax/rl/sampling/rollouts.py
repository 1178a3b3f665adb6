"""Plays the episodes that each stage learns from or is judged on."""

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
from vwjax.rl.prompts import Prompter
from vwjax.rl.sampling.team import Team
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
    team: Team = field(default_factory=Team)

    @property
    def teacher(self) -> Policy:
        return FlawedTeacher() if self.tasks.config.sft.teacher == "flawed" else OraclePolicy()

    def play_held_out(
        self, split: Split, places: Sequence[int], policy: Policy | None = None
    ) -> list[Episode]:
        """Plays the cases at these places in the split. The model plays, unless another `policy` is
        given."""
        with self.timed("data"):
            cases = self.tasks.cases_at(split, places)
        random, config = self.tasks.random(Stream.EVALUATION, 0), self.tasks.config
        if policy and cases:
            return self.batch(cases, config.episode).play(policy)
        numbered = dict(zip(places, cases, strict=True))
        return self.play(numbered, config.episode, config.eval.temperature, random, 1)

    def batch(self, cases: Sequence[Case], shown: EpisodeSettings) -> EpisodeBatch:
        return EpisodeBatch(cases, shown, self.timed, few_shapes=bool(self.tasks.dataset))

    def prompter_for(self, shown: EpisodeSettings) -> Prompter:
        return self.scheduled.get(shown.image_size, self.prompter)

    def play(
        self,
        cases: Mapping[int, Case],
        shown: EpisodeSettings,
        temperature: float,
        random: np.random.Generator,
        copies: int,
    ) -> list[Episode]:
        """Plays a group on each case. Its draws follow from `random` and the case's key alone."""
        if not cases:
            return []
        batch = self.batch([case for case in cases.values() for _ in range(copies)], shown)
        numbers = (key * copies + copy for key in cases for copy in range(copies))
        policy = TokenPolicy(
            self.engine.sampler(temperature, random, copies),
            self.prompter_for(shown),
            self.tasks.config.max_reply_tokens,
            dict(zip(batch.episodes, numbers, strict=True)),
        )
        return batch.play(policy)
