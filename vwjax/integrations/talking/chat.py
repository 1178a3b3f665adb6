"""A conversation in which each request is an episode on the world that the last one left."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from vwjax.agent.briefs import plot_sentence
from vwjax.agent.episode import Episode, Policy
from vwjax.agent.loop import EpisodeBatch
from vwjax.agent.policies.hosted import HostedPolicy
from vwjax.agent.sandbox import Sandbox, shows_all
from vwjax.agent.transcript import note_of, turns_of
from vwjax.clients.chat import FAULTS
from vwjax.data.case import Case
from vwjax.data.solutions import with_solution
from vwjax.evaluation.players import Player, open_player
from vwjax.evaluation.settings import EvalConfig
from vwjax.integrations.saved_worlds import save_world
from vwjax.integrations.talking.map_size import size_stated
from vwjax.integrations.talking.screen import Screen
from vwjax.utils.errors import InputError, ServiceError
from vwjax.utils.files import check_unused
from vwjax.utils.stopwatch import Stopwatch

_REMEMBERED = 8  # earlier requests that the model is told of


class _Inline(Executor):
    """Runs a request in the calling thread, so that Ctrl-C reaches the request and closes it."""

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(function(*args, **kwargs))
        return future


class Chat:
    def __init__(
        self,
        sandbox: Sandbox,
        data: str,
        out: Path,
        configure: Callable[[str], EvalConfig],
        screen: Screen,
    ) -> None:
        """`configure` gives the settings for a policy's name."""
        self.sandbox, self.out, self._data = sandbox, out, data
        self._configure, self._screen, self._stack = configure, screen, ExitStack()
        self.pictures: tuple[np.ndarray, ...] = ()  # that go with every request
        self._player: Player
        self._config: EvalConfig

    def close(self) -> None:
        self._stack.close()

    def use(self, policy: str) -> None:
        """The model that it has stays, if this one cannot be reached."""
        config, stack = self._configure(policy), ExitStack()
        self._player, self._config = stack.enter_context(open_player(config, _Inline())), config
        self._stack, earlier = stack, self._stack
        self.sandbox.settings = config.episode
        earlier.close()

    def save(self, folder: Path | None = None, written: int = 0) -> Path:
        if folder and folder.resolve() != self.out.resolve():
            check_unused(folder)
        save_world(self.sandbox, self._data, folder or self.out, written)
        return folder or self.out

    def undo(self) -> bool:
        if undone := self.sandbox.undo():
            self.save(written=len(self.sandbox.states))
        return undone

    def ask(self, request: str) -> None:
        """Every turn's world is kept as it comes, so an interruption loses nothing."""
        number = 1 + max([self.sandbox.states[-1].request, *self.sandbox.said])
        if (size := size_stated(request)) and self.sandbox.enlarge(*size):
            self.save()
            self._screen.note(plot_sentence(self.sandbox.task))
        case = replace(self._case_for(request), pictures=self.pictures)
        if self._config.policy == "oracle" and not case.solution:
            raise InputError(
                "the oracle can solve only a verified case's own request; send that with /task"
            )
        self.sandbox.said[number] = request, "(interrupted)"
        batch, policy = (
            EpisodeBatch([case], self._config.episode, Stopwatch()),
            self._actor(case, number),
        )
        (episode,) = batch.episodes
        while batch.waiting:
            (answer,) = policy.respond([episode])
            reply = answer.result() if isinstance(answer, Future) else answer
            if reply.failure:
                raise ServiceError(reply.failure)
            results = batch.advance({0: reply}).get(0, [])
            turn, kept = turns_of(episode)[-1], len(self.sandbox.states)
            self.sandbox.keep(
                episode,
                f"{request}\n{note_of(turn.calls, episode.results[-1] if results else [])}",
                number,
            )
            self.sandbox.said[number] = request, turn.said
            self.save(written=kept)
            self._screen.turn(turn, results)
            if reply.fault:
                self._screen.note(f"Note: {FAULTS[reply.fault]}.")
            if batch.waiting:
                self._show_everything(episode)
        if len(episode.worlds) > len(episode.replies):
            self._screen.note(f"That was the last of its {len(episode.replies)} turns.")

    def _show_everything(self, episode: Episode) -> None:
        """An episode's cameras are fixed, and the model may have built outside their frame."""
        size, now = episode.settings.size, self.sandbox.case
        if not shows_all(episode.case.cameras(size), now, size):
            views = self.sandbox.look()._read_views()
            episode.observations[-1] = replace(episode.observations[-1], _read_views=views.copy)

    def _case_for(self, request: str) -> Case:
        case, task = self.sandbox.case, self.sandbox.task
        if request == task.request and case.source == task.source:
            return with_solution(case) if case.route == "verified" else case
        earlier = list(self.sandbox.said.values())[-_REMEMBERED:] if self._player.client else []
        lines = [f"Earlier request: {asked}\nYour answer: {said}" for asked, said in earlier]
        text = "\n".join([*lines, f"New request: {request}"]) if lines else request
        keys = dict.fromkeys(("user_query", "query", "description"), text)
        return replace(case, query=case.query | keys, solution=())

    def _actor(self, case: Case, number: int) -> Policy:
        actor = self._player.actor({case: f"{self._config.seed} {number}"})
        if isinstance(actor, HostedPolicy):
            return replace(actor, request=replace(actor.request, on_text=self._screen.stream))
        return actor
