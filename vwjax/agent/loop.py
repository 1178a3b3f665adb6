"""The episode loop. Every world of a batch steps in one call, and an idle one gets no-ops."""

import time
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace

import numpy as np

from vwjax.agent.answers import ToolAnswer
from vwjax.agent.calls import Call, says_done
from vwjax.agent.episode import Episode, Observation, Policy, Reply, Retrieval, replies_of
from vwjax.agent.observers import FilmObserver, MapObserver
from vwjax.agent.progress import faults_text, verdicts_at
from vwjax.agent.released.stepping import run_calls, with_edited_maps, with_room
from vwjax.agent.released.texts import retrievals_text
from vwjax.agent.request_pictures import with_pictures
from vwjax.agent.retrieval import hits_text, retrieve
from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.stepping import Result, run_edits
from vwjax.agent.templates import Prompts
from vwjax.agent.toolboxes import calls_in
from vwjax.agent.tools import Search
from vwjax.data.case import Case
from vwjax.data.checking import check_cases
from vwjax.data.own_criteria import load_criteria, with_own_criteria
from vwjax.data.queries import check_criteria_types
from vwjax.sim.world import stack_worlds, take, unstack
from vwjax.utils.errors import located
from vwjax.utils.stopwatch import Stopwatch
from vwjax.verifier.criteria import stack_criteria
from vwjax.verifier.pairs import unpadded
from vwjax.verifier.verify import verify_batch

# After one reply arrives, others may join its turn for this many times what the last turn took.
_GATHER_FACTOR, _LONGEST_GATHER_S = 10, 1.0
_FEW_CRITERIA = 4

Calls = dict[int, list[Call]]  # by episode
Results = dict[int, list[str]]
Answered = dict[int, list[Result]]


def run_episodes(
    cases: Sequence[Case], policy: Policy, settings: EpisodeSettings | None = None
) -> list[Episode]:
    """Plays each case to its end, and verifies the result.

    Args:
        cases: Cases that share a library. Repeat a case to get a group of rollouts on it.
        policy: What replies to the observations.
        settings: How episodes are run, observed and scored. By default, `EpisodeSettings()`.

    Returns:
        A finished episode for each case, in the same order.
    """
    if not cases:
        return []
    return EpisodeBatch(cases, settings or EpisodeSettings(), Stopwatch()).play(policy)


