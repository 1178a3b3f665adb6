"""One world that is edited for as long as its user likes, through the episode loop, with undo."""

import json
from dataclasses import dataclass, replace
from typing import Any

from vwjax.agent.calls import format_call
from vwjax.agent.episode import Episode, Observation, Reply
from vwjax.agent.loop import EpisodeBatch
from vwjax.agent.settings import EpisodeSettings
from vwjax.data import maps
from vwjax.data.case import Case
from vwjax.data.case_files import build_case
from vwjax.data.library import Library
from vwjax.errors import InputError
from vwjax.stopwatch import Stopwatch

MAX_SIDE_M = 10_000
_HEIGHT_M = 100


def empty_case(library: Library, side: float) -> Case:
    if not 1 <= side <= MAX_SIDE_M:
        raise InputError(f"side: expected 1 to {MAX_SIDE_M} metres")
    size = {"x": side, "y": side, "z": _HEIGHT_M}
    source = {maps.MAP_INFO: {"size": size, "ground": "grass", "unit": "meter"}}
    query = {"task_setting": "generate"}
    return build_case("world", query, source, None, library, ("query", "map", "components"))


def case_after(episode: Episode, turn: int) -> Case:
    """The case as if it started from world `turn`. Its objects keep their ids."""
    case, source = episode.case, episode.map(turn)
    world = maps.read_world(source, case.catalog, case.extend_scale, list(episode.elements(turn)))
    # A task's cameras stay where they were. Those of a construction follow what is built.
    cameras = (
        case.fixed_cameras if case.route == "generate" else case.cameras(episode.settings.size)
    )
    world = world.replace(next_id=episode.worlds[turn].next_id)
    return replace(case, source=source, world=world, solution=(), fixed_cameras=cameras)


@dataclass(frozen=True)
class State:
    case: Case
    note: str  # what led to it
    request: int  # which of its user's requests it is part of


class Sandbox:
    def __init__(self, task: Case, settings: EpisodeSettings) -> None:
        self.task, self.settings = task, settings
        self.states = [State(task, "", 0)]

    @property
    def case(self) -> Case:
        return self.states[-1].case

    def look(self) -> Observation:
        return EpisodeBatch([self.case], self.settings, Stopwatch()).episodes[0].observations[0]

    def call(self, tool: str, arguments: dict[str, Any]) -> str:
        """Runs one tool as a policy's call would, and gives its result."""
        unseen = self.settings.model_copy(update={"views": (), "max_turns": 1})
        batch, text = EpisodeBatch([self.case], unseen, Stopwatch()), format_call(tool, arguments)
        (result,) = batch.advance({0: Reply(text)})[0]
        self.keep(
            batch.episodes[0],
            f"{tool} {json.dumps(arguments, ensure_ascii=False)}",
            self.states[-1].request + 1,
        )
        return result

    def keep(self, episode: Episode, note: str, request: int) -> bool:
        """Takes the episode's latest world, unless nothing has changed."""
        after = case_after(episode, len(episode.worlds) - 1)
        if is_new := after.source != self.case.source:
            self.states.append(State(after, note, request))
        return is_new

    def undo(self) -> bool:
        """Takes back the last request that changed the world, if there was one."""
        last = self.states[-1].request
        self.states = [state for state in self.states if state.request < last or not state.request]
        return bool(last)
