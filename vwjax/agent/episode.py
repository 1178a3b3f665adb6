"""The record of an episode, and what a policy must do."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from vwjax.data.case import Case
from vwjax.sim.world import World
from vwjax.verifier.verdict import Verdict


@dataclass(frozen=True, eq=False)
class Observation:
    text: str
    _read_views: Callable[[], np.ndarray] = field(repr=False)

    @property
    def views(self) -> np.ndarray:
        """A new [5, H, W, 3] uint8 array: front, back, left, right, top."""
        return self._read_views()


@dataclass(frozen=True, eq=False)
class Reply:
    text: str
    # A sampled reply keeps its own tokens, since encoding its text again may split it otherwise.
    tokens: np.ndarray | None = None
    logprobs: np.ndarray | None = None


@dataclass(eq=False, kw_only=True)
class Episode:
    """Reply i answers observation i, which shows world i. The last world is the result."""

    case: Case
    system_prompt: str
    worlds: list[World]
    observations: list[Observation] = field(default_factory=list)
    replies: list[Reply] = field(default_factory=list)
    verdict: Verdict | None = None

    @property
    def reward(self) -> float:
        if self.verdict is None:
            raise ValueError("the episode has not ended")
        if self.case.route != "verified":
            raise ValueError(f"case {self.case.id} is open-ended, so kernels give it no reward")
        return float(self.verdict.reward)


class Policy(Protocol):
    def respond(self, episodes: Sequence[Episode]) -> Sequence[Reply | Future[Reply]]:
        """One reply to the latest observation of each episode. While a future is pending, the
        other episodes go on with their turns."""
        ...
