"""A fixed batch of cases, on which many answers are scored. Axes: B cases, N slots."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vwjax.agent.episode import Episode, Reply
from vwjax.agent.settings import EpisodeSettings
from vwjax.data.case import Case
from vwjax.data.checking import Checker, check_cases
from vwjax.data.own_criteria import with_own_criteria
from vwjax.rl.own_rewards import own_rewards
from vwjax.sim.world import World, stack_worlds, take, unstack
from vwjax.utils.parts import Part
from vwjax.verifier.criteria import stack_criteria
from vwjax.verifier.pairs import unpadded
from vwjax.verifier.verdict import Height, Verdict
from vwjax.verifier.verify import verify_batch

CASES_A_PANEL = 30
_LEAST_CRITERIA = 4


class Panel:
    """A batch of cases to score answers on. Every panel has one shape, so that the kernels compile
    once. A short one repeats its cases."""

    def __init__(
        self, cases: Sequence[Case], capacity: int, settings: EpisodeSettings, reward: Part | None
    ) -> None:
        self.count, self.settings, self._reward = len(cases), settings, reward
        self.cases = [cases[number % len(cases)] for number in range(CASES_A_PANEL)]
        self.capacity, self.scored = capacity, 0
        self.initial: Any = self.stacked([case.world for case in self.cases])
        self._criteria = stack_criteria([c.criteria for c in self.cases], at_least=_LEAST_CRITERIA)
        self._is_verified = np.array([case.route == "verified" for case in self.cases])
        self._checker = None if self._is_verified.all() else Checker(self.cases)

    def stacked(self, worlds: Sequence[World]) -> Any:
        return stack_worlds(worlds, room=self.capacity - max(each.capacity for each in worlds))

    def at_fault(self, final: World) -> np.ndarray:
        """Returns a mask [B, N] of the objects that collide or float."""
        verdict: Any = verify_batch(self.initial, final, self._criteria, self.settings.strict)
        return verdict.colliding | (verdict.height == Height.FLAGGED)

    def rewards(self, final: World) -> np.ndarray:
        """Returns the reward [B] of each case's world. It is NaN where a user's function does not
        know it."""
        self.scored += self.count
        rewards = np.zeros(len(self.cases))
        if self._checker:
            rewards = np.asarray(
                self._checker.check(self.initial, final, self.settings.strict).reward
            )
        if self._is_verified.any() or self._reward:
            verdicts = self._verdicts(final)
            rewards = np.where(self._is_verified, [each.reward for each in verdicts], rewards)
        if self._reward:
            rewards, _ = own_rewards(self._reward, self._episodes(final, verdicts), rewards, 1)
        return rewards

    def episode(self, number: int, final: World) -> Episode:
        """Returns a finished episode for one case's world in a batch."""
        return self._episodes(final, self._verdicts(final))[number]

    def _verdicts(self, final: World) -> list[Verdict]:
        rules = self.settings.rule_set
        batch = verify_batch(self.initial, final, self._criteria, rules)
        verdicts = unpadded(batch, [case.criteria for case in self.cases])
        return with_own_criteria(self.cases, self.initial, final, verdicts, rules)

    def _episodes(self, final: World, verdicts: list[Verdict]) -> list[Episode]:
        met = check_cases(self.cases, self.initial, final, self.settings.strict)
        return [
            Episode(
                case=case,
                system_prompt="",
                worlds=[take(self.initial, number), world],
                replies=[Reply("Done.")],
                verdict=verdicts[number],
                constraints=met[number],
                settings=self.settings,
            )
            for number, (case, world) in enumerate(zip(self.cases, unstack(final), strict=True))
        ]


def panels_of(
    cases: Sequence[Case], capacity: int, settings: EpisodeSettings, reward: Part | None
) -> list[Panel]:
    starts = range(0, len(cases), CASES_A_PANEL)
    return [Panel(cases[n : n + CASES_A_PANEL], capacity, settings, reward) for n in starts]


def mean_of(rewards: np.ndarray) -> float:
    """Returns the mean of the known rewards, or NaN if none is known."""
    known = rewards[~np.isnan(rewards)]
    return float(known.mean()) if len(known) else np.nan
