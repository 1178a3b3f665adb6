"""A conversation in which each request is an episode on the world that the last one left."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from vwjax.agent.episode import Episode, Policy, Reply, replies_of
from vwjax.agent.loop import EpisodeBatch
from vwjax.agent.policies.hosted import HostedPolicy
from vwjax.agent.resizing import ResizeMap, resized
from vwjax.agent.sandbox import Sandbox, case_after, shows_all
from vwjax.agent.toolboxes import calls_in
from vwjax.agent.transcript import note_of, turns_of
from vwjax.clients.chat import FAULTS
from vwjax.data.case import Case
from vwjax.data.solutions import with_solution
from vwjax.evaluation.players import Player, open_player
from vwjax.evaluation.settings import EvalConfig
from vwjax.integrations.saved_worlds import save_world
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
        """Starts a chat about a world. `configure` gives the settings for a policy's name."""
        self.sandbox, self.out, self._data = sandbox, out, data
        self._configure, self._screen, self._stack = configure, screen, ExitStack()
        self._written = 0  # the states that are known to be on disk
        self._player: Player
        self._config: EvalConfig

    def close(self) -> None:
        self._stack.close()

    def use(self, policy: str) -> None:
        """Switches to another policy. The present one stays if the new one cannot be reached."""
        config, stack = self._configure(policy), ExitStack()
        self._player, self._config = stack.enter_context(open_player(config, _Inline())), config
        self._stack, earlier = stack, self._stack
        self.sandbox.settings = config.episode
        earlier.close()

    def save(self, folder: Path | None = None) -> Path:
        """Saves what the chat's own folder lacks, or else a copy in another folder."""
        if folder and folder.resolve() != self.out.resolve():
            check_unused(folder)
            save_world(self.sandbox, self._data, folder)
            return folder
        save_world(self.sandbox, self._data, self.out, self._written)
        self._written = len(self.sandbox.states)
        return self.out

    def undo(self) -> bool:
        if undone := self.sandbox.undo():
            self._written = min(self._written, len(self.sandbox.states))
            self.save()
        return undone

    def ask(self, request: str) -> None:
        """Plays a request as an episode. Every turn is saved, so an interruption loses nothing."""
        number = 1 + max([self.sandbox.states[-1].request, *self.sandbox.said])
        case = self._case_for(request)
        if self._config.policy == "oracle" and not case.solution:
            raise InputError(
                "the oracle can solve only a verified case's own request; send that with /task"
            )
        if self._player.client:
            self._player.client.forget_rejections()
        batch = EpisodeBatch([case], self._config.episode, Stopwatch())
        policy = self._actor(case, number)
        while batch.waiting:
            (answer,) = replies_of(policy, batch.episodes)
            reply = answer.result() if isinstance(answer, Future) else answer
            if reply.failure:
                raise ServiceError(reply.failure)
            batch = self._resized(batch, reply)
            results, (episode,) = batch.advance({0: reply}).get(0, []), batch.episodes
            turn = turns_of(episode)[-1]
            note = f"{request}\n{note_of(turn.calls, episode.results[-1] if results else [])}"
            self.sandbox.keep(episode, note, number)
            self.sandbox.said[number] = request, turn.said or "(interrupted)" * bool(batch.waiting)
            self._screen.turn(turn, results)
            self.save()
            if reply.fault:
                self._screen.note(f"Note: {FAULTS[reply.fault]}.")
            if batch.waiting:
                self._show_everything(episode)
        if len(episode.worlds) > len(episode.replies):
            self._screen.note(f"That was the last of its {len(episode.replies)} turns.")

    def _resized(self, batch: EpisodeBatch, reply: Reply) -> EpisodeBatch:
        """Returns the batch in which an episode goes on, which is a new one if the reply sets the
        map's size."""
        asked = [c for c in calls_in(reply.text, batch.settings) if isinstance(c, ResizeMap)]
        if not asked:
            return batch
        (earlier,), turns = batch.episodes, len(batch.episodes[0].worlds) - 1
        case = resized(case_after(earlier, turns), asked[-1].x, asked[-1].y)
        case = replace(case, fixed_cameras=None, focus=None)
        (episode,) = (batch := EpisodeBatch([case], batch.settings, Stopwatch())).episodes
        for record in ("observations", "replies", "results", "retrievals"):
            setattr(episode, record, getattr(earlier, record))
        episode.worlds *= turns + 1
        episode.edited_maps = [case.source] * len(earlier.edited_maps)
        return batch

    def _show_everything(self, episode: Episode) -> None:
        """Draws the latest views again if the model has built outside the episode's cameras."""
        settings, now = episode.settings, replace(self.sandbox.case, pictures=())
        if not shows_all(episode.case.cameras(settings.size), now, settings.size):
            (fresh,) = EpisodeBatch([now], settings, Stopwatch()).episodes
            views = fresh.observations[0]._read_views()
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
