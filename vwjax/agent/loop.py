"""The one episode loop. Every world of a batch steps in one call, idle ones with no-ops."""

import time
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial

import jax
import numpy as np

from vwjax.agent.calls import Call, parse_calls
from vwjax.agent.episode import Episode, Observation, Policy, Reply
from vwjax.agent.observations import MapTexts, first_text, system_prompt
from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.tools import Add, Tool
from vwjax.agent.views import advance_film, start_film
from vwjax.data.case import Case
from vwjax.sim.edits import Edit, Status, step_batch
from vwjax.sim.world import stack_worlds, take, unstack
from vwjax.stopwatch import Stopwatch
from vwjax.verifier.criteria import stack_criteria
from vwjax.verifier.rules import precision
from vwjax.verifier.verify import verify_batch

# After one reply arrives, others may join its turn for this many times what the last turn took.
_GATHER_FACTOR, _LONGEST_GATHER_S = 10, 1.0


def run_episodes(
    cases: Sequence[Case], policy: Policy, settings: EpisodeSettings | None = None
) -> list[Episode]:
    """Plays each case to its end and verifies it. Repeat a case to get a group of rollouts."""
    if not cases:
        return []
    return EpisodeBatch(cases, settings or EpisodeSettings(), Stopwatch()).play(policy)


class EpisodeBatch:
    """Episodes whose turns are taken together, as their replies come."""

    def __init__(
        self, cases: Sequence[Case], settings: EpisodeSettings, stopwatch: Stopwatch
    ) -> None:
        self.settings, self._timed, self._cases = settings, stopwatch, cases
        self.waiting = list(range(len(cases)))  # the episodes that have a new observation

        # The rollouts of a group share their first observation, which is made once.
        numbers = {case: number for number, case in enumerate(dict.fromkeys(cases))}
        distinct, copies = list(numbers), np.array([numbers[case] for case in cases])
        with self._timed("step"):
            starts = stack_worlds([case.world for case in distinct], room=settings.room)
            self.initial = self.worlds = take(starts, copies)
            self._criteria = take(stack_criteria([case.criteria for case in distinct]), copies)
        with self._timed("render"):
            self._film = start_film(distinct, starts, copies, settings)
        with self._timed("observe"):
            self._maps = MapTexts(distinct, starts, settings.map_columns)
            texts = [first_text(case, self._maps.text(numbers[case])) for case in distinct]
            self._maps.repeat(copies)
            prompt, worlds = system_prompt(settings.map_columns), unstack(starts)
            self.episodes = [
                Episode(
                    case=distinct[number],
                    system_prompt=prompt,
                    worlds=[worlds[number]],
                    observations=[self._observation(index, texts[number])],
                )
                for index, number in enumerate(copies.tolist())
            ]

    def play(self, policy: Policy) -> list[Episode]:
        pending: dict[int, Reply | Future[Reply]] = {}
        turn_s = 0.0
        while self.waiting or pending:
            with self._timed("sample"):
                if self.waiting:
                    answers = policy.respond([self.episodes[index] for index in self.waiting])
                    pending.update(zip(self.waiting, answers, strict=True))
                replies = _take_ready(pending, min(_GATHER_FACTOR * turn_s, _LONGEST_GATHER_S))
            start = time.perf_counter()
            self.advance(replies)
            turn_s = time.perf_counter() - start
        return self.verify()

    def advance(self, replies: Mapping[int, Reply]) -> None:
        """Takes replies by episode, runs their calls, and observes the results."""
        calls: dict[int, list[Call]] = {}
        with self._timed("parse"):
            for index, reply in replies.items():
                self.episodes[index].replies.append(reply)
                if parsed := parse_calls(reply.text, self.settings.max_calls):
                    calls[index] = parsed
        with self._timed("step"):
            results = self._run(calls) if calls else {}
        self.waiting = [i for i in calls if len(self.episodes[i].replies) < self.settings.max_turns]
        if not self.waiting:
            return
        with self._timed("render"):
            advance_film(self._film, self._cases, self.worlds)
        with self._timed("observe"):
            self._maps.update(self.worlds)
            for index in self.waiting:
                text = "\n".join([*results[index], self._maps.text(index)])
                self.episodes[index].observations.append(self._observation(index, text))

    def verify(self) -> list[Episode]:
        """Gives each episode the verdict on its latest world."""
        with self._timed("verify"):
            rules = self.settings.rule_set
            verdicts = unstack(verify_batch(self.initial, self.worlds, self._criteria, rules))
            for episode, verdict in zip(self.episodes, verdicts, strict=True):
                asked = len(episode.case.criteria.kind)
                episode.verdict = verdict.replace(passed=verdict.passed[:asked])
        return self.episodes

    def _observation(self, index: int, text: str) -> Observation:
        return Observation(text, partial(self._film.frames, index, self._film.turn))

    def _run(self, calls: dict[int, list[Call]]) -> dict[int, list[str]]:
        """Steps the worlds, and returns each call's result."""
        turns = [
            [call.edit(case) for call in calls.get(index, ()) if isinstance(call, Tool)]
            for index, case in enumerate(self._cases)
        ]
        edits = Edit.stack(turns, self.settings.max_calls)
        next_ids = np.asarray(self.worlds.next_id).tolist()
        # A number too large for float32 becomes infinite, and then gets that status.
        with precision(self.settings.rule_set), np.errstate(over="ignore"):
            self.worlds, statuses = jax.device_get(step_batch(self.worlds, edits))
        worlds = unstack(self.worlds)
        for index in calls:
            self.episodes[index].worlds.append(worlds[index])
        return {i: _results(calls[i], statuses[i].tolist(), next_ids[i]) for i in calls}


def _take_ready(pending: dict[int, Reply | Future[Reply]], gather_s: float) -> dict[int, Reply]:
    futures = [answer for answer in pending.values() if isinstance(answer, Future)]
    if len(futures) == len(pending):
        wait(futures, return_when=FIRST_COMPLETED)
    late = wait(futures, gather_s).not_done
    ready = {index: pending.pop(index) for index in sorted(pending) if pending[index] not in late}
    return {i: each.result() if isinstance(each, Future) else each for i, each in ready.items()}


def _results(calls: list[Call], statuses: list[int], next_id: int) -> list[str]:
    results, remaining = [], map(Status, statuses)
    for call in calls:
        if isinstance(call, str):
            results.append(call)
            continue
        status = next(remaining)
        results.append(call.result(status, next_id))
        next_id += isinstance(call, Add) and status == Status.DONE
    return results
