"""A conversation in which each request is an episode on the world that the last one left."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from vwjax.agent.episode import Policy
from vwjax.agent.loop import EpisodeBatch
from vwjax.agent.policies.hosted import HostedPolicy
from vwjax.agent.sandbox import Sandbox
from vwjax.agent.transcript import turns_of
from vwjax.analysis.evaluating.players import Player, open_player
from vwjax.analysis.evaluating.settings import EvalConfig
from vwjax.data.case import Case
from vwjax.data.solutions import with_solution
from vwjax.errors import InputError, ServiceError
from vwjax.files import check_unused
from vwjax.integrations.saved_worlds import save_world
from vwjax.integrations.talking.screen import Screen
from vwjax.stopwatch import Stopwatch

_REMEMBERED = 8  # earlier requests that the model is told of


class _Inline(Executor):
    """So that Ctrl-C reaches the request itself, and closes it."""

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
        self._said: dict[int, tuple[str, str]] = {}  # each request, and its answer
        self._player: Player
        self._config: EvalConfig

    def close(self) -> None:
        self._stack.close()

    def use(self, policy: str) -> None:
        """The model that it has stays, if this one cannot be reached."""
        config, stack = self._configure(policy), ExitStack()
        self._player, self._config = stack.enter_context(open_player(config, _Inline())), config
        self._stack, earlier = stack, self._stack
        earlier.close()

    def save(self, folder: Path | None = None, written: int = 0) -> Path:
        if folder and folder.resolve() != self.out.resolve():
            check_unused(folder)
        save_world(self.sandbox, self._data, folder or self.out, written)
        return folder or self.out

    def undo(self) -> bool:
        last = self.sandbox.states[-1].request
        if undone := self.sandbox.undo():
            self._said = {number: each for number, each in self._said.items() if number < last}
            self.save(written=len(self.sandbox.states))
        return undone

    def ask(self, request: str) -> None:
        """Every turn's world is kept as it comes, so an interruption loses nothing."""
        number = 1 + max([self.sandbox.states[-1].request, *self._said])
        case = self._case_for(request)
        if self._config.policy == "oracle" and not case.solution:
            raise InputError(
                "the oracle knows only a verified case's own request, which /task sends"
            )
        self._said[number] = request, "(interrupted)"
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
            if self.sandbox.keep(episode, "\n".join([request, *turn.calls]), number):
                self.save(written=kept)
            self._screen.turn(turn, results)
            self._said[number] = request, turn.said
        if len(episode.worlds) > len(episode.replies):
            self._screen.note(f"That was the last of its {len(episode.replies)} turns.")

    def _case_for(self, request: str) -> Case:
        case, task = self.sandbox.case, self.sandbox.task
        if request == task.request and case.source == task.source:
            return with_solution(case) if case.route == "verified" else case
        earlier = list(self._said.values())[-_REMEMBERED:] if self._player.client else []
        lines = [f"Earlier request: {asked}\nYour answer: {said}" for asked, said in earlier]
        text = "\n".join([*lines, f"New request: {request}"]) if lines else request
        keys = dict.fromkeys(("user_query", "query", "description"), text)
        return replace(case, query=case.query | keys, solution=())

    def _actor(self, case: Case, number: int) -> Policy:
        actor = self._player.actor({case: f"{self._config.seed} {number}"})
        if isinstance(actor, HostedPolicy):
            return replace(actor, request=replace(actor.request, on_text=self._screen.stream))
        return actor
