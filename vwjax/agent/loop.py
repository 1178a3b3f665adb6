"""The one episode loop. Every world of a batch steps in one call, finished ones with no-ops."""

from collections.abc import Sequence

import jax
import numpy as np

from vwjax.agent.calls import Call, parse_calls
from vwjax.agent.episode import Episode, Observation, Policy, Reply
from vwjax.agent.observations import first_text, system_prompt, turn_text
from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.tools import Add, Tool
from vwjax.agent.views import draw_views
from vwjax.data.case import Case
from vwjax.sim.edits import Edit, Status, step
from vwjax.sim.world import stack_worlds, take
from vwjax.verifier.criteria import stack_criteria
from vwjax.verifier.rules import precision
from vwjax.verifier.verify import verify_batch

_step_batch = jax.jit(jax.vmap(step))


def run_episodes(
    cases: Sequence[Case], policy: Policy, settings: EpisodeSettings | None = None
) -> list[Episode]:
    """Plays each case to its end and verifies it. Repeat a case to get a group of rollouts."""
    if not cases:
        return []
    batch = EpisodeBatch(cases, settings or EpisodeSettings())
    while batch.waiting:
        batch.advance(policy.respond([batch.episodes[index] for index in batch.waiting]))
    return batch.finish()


class EpisodeBatch:
    """Episodes that take their turns together."""

    def __init__(self, cases: Sequence[Case], settings: EpisodeSettings) -> None:
        self.settings = settings
        self.initial = stack_worlds([case.world for case in cases], room=settings.room)
        self.worlds = self.initial
        self.waiting = list(range(len(cases)))  # the episodes that expect a reply

        # The rollouts of a group share their first observation.
        starts = {case: take(self.initial, index) for index, case in enumerate(cases)}
        views = draw_views(list(starts), list(starts.values()), settings.size, settings.backend)
        first = {
            case: Observation(first_text(case, world, settings.map_columns), view)
            for (case, world), view in zip(starts.items(), views, strict=True)
        }
        prompt = system_prompt(settings.map_columns)
        self.episodes = [
            Episode(
                case=case, system_prompt=prompt, worlds=[starts[case]], observations=[first[case]]
            )
            for case in cases
        ]

    def advance(self, replies: Sequence[Reply]) -> None:
        """Takes a reply for each waiting episode, runs its calls, and observes the results."""
        calls: dict[int, list[Call]] = {}
        for index, reply in zip(self.waiting, replies, strict=True):
            self.episodes[index].replies.append(reply)
            if parsed := parse_calls(reply.text, self.settings.max_calls):
                calls[index] = parsed
        results = self._run(calls) if calls else {}
        self.waiting = [i for i in calls if len(self.episodes[i].replies) < self.settings.max_turns]

        episodes = [self.episodes[index] for index in self.waiting]
        worlds = [episode.worlds[-1] for episode in episodes]
        cases = [episode.case for episode in episodes]
        views = draw_views(cases, worlds, self.settings.size, self.settings.backend)
        for index, case, world, view in zip(self.waiting, cases, worlds, views, strict=True):
            text = turn_text(case, world, results[index], self.settings.map_columns)
            self.episodes[index].observations.append(Observation(text, view))

    def finish(self) -> list[Episode]:
        criteria = stack_criteria([episode.case.criteria for episode in self.episodes])
        verdicts = verify_batch(self.initial, self.worlds, criteria, self.settings.rule_set)
        for index, episode in enumerate(self.episodes):
            verdict = take(verdicts, index)
            episode.verdict = verdict.replace(
                passed=verdict.passed[: len(episode.case.criteria.kind)]
            )
        return self.episodes

    def _run(self, calls: dict[int, list[Call]]) -> dict[int, list[str]]:
        """Steps the worlds, and returns each call's result."""
        turns = [
            [call.edit(episode.case) for call in calls.get(index, ()) if isinstance(call, Tool)]
            for index, episode in enumerate(self.episodes)
        ]
        edits = Edit.stack(turns, self.settings.max_calls)
        next_ids = np.asarray(self.worlds.next_id).tolist()
        # A number too large for float32 becomes infinite, and then gets that status.
        with precision(self.settings.rule_set), np.errstate(over="ignore"):
            self.worlds, statuses = jax.device_get(_step_batch(self.worlds, edits))
        for index in calls:
            self.episodes[index].worlds.append(take(self.worlds, index))
        return {i: _results(calls[i], statuses[i].tolist(), next_ids[i]) for i in calls}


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
