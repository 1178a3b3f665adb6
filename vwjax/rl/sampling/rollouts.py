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
from vwjax.rl.config.train import episode_at
from vwjax.rl.learning.losses import group_advantages
from vwjax.rl.learning.rows import Row, episode_rows
from vwjax.rl.rewards import shaped_rewards, turn_advantages
from vwjax.rl.sampling.engine import Engine
from vwjax.rl.sampling.policy import NO_REPLY, TokenPolicy, was_never_asked
from vwjax.rl.sampling.prompts import Conversation, Prompter
from vwjax.rl.tasks import Stream, Tasks
from vwjax.scoring.assessment import assess
from vwjax.utils.errors import InputError
from vwjax.utils.stopwatch import Stopwatch

NONE_FITS = "no first prompt fits in max_prompt_tokens and max_episode_tokens"


@dataclass(frozen=True)
class Groups:
    rows: list[list[Row]]  # for each update that has any
    metrics: dict[str, float]


@dataclass(frozen=True)
class Rollouts:
    tasks: Tasks
    prompter: Prompter
    engine: Engine
    timed: Stopwatch
    scheduled: Mapping[tuple[int, int], Prompter] = field(default_factory=dict)  # by image size

    def demonstrations(self, step: int) -> list[Row]:
        config = self.tasks.config
        span, shown = (step * config.sft.batch, config.sft.batch), episode_at(config, "sft", step)
        with self.timed("data"):
            episodes: Sequence[Conversation] = self.tasks.trajectories(*span, shown)
            cases = [] if episodes else self.tasks.cases("sft", *span)
        if cases:
            episodes = self._batch(cases, shown).play(self.teacher)
        with self.timed("data"):
            if rows := episode_rows(episodes, self._prompter(shown)):
                return rows
        raise InputError(NONE_FITS)

    def groups(self, step: int) -> Groups:
        settings, shown = self.tasks.config.grpo, episode_at(self.tasks.config, "grpo", step)
        with self.timed("data"):
            cases = self.tasks.cases("rl", step * settings.prompts, settings.prompts)
        random = self.tasks.random(Stream.ROLLOUTS, step)
        episodes = self._play(cases, shown, settings.temperature, random, settings.group_size)
        rewards = self._rewards(episodes)
        apart = _apart(episodes, rewards, "judged" if self.tasks.judge else "constrained")
        with self.timed("verify"):
            rewards = shaped_rewards(episodes, rewards, settings).reshape(-1, settings.group_size)
            if settings.shuffle_rewards:
                rewards = self.tasks.random(Stream.REWARD_SHUFFLE, step).permuted(rewards, axis=1)
            if settings.credit == "turn":
                advantages = turn_advantages(episodes, rewards.ravel(), settings)
            else:
                advantages = group_advantages(rewards, settings.normalise_advantages).ravel()
        mixed, known = (
            advantages.reshape(len(rewards), -1).any(1, keepdims=True),
            ~np.isnan(rewards),
        )
        kept = known & (mixed | (not settings.drop_equal_groups))

        rows = []
        with self.timed("data"):
            for part in np.split(np.arange(len(episodes)), settings.updates):
                part = part[kept.ravel()[part]]
                chosen = [episodes[index] for index in part]
                rows.append(episode_rows(chosen, self._prompter(shown), advantages[part].tolist()))
        metrics = {"reward": float(rewards[known].mean())} if known.any() else {}
        skipped = sum(map(was_never_asked, episodes))
        metrics |= {"mixed_groups": float(mixed.mean()), "skipped": skipped}
        metrics["out_of_room"] = sum(each.replies[-1] is NO_REPLY for each in episodes)
        metrics |= apart if self.tasks.dataset else {}
        if judge := self.tasks.judge:
            metrics["unknown"] = int((~known).sum()) - skipped
            metrics |= {f"judge_{key}": count for key, count in judge.usage.items()}
        return Groups(list(filter(None, rows)), metrics)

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
            return self._batch(cases, config.episode).play(policy)
        return self._play(cases, config.episode, config.eval.temperature, random, 1)

    def _batch(self, cases: Sequence[Case], shown: EpisodeSettings) -> EpisodeBatch:
        return EpisodeBatch(cases, shown, self.timed, few_shapes=bool(self.tasks.dataset))

    def _prompter(self, shown: EpisodeSettings) -> Prompter:
        return self.scheduled.get(shown.image_size, self.prompter)

    def _play(
        self,
        cases: Sequence[Case],
        shown: EpisodeSettings,
        temperature: float,
        random: np.random.Generator,
        copies: int,
    ) -> list[Episode]:
        sampler = self.engine.sampler(temperature, random, copies)
        policy = TokenPolicy(sampler, self._prompter(shown), self.tasks.config.max_reply_tokens)
        groups = [case for case in cases for _ in range(copies)]
        return self._batch(groups, shown).play(policy)

    def _rewards(self, episodes: Sequence[Episode]) -> np.ndarray:
        """NaN where the policy was never asked, or the judge did not answer."""
        judge, rules = self.tasks.judge, episodes[0].settings.rules
        asked = [each for each in episodes if not was_never_asked(each)]
        judged = [each for each in asked if judge and each.case.route != "verified"]
        found: dict[Episode, float] = {}
        if judged:
            with self.timed("judge"):
                results = assess(judged, judge, stop_at_cap=True)
            found = {e: r.rewards.get(rules, np.nan) for e, r in zip(judged, results, strict=True)}
        found |= {each: each.reward for each in asked if each not in found}
        return np.array([found.get(each, np.nan) for each in episodes])


def _apart(episodes: Sequence[Episode], rewards: np.ndarray, open_ended: str) -> dict[str, float]:
    """The mean of the verified rewards and of the others, before any discount."""
    verified, known = (
        np.array([each.case.route == "verified" for each in episodes]),
        ~np.isnan(rewards),
    )
    parts = {"verified": rewards[verified & known], open_ended: rewards[~verified & known]}
    return {f"reward_{name}": float(part.mean()) for name, part in parts.items() if len(part)}
