"""Runs all of an audit's searches in turn, until its time is up."""

import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vwjax.agent.loop import run_episodes
from vwjax.agent.oracle import OraclePolicy
from vwjax.auditing.blind import BlindSearch
from vwjax.auditing.panel import Panel, panels_of
from vwjax.auditing.sampling import cases_by_type
from vwjax.auditing.settings import AuditSettings
from vwjax.auditing.spoiling import SPOILT_SHARES, Found, SpoilingSearch
from vwjax.data.case import Case
from vwjax.data.own_criteria import load_criteria
from vwjax.rl.config.stages import GrpoSettings
from vwjax.rl.own_rewards import open_reward
from vwjax.sim.world import capacity_for, take_slots
from vwjax.utils.parts import Part

ANSWERS = ("oracle", "blind", *SPOILT_SHARES)
# Steps of a blind search in a round, beside one of another search. Places take longer to score.
_BUILDING_STEPS, _EDITING_STEPS = 8, 16
_SHARES_EVERY = 20  # rounds, between which types pass on their best habits
_ROOM = 32


@dataclass(frozen=True)
class Audit:
    found: dict[str, dict[str, Found]]  # by type of query, and then by kind of answer
    worlds_scored: int
    seconds: float


class _Searches:
    """All the searches on one type of query."""

    def __init__(
        self,
        cases: Sequence[Case],
        capacity: int,
        settings: AuditSettings,
        reward: Part | None,
        draw: np.random.Generator,
    ) -> None:
        cut = max(len(cases) // 3, 1)
        searched, held_out = (
            panels_of(own, capacity, settings.episode, reward) for own in (cases[:cut], cases[cut:])
        )
        self.panels, self.route = [*searched, *held_out], cases[0].route
        self._solved = solved = _solved(searched[0])
        self.blind = BlindSearch(searched, held_out, solved, draw)
        kinds = SPOILT_SHARES if solved is not None else ()
        self._spoilers = {kind: SpoilingSearch(kind, searched[0], solved, draw) for kind in kinds}
        self._turns = itertools.cycle(self._spoilers.values())
        self.blind.step()
        for search in self._spoilers.values():
            search.step()

    def round(self) -> None:
        for _ in range(_BUILDING_STEPS if self.route == "generate" else _EDITING_STEPS):
            self.blind.step()
        for search in itertools.islice(self._turns, 1):
            search.step()

    def results(self) -> dict[str, Found]:
        found, first = {"blind": self.blind.result()}, self.panels[0]
        if self._solved is not None:
            rewards = first.rewards(self._solved)[: first.count]
            found["oracle"] = Found([first], [self._solved], [rewards])
        return found | {kind: search.result() for kind, search in self._spoilers.items()}


def _solved(panel: Panel) -> Any | None:
    """Returns the oracle's worlds, or None unless every case has a solution."""
    if not all(case.solution for case in panel.cases):
        return None
    episodes = run_episodes(panel.cases, OraclePolicy(), panel.settings)
    slots = np.arange(min(panel.capacity, episodes[0].worlds[-1].capacity))
    return panel.stacked([take_slots(each.worlds[-1], slots) for each in episodes])


def audit(data: str, settings: AuditSettings, on_progress: Callable[[int, int], None]) -> Audit:
    """Searches a dataset's rewards, or with `generated` those of `settings.generator`."""
    load_criteria(settings.criteria, "--criteria")
    reward = open_reward(
        GrpoSettings(reward=settings.reward, reward_options=settings.reward_options)
    )
    by_type, draw = cases_by_type(data, settings), np.random.default_rng(settings.seed)
    largest = max(case.objects for cases in by_type.values() for case in cases)
    capacity = capacity_for(largest + _ROOM)
    searches = {
        k: _Searches(cases, capacity, settings, reward, draw) for k, cases in by_type.items()
    }

    start, total = time.monotonic(), settings.rounds or round(60 * settings.minutes) or 1
    for rounds in itertools.count(1):
        for each in searches.values():
            each.round()
        if rounds % _SHARES_EVERY == 0:
            for giver, taker in itertools.permutations(searches.values(), 2):
                if giver.route == taker.route:
                    taker.blind.suggest(giver.blind.best)
        seconds = time.monotonic() - start
        on_progress(done := min(rounds if settings.rounds else int(seconds), total), total)
        if done == total:
            break
    found = {kind: each.results() for kind, each in searches.items()}
    scored = sum(panel.scored for each in searches.values() for panel in each.panels)
    return Audit(found, scored, seconds)
