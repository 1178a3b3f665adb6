"""Plays the episodes that each stage learns from or is judged on. It runs on the leader."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from vwjax.agent.episode import Episode
from vwjax.agent.loop import EpisodeBatch
from vwjax.agent.oracle import OraclePolicy
from vwjax.agent.settings import EpisodeSettings
from vwjax.data.case import Case
from vwjax.data.edit_queries import EDIT_KINDS
from vwjax.data.queries import QUERY_TYPES
from vwjax.errors import InputError, ServiceError
from vwjax.evaluation.assessment import assess
from vwjax.evaluation.result import Result
from vwjax.evaluation.summary import summarise
from vwjax.rl.config import episode_at
from vwjax.rl.engine import Engine
from vwjax.rl.objectives import group_advantages
from vwjax.rl.policy import NO_REPLY, TokenPolicy
from vwjax.rl.prompts import Conversation, Prompter
from vwjax.rl.rewards import shaped_rewards, turn_advantages
from vwjax.rl.rows import Row, episode_rows
from vwjax.rl.tasks import Stream, Tasks
from vwjax.stopwatch import Stopwatch
from vwjax.verifier.rules import RULE_SETS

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
    scheduled: Mapping[tuple[int, int], Prompter] = field(default_factory=dict)  # by view size

    def demonstrations(self, step: int) -> list[Row]:
        config = self.tasks.config
        span, shown = (step * config.sft.batch, config.sft.batch), episode_at(config, "sft", step)
        with self.timed("data"):
            episodes: Sequence[Conversation] = self.tasks.trajectories(*span, shown)
            cases = [] if episodes else self.tasks.cases("sft", *span)
        if cases:
            episodes = EpisodeBatch(cases, shown, self.timed).play(OraclePolicy())
        with self.timed("data"):
            if rows := episode_rows(episodes, self._prompter(shown)):
                return rows
        raise InputError(_NONE_FITS)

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
        skipped = sum(bool(each.failure) for each in episodes)
        metrics |= {"mixed_groups": float(mixed.mean()), "skipped": skipped}
        metrics["out_of_room"] = skipped + sum(each.replies[-1] is NO_REPLY for each in episodes)
        metrics |= apart if self.tasks.dataset else {}
        if judge := self.tasks.judge:
            metrics["unknown"] = int((~known).sum()) - skipped
            metrics |= {f"judge_{key}": count for key, count in judge.usage.items()}
        return Groups(list(filter(None, rows)), metrics)

    def evaluate(self) -> dict[str, Any]:
        """As `vwjax eval` scores the test split, with one rollout a query."""
        config, total, size = self.tasks.config, self.tasks.test_cases, self.engine.test_batch
        rules, both = config.episode.rules, config.eval.both_rules
        free: list[bool] = []
        results: list[Result] = []
        by_kind: dict[str, list[float]] = {kind: [] for kind in (*EDIT_KINDS, *QUERY_TYPES)}
        skipped = 0
        for start in range(0, total, size):
            episodes = self.play_test(start, min(size, total - start))
            skipped += sum(bool(each.failure) for each in episodes)
            with self.timed("judge" if self.tasks.judge else "verify"):
                results += assess(episodes, self.tasks.judge, both_rules=both, stop_at_cap=True)
            free += [
                bool(e.verdict.collision_pass) for e in episodes if e.verdict and not e.failure
            ]
            for episode, result in zip(episodes, results[start:], strict=True):
                score = (
                    result.score(rules) if result.rewards or result.judge else result.constraints
                )
                by_kind.setdefault(self.tasks.kind_of(episode.case), []).extend(
                    [score] if score is not None else []
                )
        if skipped == total:
            raise InputError(_NONE_FITS)
        summary = summarise(results, list(dict.fromkeys([rules, *(RULE_SETS if both else ())])))
        # With no verified or judged query, all that there is to go by is constraints.
        headline = summary if summary["scored"] else summary["constraints"]
        if not headline["scored"]:
            raise ServiceError(f"no test query could be scored: {results[-1].unknown}")
        return {
            **{key: headline[key] for key in ("pass_at_1", "perfect")},
            "by_kind": {kind: float(np.mean(scores)) for kind, scores in by_kind.items() if scores},
            "skipped": skipped,
            "unknown": summary["unknown"] - skipped,
            **{
                group: summary[group]["pass_at_1"]
                for group in ("verified", "unverified", "constraints")
            },
            "capabilities": {name: each["rate"] for name, each in summary["capabilities"].items()},
            "failure_modes": summary["failure_modes"],
            "by_rules": {name: each["pass_at_1"] for name, each in summary["by_rules"].items()},
            "collision_free": float(np.mean(free)),
        }

    def play_test(self, start: int, count: int) -> list[Episode]:
        with self.timed("data"):
            cases = self.tasks.cases("test", start, count)
        random = self.tasks.random(Stream.EVALUATION, start)
        config = self.tasks.config
        return self._play(cases, config.episode, config.eval.temperature, random, 1)

    def _prompter(self, shown: EpisodeSettings) -> Prompter:
        return self.scheduled.get(shown.size, self.prompter)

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
        return EpisodeBatch(groups, shown, self.timed).play(policy)

    def _rewards(self, episodes: Sequence[Episode]) -> np.ndarray:
        """NaN where the policy was never asked, or the judge did not answer."""
        judge, rules = self.tasks.judge, episodes[0].settings.rules
        judged = [each for each in episodes if judge and each.case.route != "verified"]
        found: dict[Episode, float] = {}
        if judged:
            with self.timed("judge"):
                results = assess(judged, judge, stop_at_cap=True)
            found = {e: r.rewards.get(rules, np.nan) for e, r in zip(judged, results, strict=True)}
        rest = (each for each in episodes if each not in found)
        found |= {each: np.nan if each.failure else each.reward for each in rest}
        return np.array([found[each] for each in episodes])


def _apart(episodes: Sequence[Episode], rewards: np.ndarray, open_ended: str) -> dict[str, float]:
    """The mean of the verified rewards and of the others, before any discount."""
    verified, known = (
        np.array([each.case.route == "verified" for each in episodes]),
        ~np.isnan(rewards),
    )
    parts = {"verified": rewards[verified & known], open_ended: rewards[~verified & known]}
    return {f"reward_{name}": float(part.mean()) for name, part in parts.items() if len(part)}
