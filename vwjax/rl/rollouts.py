"""Plays the episodes that each stage learns from or is judged on. It runs on the leader."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vwjax.agent.discounts import turn_discounts
from vwjax.agent.episode import Episode
from vwjax.agent.loop import EpisodeBatch
from vwjax.agent.oracle import OraclePolicy
from vwjax.data.case import Case
from vwjax.data.edit_queries import EDIT_KINDS
from vwjax.data.queries import QUERY_TYPES
from vwjax.errors import InputError
from vwjax.rl.engine import Engine
from vwjax.rl.objectives import group_advantages
from vwjax.rl.policy import NO_REPLY, TokenPolicy
from vwjax.rl.prompts import Conversation, Prompter
from vwjax.rl.rows import Row, episode_rows
from vwjax.rl.tasks import Stream, Tasks
from vwjax.stopwatch import Stopwatch

_NONE_FITS = "no first prompt fits in max_prompt_tokens and max_episode_tokens"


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

    def demonstrations(self, step: int) -> list[Row]:
        config = self.tasks.config
        span = (step * config.sft.batch, config.sft.batch)
        with self.timed("data"):
            episodes: Sequence[Conversation] = self.tasks.trajectories(*span)
            cases = [] if episodes else self.tasks.cases("sft", *span)
        if cases:
            episodes = EpisodeBatch(cases, config.episode, self.timed).play(OraclePolicy())
        with self.timed("data"):
            if rows := episode_rows(episodes, self.prompter):
                return rows
        raise InputError(_NONE_FITS)

    def groups(self, step: int) -> Groups:
        settings, rules = self.tasks.config.grpo, self.tasks.config.episode.rule_set
        with self.timed("data"):
            cases = self.tasks.cases("rl", step * settings.prompts, settings.prompts)
        random = self.tasks.random(Stream.ROLLOUTS, step)
        episodes = self._play(cases, settings.temperature, random, settings.group_size)
        with self.timed("verify"):
            discounts = (settings.late_discount, settings.extra_turn_discount)
            rewards = _rewards(episodes) * turn_discounts(episodes, rules, *discounts)
        rewards = rewards.reshape(-1, settings.group_size)
        if settings.shuffle_rewards:
            rewards = self.tasks.random(Stream.REWARD_SHUFFLE, step).permuted(rewards, axis=1)
        advantages = group_advantages(rewards, settings.normalise_advantages)
        mixed, known = advantages.any(axis=1, keepdims=True), ~np.isnan(rewards)
        kept = known & (mixed | (not settings.drop_equal_groups))

        rows = []
        with self.timed("data"):
            for part in np.split(np.arange(len(episodes)), settings.updates):
                part = part[kept.ravel()[part]]
                chosen = [episodes[index] for index in part]
                rows.append(episode_rows(chosen, self.prompter, advantages.ravel()[part].tolist()))
        metrics = {"reward": float(rewards[known].mean())} if known.any() else {}
        metrics |= {"mixed_groups": float(mixed.mean()), "skipped": int((~known).sum())}
        metrics["out_of_room"] = sum(each.replies[-1] is NO_REPLY for each in episodes)
        return Groups(list(filter(None, rows)), metrics)

    def evaluate(self) -> dict[str, Any]:
        """Pass@1 on the test split, one rollout a query, in all and by kind of query."""
        total, size = self.tasks.test_cases, self.engine.test_batch
        rewards, kinds = [], []
        for start in range(0, total, size):
            episodes = self.play_test(start, min(size, total - start))
            rewards.append(_rewards(episodes))
            kinds += [self.tasks.kind_of(episode.case) for episode in episodes]
        known = ~np.isnan(np.concatenate(rewards))
        if not known.any():
            raise InputError(_NONE_FITS)
        scores, labels = np.concatenate(rewards)[known], np.array(kinds)[known]
        known_kinds = dict.fromkeys([*EDIT_KINDS, *QUERY_TYPES, *kinds])
        return {
            "pass_at_1": float(scores.mean()),
            "perfect": float((scores == 1).mean()),
            "by_kind": {k: float(scores[labels == k].mean()) for k in known_kinds if k in labels},
            "skipped": int((~known).sum()),
        }

    def play_test(self, start: int, count: int) -> list[Episode]:
        with self.timed("data"):
            cases = self.tasks.cases("test", start, count)
        random = self.tasks.random(Stream.EVALUATION, start)
        return self._play(cases, self.tasks.config.eval.temperature, random, 1)

    def _play(
        self, cases: Sequence[Case], temperature: float, random: np.random.Generator, copies: int
    ) -> list[Episode]:
        config, sampler = self.tasks.config, self.engine.sampler(temperature, random, copies)
        policy = TokenPolicy(sampler, self.prompter, config.max_reply_tokens)
        groups = [case for case in cases for _ in range(copies)]
        return EpisodeBatch(groups, config.episode, self.timed).play(policy)


def _rewards(episodes: Sequence[Episode]) -> np.ndarray:
    """NaN where the policy was never asked."""
    return np.array([np.nan if each.replies[0] is NO_REPLY else each.reward for each in episodes])
