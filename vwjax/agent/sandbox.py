"""A world that a user edits through the episode loop for as long as they like, with undo."""

import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vwjax.agent.calls import format_call
from vwjax.agent.episode import Episode, Observation, Reply
from vwjax.agent.loop import EpisodeBatch
from vwjax.agent.request_pictures import pictures_of
from vwjax.agent.resizing import resized
from vwjax.agent.settings import EpisodeSettings
from vwjax.data import maps
from vwjax.data.case import Case
from vwjax.data.case_files import build_case
from vwjax.data.library import Library
from vwjax.render.cameras import Cameras, fit_cameras, in_view
from vwjax.utils.errors import InputError
from vwjax.utils.files import JsonObject
from vwjax.utils.stopwatch import Stopwatch


def empty_case(library: Library, side: float) -> Case:
    if not 1 <= side <= maps.MAX_SIDE_M:
        raise InputError(f"side: expected 1 to {maps.MAX_SIDE_M} metres")
    source = maps.with_size({maps.MAP_INFO: {"ground": "grass", "unit": "meter"}}, side, side)
    query = {"task_setting": "generate"}
    return build_case("world", query, source, None, library, ("query", "map", "components"))


def case_after(episode: Episode, turn: int) -> Case:
    """Returns the case as if it started from the world after `turn` turns. Objects keep their
    ids."""
    case, source = episode.case, episode.map(turn)
    world = maps.read_world(source, case.catalog, case.extend_scale, list(episode.elements(turn)))
    world = world.replace(next_id=episode.worlds[turn].next_id)
    return replace(case, source=source, world=world, solution=())


def cameras_for(task: Case, case: Case, size: tuple[int, int]) -> Cameras:
    """Returns cameras that show all of a later world of the task. The task's own are kept for as
    long as they do. In a world that began empty, they follow what is built."""
    own = replace(case, focus=None, fixed_cameras=None)
    if task.route == "generate" and task.focus is None and not (task.fixed_cameras or task.hidden):
        return own.cameras(size)
    cameras = task.cameras(size)
    if case.source == task.source or shows_all(cameras, case, size):
        return cameras
    boxes = np.stack([task._extent() if task.focus is None else task.focus, own._extent()])
    return fit_cameras(boxes[:, 0].min(0), boxes[:, 1].max(0), size)


def shows_all(cameras: Cameras, case: Case, size: tuple[int, int]) -> bool:
    """Whether each object stands in every view."""
    world: Any = case.world
    return bool(in_view(cameras, world.position[world.active & (world.scatter == 0)], size).all())


@dataclass(frozen=True)
class State:
    case: Case
    note: str  # what led to it
    request: int  # which of its user's requests it is part of


class Sandbox:
    def __init__(self, task: Case, settings: EpisodeSettings) -> None:
        self.settings, self.states = settings, [State(task, "", 0)]
        self.said: dict[int, tuple[str, str]] = {}  # each request of a chat, and its answer

    @property
    def task(self) -> Case:
        """The case that the sandbox began with, on a map of the latest size. The verifier compares
        with it."""
        first, bounds = self.states[0].case, self.states[-1].case.world.bounds[1, :2]
        return resized(first, *bounds.tolist()) if np.isfinite(bounds).all() else first

    @property
    def case(self) -> Case:
        """The latest world, with cameras that show all of it."""
        case = self.states[-1].case
        return replace(case, fixed_cameras=cameras_for(self.task, case, self.settings.size))

    def look(self) -> Observation:
        case = self.case
        if case.goal and case.goal.has_pictures and self.settings.views:  # they follow the views
            case = replace(case, pictures=tuple(pictures_of(self.task, self.settings)))
        return EpisodeBatch([case], self.settings, Stopwatch()).episodes[0].observations[0]

    def call(self, tool: str, arguments: JsonObject) -> tuple[str, tuple[np.ndarray, ...]]:
        """Runs one tool as a policy's call would, and returns its result and any picture."""
        one_turn = self.settings.model_copy(update={"max_turns": 1})
        batch = EpisodeBatch([self.case], one_turn, Stopwatch(), draws=False)
        (result,) = batch.advance({0: Reply(format_call(tool, arguments))})[0]
        self.keep(
            batch.episodes[0],
            f"{tool} {json.dumps(arguments, ensure_ascii=False)}",
            self.states[-1].request + 1,
        )
        return result, batch.pictures.get(0, ())

    def show(self, pictures: tuple[np.ndarray, ...]) -> None:
        """Sets the pictures that go with every request."""
        self.states = [replace(s, case=replace(s.case, pictures=pictures)) for s in self.states]

    def keep(self, episode: Episode, note: str, request: int) -> bool:
        """Takes the episode's latest world if it has changed, and returns whether it had."""
        after = case_after(episode, len(episode.worlds) - 1)
        if is_new := after.source != self.states[-1].case.source:
            self.states.append(State(after, note, request))
        return is_new

    def undo(self) -> bool:
        """Takes back the last request that changed the world, if there was one."""
        last = self.states[-1].request
        self.states = [state for state in self.states if state.request < last or not state.request]
        self.said = {
            number: each for number, each in self.said.items() if number < last or not last
        }
        return bool(last)
