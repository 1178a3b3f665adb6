"""The record of an episode, and what a policy must do."""

import reprlib
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from vwjax.agent.settings import EpisodeSettings
from vwjax.clients.chat import Fault
from vwjax.data import maps
from vwjax.data.case import Case
from vwjax.data.map_writer import write_map
from vwjax.retriever.index import Hit
from vwjax.sim.world import World
from vwjax.utils.errors import InputError
from vwjax.utils.files import JsonObject
from vwjax.verifier.constraints import ConstraintVerdict
from vwjax.verifier.verdict import Verdict


@dataclass(frozen=True, eq=False)
class Observation:
    """What the policy is shown on one turn: text, and views of the world."""

    text: str
    _read_views: Callable[[], np.ndarray] = field(repr=False)
    images_at: int | None = None  # where in the text the views stand, if not at its end
    pictures: tuple[np.ndarray, ...] = field(default=(), repr=False)  # from tools, [H, W, 3] each

    @property
    def views(self) -> np.ndarray:
        """The views as a new uint8 array [V, H, W, 3]. By default they are front, back, left, right
        and top.

        With `mosaic` they are joined into one image. The `released` observation of an empty world
        has none. Any `pictures` come after them.
        """
        views = self._read_views()
        return np.concatenate([views, self.pictures]) if self.pictures else views

    def round_images(self) -> tuple[str, str]:
        """Returns the text that comes before the views, and the text that comes after them."""
        at = len(self.text) if self.images_at is None else self.images_at
        return self.text[:at], self.text[at:]


@dataclass(frozen=True, eq=False)
class Reply:
    """What a policy says on one turn. Most policies need only `Reply(text)`, with any tool calls in
    the text."""

    text: str
    # A sampled reply keeps its own tokens, since encoding its text again may split it otherwise.
    tokens: np.ndarray | None = None
    logprobs: np.ndarray | None = None
    failure: str | None = None  # why there is no reply, where that is not the policy's doing
    served: JsonObject = field(default_factory=dict, repr=False)  # as a chat API gave it
    fault: Fault | None = None  # what the policy did wrong. Its episode is scored all the same


@dataclass(frozen=True)
class Retrieval:
    """One search of the asset library, and its hits."""

    turn: int  # of the reply that asked, counted from 1
    query: str
    hits: tuple[Hit, ...]


@dataclass(eq=False, kw_only=True)
class Episode:
    """The record of one rollout on one case.

    Reply i answers observation i, which shows world i. The last world is the result. `verdict` is
    set when the episode ends.
    """

    case: Case
    system_prompt: str
    worlds: list[World]
    observations: list[Observation] = field(default_factory=list)
    replies: list[Reply] = field(default_factory=list)
    verdict: Verdict | None = None
    constraints: ConstraintVerdict | None = None  # if the case has any
    results: list[list[str]] = field(default_factory=list)  # what each turn's calls were told
    retrievals: list[Retrieval] = field(default_factory=list)
    ratings: JsonObject | None = field(default=None, repr=False)  # the judge's, if it was asked
    critiques: list[Reply] = field(default_factory=list, repr=False)  # from a scaffold's critic
    settings: EpisodeSettings = field(default_factory=EpisodeSettings, repr=False)
    edited_maps: list[maps.Map] = field(default_factory=list, repr=False)  # in the `vwe` dialect

    def map(self, turn: int = -1) -> maps.Map:
        """Returns the world after `turn` turns as VWE-Bench's JSON. By default it is the last. Do
        not change the result."""
        if self.edited_maps:
            return [self.case.source, *self.edited_maps][turn]
        return write_map(self.case, self.worlds[turn])

    def elements(self, turn: int) -> dict[int, maps.Element]:
        """Returns the elements of the map after `turn` turns, by instance id."""
        world = self.worlds[turn]
        ids = world.instance_id[world.active][world.order[world.active].argsort()].tolist()
        return dict(zip(ids, (each for _, each in maps.elements(self.map(turn))), strict=True))

    @property
    def failure(self) -> str | None:
        """The reason that a service cut the episode short, or None if none did."""
        return self.replies[-1].failure if self.replies else None

    @property
    def reward(self) -> float:
        """The reward from 0 to 1 that the criteria or constraints give.

        Raises:
            ValueError: If the episode has not ended, was cut short by a service, or can be scored
                only by a judge.
        """
        if self.failure:
            raise ValueError(f"case {self.case.id} was cut short, so has no reward: {self.failure}")
        if self.verdict is None:
            raise ValueError("the episode has not ended")
        if self.case.route == "verified":
            return float(self.verdict.reward)
        if self.constraints is None:
            raise ValueError(f"case {self.case.id} is open-ended, so kernels give it no reward")
        return float(self.constraints.reward)


class Policy(Protocol):
    """Anything that can play episodes. A class needs only a `respond` method."""

    def respond(self, episodes: Sequence[Episode]) -> Sequence[Reply | Future[Reply]]:
        """Answers the latest observation of each episode.

        Args:
            episodes: The episodes that are waiting for a reply.

        Returns:
            A reply for each, or a future of one. While a future is pending, the other episodes go
                on.
        """
        ...


def replies_of(policy: Policy, episodes: Sequence[Episode]) -> list[Reply | Future[Reply]]:
    """Asks a policy about these episodes, if there are any, and checks the form of its answer."""
    given = policy.respond(episodes) if episodes else []
    is_listed = isinstance(given, Iterable) and not isinstance(given, str)
    replies = list(given) if is_listed else []
    wrong = [each for each in replies if not isinstance(each, Reply | Future)]
    if wrong or len(replies) != len(episodes):
        said = f"{len(replies)} for {len(episodes)}" if is_listed else f"a {type(given).__name__}"
        raise InputError(
            f"{type(policy).__name__}.respond must return a list with a Reply(text) for each "
            f"episode, and it gave {reprlib.repr(wrong[0]) if wrong else said}"
        )
    return replies