class EpisodeBatch:
    """Episodes whose turns are taken together, as their replies come."""

    def __init__(
        self,
        cases: Sequence[Case],
        settings: EpisodeSettings,
        stopwatch: Stopwatch,
        few_shapes: bool = False,
        observes_end: bool = False,
        draws: bool = True,
    ) -> None:
        """Starts an episode on each case. With `few_shapes` it pads more, so that batches of
        different cases seldom compile again. With `observes_end`, the world after an episode's last
        allowed turn is observed too. Without `draws`, views are drawn only when they are read."""
        self._observes_end = observes_end
        if any(case.library is not cases[0].library for case in cases):
            raise ValueError("cases in one batch must share a library")
        self.settings, self._timed, self._cases = settings, stopwatch, cases
        self.waiting = list(range(len(cases)))  # the episodes that have a new observation

        self.pictures: dict[int, tuple[np.ndarray, ...]] = {}  # from the last turn's tools

        # The rollouts of a group share their first observation, which is made once.
        numbers = {case: number for number, case in enumerate(dict.fromkeys(cases))}
        distinct, copies = list(numbers), np.array([numbers[case] for case in cases])
        load_criteria(settings.criteria, "episode.criteria")
        for case in distinct:
            with located(f"case {case.id}"):
                check_criteria_types(case.query, case.criteria, settings.rule_set)
        with self._timed("step"):
            largest = max(case.world.capacity for case in distinct)
            room = max(map(settings.most_objects, distinct)) - largest
            if few_shapes:
                room = (1 << max(largest + room - 1, 0).bit_length()) - largest
            starts = stack_worlds([case.world for case in distinct], room=room)
            self.initial = self.worlds = take(starts, copies)
            listed, least = [case.criteria for case in distinct], _FEW_CRITERIA if few_shapes else 1
            self._criteria = take(stack_criteria(listed, at_least=least), copies)
        self._observer = (
            FilmObserver(distinct, starts, copies, settings, stopwatch, draws)
            if settings.is_plain
            else MapObserver(distinct, starts, copies, settings, stopwatch, draws)
        )
        with self._timed("observe"):
            self._prompts = Prompts(settings)
            prompts, worlds = list(map(self._prompts.system, distinct)), unstack(starts)
            self.episodes = [
                Episode(
                    case=distinct[n],
                    system_prompt=prompts[n],
                    worlds=[worlds[n]],
                    settings=settings,
                )
                for n in copies.tolist()
            ]
            firsts: dict[Case, Observation] = {}
            for index, episode in enumerate(self.episodes):
                if (case := episode.case) not in firsts:
                    firsts[case] = with_pictures(
                        self._observer.observe(index, episode, None), case, settings
                    )
                episode.observations.append(firsts[case])

    def play(self, policy: Policy) -> list[Episode]:
        pending: dict[int, Reply | Future[Reply]] = {}
        turn_s = 0.0
        while self.waiting or pending:
            with self._timed("sample"):
                answers = replies_of(policy, [self.episodes[index] for index in self.waiting])
                pending.update(zip(self.waiting, answers, strict=True))
                replies = _take_ready(pending, min(_GATHER_FACTOR * turn_s, _LONGEST_GATHER_S))
            start = time.perf_counter()
            self.advance(replies)
            turn_s = time.perf_counter() - start
        return self.verify()

    def advance(self, replies: Mapping[int, Reply]) -> Results:
        """Takes replies by episode, runs their calls, and observes and returns the results."""
        calls = {}
        with self._timed("parse"):
            for index, reply in replies.items():
                self.episodes[index].replies.append(reply)
                # The released trainer stops at its limit before it reads the calls.
                is_unread = (
                    len(self.episodes[index].replies) == self.settings.max_turns
                    and self.settings.is_trainers
                )
                if not is_unread and (parsed := calls_in(reply.text, self.settings)):
                    calls[index] = parsed
        found = self._retrieve(calls)
        with self._timed("step"):
            run = self._edit_maps if self.settings.tool_dialect.edits_json else self._step
            results = self._record(run(calls, found) if calls else {})
        self.waiting = [
            i
            for i in calls
            if len(self.episodes[i].replies) < self.settings.turns_for(self._cases[i].query)
        ]
        if self.settings.done_tag:
            self.waiting = [i for i in self.waiting if not says_done(replies[i].text)]
        if not (observed := list(calls) if self._observes_end else self.waiting):
            return results
        if self.settings.report_faults:
            with self._timed("verify"):
                verdicts = verdicts_at(self.episodes, self.settings.max_turns)
                for index in observed:
                    faults = faults_text(self.episodes[index], verdicts[index])
                    results[index] = [*results[index], faults]
        self._observer.advance(self.worlds, self.episodes)
        with self._timed("observe"):
            for index in observed:
                episode = self.episodes[index]
                seen = self._observer.observe(index, episode, results[index])
                if index in self.pictures:
                    seen = replace(seen, pictures=self.pictures[index])
                episode.observations.append(seen)
        return results

    def _record(self, answered: Answered) -> Results:
        """Keeps each call's result in its episode, and sets the tools' pictures apart."""
        results, self.pictures = {}, {}
        for index, own in answered.items():
            results[index] = [each if isinstance(each, str) else each.text for each in own]
            self.episodes[index].results.append(results[index])
            for each in own:
                if isinstance(each, ToolAnswer) and each.pictures:
                    self.pictures[index] = (*self.pictures.get(index, ()), *each.pictures)
        return results

    def verify(self) -> list[Episode]:
        """Gives each episode the verdict on its latest world."""
        with self._timed("verify"):
            ends, rules = (self.initial, self.worlds), self.settings.rule_set
            batch = verify_batch(*ends, self._criteria, rules)
            verdicts = unpadded(batch, [case.criteria for case in self._cases])
            verdicts = with_own_criteria(self._cases, *ends, verdicts, rules)
            met = check_cases(self._cases, *ends, self.settings.strict)
            for episode, verdict, constraints in zip(self.episodes, verdicts, met, strict=True):
                episode.verdict, episode.constraints = verdict, constraints
        return self.episodes

    def _retrieve(self, calls: Calls) -> dict[int, list[Retrieval]]:
        asked = [
            (i, call)
            for i, made in calls.items()
            for call in made
            if isinstance(call, Search) and self.settings.searches_in(self._cases[i])
        ]
        found: dict[int, list[Retrieval]] = {}
        if asked:
            with self._timed("retrieve"):
                made = retrieve([(self.episodes[index], call) for index, call in asked])
            for (index, _), retrieval in zip(asked, made, strict=True):
                found.setdefault(index, []).append(retrieval)
        return found

    def _step(self, calls: Calls, found: dict[int, list[Retrieval]]) -> Answered:
        self.worlds, edited = run_edits(self._cases, self.worlds, calls, self.settings)
        worlds, results = unstack(self.worlds), Answered()
        for index, made in calls.items():
            episode, edits = self.episodes[index], iter(edited[index])
            episode.worlds.append(worlds[index])
            hits = (hits_text(each, episode) for each in found.get(index, ()))
            results[index] = [
                call if isinstance(call, str) else next(hits if isinstance(call, Search) else edits)
                for call in made
            ]
        return results

    def _edit_maps(self, calls: Calls, found: dict[int, list[Retrieval]]) -> Answered:
        results, edited = Answered(), {}
        for index, made in calls.items():
            episode, case = self.episodes[index], self._cases[index]
            before = episode.edited_maps[-1] if episode.edited_maps else case.source
            edited[index], said = run_calls(made, before, case, self.settings)
            malformed = [call for call in made if isinstance(call, str)]
            results[index] = [
                *retrievals_text(
                    found.get(index, ()),
                    case.library,
                    self._prompts.search_frame,
                    self.settings.is_trainers,
                ),
                *malformed,
                *said,
            ]
        most = max(len(each.slots) for each in edited.values())
        self.initial = with_room(self.initial, most)
        self.worlds = with_edited_maps(with_room(self.worlds, most), edited)
        worlds = unstack(self.worlds)
        for index, each in edited.items():
            self.episodes[index].edited_maps.append(each.source)
            self.episodes[index].worlds.append(worlds[index])
        return results


def _take_ready(pending: dict[int, Reply | Future[Reply]], gather_s: float) -> dict[int, Reply]:
    futures = [answer for answer in pending.values() if isinstance(answer, Future)]
    if len(futures) == len(pending):
        wait(futures, return_when=FIRST_COMPLETED)
    late = wait(futures, gather_s).not_done
    ready = {index: pending.pop(index) for index in sorted(pending) if pending[index] not in late}
    return {i: each.result() if isinstance(each, Future) else each for i, each in ready.items()}
