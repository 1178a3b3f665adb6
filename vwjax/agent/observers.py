"""Turns a batch's latest worlds into observations."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from vwjax.agent.episode import Episode, Observation
from vwjax.agent.observations import MapTexts
from vwjax.agent.released.texts import map_text
from vwjax.agent.released.views import as_drawn, refitted_cameras
from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.templates import Prompts
from vwjax.agent.views import advance_film, draw_views, mosaic_of, start_film
from vwjax.data import maps
from vwjax.data.case import Case
from vwjax.render.cameras import VIEWS, Cameras, only_views
from vwjax.sim.world import World
from vwjax.utils.stopwatch import Stopwatch


class FilmObserver:
    """Observes with fixed cameras and one line for each object, so that only what an edit touched
    is made again."""

    def __init__(
        self,
        cases: Sequence[Case],
        starts: World,
        copies: np.ndarray,
        settings: EpisodeSettings,
        timed: Stopwatch,
    ) -> None:
        """`cases` are distinct, and episode i plays `cases[copies[i]]`."""
        self._timed, self._prompts = timed, Prompts(settings)
        self._cases = [cases[number] for number in copies]
        with timed("render"):
            self._film = start_film(cases, starts, copies, settings) if settings.views else None
        with timed("observe"):
            self._maps = MapTexts(cases, starts, settings.map_columns)
            self._first_texts = {
                case: self._prompts.observation(case, self._maps.text(number), None)
                for number, case in enumerate(cases)
            }
            self._maps.repeat(copies)
        self._first: dict[Case, Observation] = {}

    def advance(self, worlds: World) -> None:
        if self._film:
            with self._timed("render"):
                advance_film(self._film, self._cases, worlds)
        with self._timed("observe"):
            self._maps.update(worlds)

    def observe(self, index: int, episode: Episode, results: list[str] | None) -> Observation:
        case, settings = episode.case, episode.settings
        if results is None:
            if case not in self._first:
                self._first[case] = self._showing(index, settings, *self._first_texts[case])
            return self._first[case]
        shown = self._maps.changes(index) if settings.changes_only else self._maps.text(index)
        return self._showing(index, settings, *self._prompts.observation(case, shown, results))

    def _showing(
        self, index: int, settings: EpisodeSettings, text: str, images_at: int | None
    ) -> Observation:
        if self._film is None:
            return Observation(text, functools.partial(_no_views, settings), images_at)
        frames = functools.partial(self._film.frames, index, self._film.turn)
        return Observation(text, _as_shown(frames, settings), images_at)


class MapObserver:
    """Observes with the map's JSON, and draws whole views on demand. The released cameras move from
    turn to turn, and the released tools may add scatter rules."""

    def __init__(self, settings: EpisodeSettings) -> None:
        self._prompts = Prompts(settings)
        self._first: dict[Case, Observation] = {}

    def advance(self, worlds: World) -> None:
        pass

    def observe(self, index: int, episode: Episode, results: list[str] | None) -> Observation:
        if results is None and episode.case in self._first:
            return self._first[episode.case]
        case, turn = episode.case, len(episode.worlds) - 1
        source = episode.map(turn)
        if episode.settings.tool_dialect.has_instance_ids:  # such a map is a fresh copy
            for (_, element), number in zip(
                maps.elements(source), episode.elements(turn), strict=True
            ):
                element["id"] = number
        shown = map_text(source, case.route, results is None)
        text, images_at = self._prompts.observation(case, shown, results, _has_views(episode, turn))
        views = functools.partial(views_at, episode, turn, episode.settings.views)
        observation = Observation(text, _as_shown(views, episode.settings), images_at)
        return self._first.setdefault(case, observation) if results is None else observation


def _as_shown(
    read: Callable[[], np.ndarray], settings: EpisodeSettings
) -> Callable[[], np.ndarray]:
    return (lambda: mosaic_of(read(), settings)) if settings.mosaic else read


def _has_views(episode: Episode, turn: int) -> bool:
    is_empty = not np.any(episode.worlds[turn].active)
    return not (is_empty and episode.settings.observation == "released")


def _no_views(settings: EpisodeSettings) -> np.ndarray:
    return np.zeros((0, *settings.image_size[::-1], 3), np.uint8)


def views_at(episode: Episode, turn: int, views: Sequence[str] = VIEWS) -> np.ndarray:
    """Draws the world after `turn` turns. By default it draws all five views, whichever the policy
    was shown."""
    if not (views and _has_views(episode, turn)):
        return _no_views(episode.settings)
    case, world, cameras, settings = staged(episode, turn)
    return draw_views(case, world, only_views(cameras, views), settings)


def staged(episode: Episode, turn: int) -> tuple[Case, World, Cameras, EpisodeSettings]:
    """Returns the case, world, cameras and settings that draw a turn as the episode shows it."""
    case, settings = episode.case, episode.settings
    if settings.is_plain:
        return case, episode.worlds[turn], case.cameras(settings.size), settings
    ids = list(episode.elements(turn))
    shown, cameras, settings = _as_mapped(case, episode.map(turn), ids, settings)
    return shown, shown.world, cameras, settings


def as_played(
    task: Case, later: Case, settings: EpisodeSettings
) -> tuple[Case, Cameras, EpisodeSettings]:
    """Does what `staged` does, for a later world of a task that was read from its folder."""
    if settings.is_plain:
        return later, task.cameras(settings.size), settings
    return _as_mapped(task, later.source, later.world.instance_id.tolist(), settings)


def _as_mapped(
    case: Case, source: maps.Map, ids: list[int], settings: EpisodeSettings
) -> tuple[Case, Cameras, EpisodeSettings]:
    shown = as_drawn(case, source, ids)
    if settings.observation == "default":
        return shown, case.cameras(settings.size), settings
    cameras = case.fixed_cameras or refitted_cameras(shown.drawn(shown.world))
    return (
        shown,
        cameras,
        settings.model_copy(update={"look": replace(settings.look, ground=False)}),
    )
