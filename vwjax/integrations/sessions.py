"""Episodes that another program plays a turn at a time, for OpenEnv and verifiers.

A session is only a case and the replies so far, which are played again for each turn. So turns that
arrive together make one batch, whenever their episodes began.
"""

import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from vwjax.agent.episode import Episode
from vwjax.agent.replay import replay
from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.toolboxes import check_episode_settings
from vwjax.data.case import Case, check_rewardable
from vwjax.data.sources.opening import selected_source
from vwjax.data.sources.selection import Selection, types_named
from vwjax.data.sources.settings import Generator
from vwjax.integrations.coalescing import Coalescer
from vwjax.integrations.observing import shown_after
from vwjax.scoring.assessment import assess
from vwjax.scoring.judge.judging import Judge
from vwjax.scoring.judge.settings import JudgeSettings
from vwjax.scoring.result import Result
from vwjax.utils.errors import InputError, ServiceError
from vwjax.utils.files import JsonObject
from vwjax.utils.settings import Settings

Played = tuple[Case, Sequence[str]]


class Served(Settings):
    """The cases that sessions play, and how they are shown and scored."""

    data: str = "generated"
    """Assets and cases to use: builtin, generated, vwe-bench, hf://OWNER/NAME or a folder."""
    types: str = "all"
    """Types of query that sessions take from a dataset, with commas between them."""
    generator: Generator = Generator()
    episode: EpisodeSettings = EpisodeSettings(room=128)
    judge: JudgeSettings = JudgeSettings()


class Score(NamedTuple):
    reward: float
    components: dict[str, float]  # what the reward was made from


class Sessions:
    """Any thread may call its methods."""

    def __init__(self, served: Served, encode: Callable[[np.ndarray], object]) -> None:
        """Opens the cases. `encode` turns a view into what a client is sent."""
        check_episode_settings(settings := served.episode)
        selection = Selection(types_named(served.types), view_size=settings.size)
        self.source = selected_source(served.data, served.generator, selection, settings.size)
        self._judge = Judge(served.judge) if served.judge.model else None
        self.served, self._one_at_a_time = served, threading.Lock()
        self._observer = Coalescer(
            lambda played: shown_after(played, settings, encode), self._one_at_a_time
        )
        self._scorer = Coalescer(self._scores, self._one_at_a_time)

    def size(self, split: str) -> int | None:
        """Returns the number of cases in a split, or None if it has no end."""
        if split not in self.source.splits:
            raise InputError(f"split: {split!r} is not one of {', '.join(self.source.splits)}")
        with self._one_at_a_time:
            size = self.source.size(split)
        if size == 0:
            raise InputError(f"split: {split} has no case of these types that the views can show")
        return size

    def case(self, split: str, index: int) -> Case:
        with self._one_at_a_time:
            case = self.source.case(split, index)
        check_rewardable([] if self._judge else [case])
        return case

    def shown(self, case: Case, replies: Sequence[str]) -> JsonObject:
        """Returns what follows these replies, with the keys of the reward service's `/observe`."""
        return _unless_refused(*self._observer([(case, replies)]))

    def score(self, case: Case, replies: Sequence[str]) -> Score:
        """Scores the world that these replies make. If the judge fails, it raises an error."""
        answer = _unless_refused(*self._scorer([(case, replies)]))
        if answer["unknown"]:
            raise ServiceError(answer["unknown"])
        return answer["score"]

    def _scores(self, played: list[Played]) -> list[JsonObject]:
        episodes = replay(played, self.served.episode)
        results = zip(episodes, assess(episodes, self._judge), strict=True)
        return [{"unknown": r.unknown, "score": r.unknown or _score_of(e, r)} for e, r in results]


def _unless_refused(answer: JsonObject) -> JsonObject:
    if "error" in answer:
        raise InputError(answer["error"])
    return answer


def _score_of(episode: Episode, result: Result) -> Score:
    verdict, found = episode.verdict, JsonObject(result.capabilities)
    assert verdict is not None
    found |= {"collision": verdict.collision_pass} | (
        {} if result.ratings else {"height": verdict.height_pass}
    )
    if episode.case.route == "verified":
        found |= {"criteria": verdict.passed.mean(), "in_scope": not verdict.scope_violation}
    if episode.constraints is not None:
        found |= {"constraints": episode.constraints.reward} | episode.constraints.aspects
    reward = result.rewards.get(episode.settings.rules, result.constraints)
    assert reward is not None
    return Score(reward, {name: float(np.mean(each)) for name, each in found.items()})
