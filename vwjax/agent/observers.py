"""Turns a batch's latest worlds into observations."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from vwjax.agent.episode import Episode, Observation
from vwjax.agent.observations import MapTexts
from vwjax.agent.overview import MAX_LENGTH, overview_of
from vwjax.agent.released.texts import MapWriter
from vwjax.agent.released.views import as_drawn, refitted_cameras, with_named_meshes
from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.templates import Prompts
from vwjax.agent.views import (
    advance_film,
    cameras_of,
    draw_views,
    mosaic_of,
    start_film,
    with_scatters,
)
from vwjax.data import maps
from vwjax.data.case import Case
from vwjax.data.queries import labels_of
from vwjax.render.cameras import VIEWS, Cameras, only_views
from vwjax.render.film import Film
from vwjax.sim.world import World, stack_worlds, take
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
        draws: bool,
    ) -> None:
        """Prepares the first observations. `cases` are distinct, and episode i plays
        `cases[copies[i]]`."""
        self._timed, self._prompts = timed, Prompts(settings)
        self._cases = [cases[number] for number in copies]
        with timed("render"):
            self._film = None
            if settings.views and draws:
                stage = with_scatters(cases, starts), cameras_of(cases, settings.size)
                self._film = start_film(cases, *stage, copies, settings)
        with timed("observe"):
            self._maps = MapTexts(cases, starts, settings.map_columns, settings.map_by_name)
            self._first_texts = {
                case: self._prompts.observation(
                    case, _fitted(self._maps.text(number), case, case.world, settings), None
                )
                for number, case in enumerate(cases)
            }
            self._maps.repeat(copies)

    def advance(self, worlds: World, episodes: Sequence[Episode]) -> None:
        if self._film:
            with self._timed("render"):
                advance_film(self._film, self._cases, with_scatters(self._cases, worlds))
        with self._timed("observe"):
            self._maps.update(worlds)

    def observe(self, index: int, episode: Episode, results: list[str] | None) -> Observation:
        case, settings = episode.case, episode.settings
        if results is None:
            return _observation(self._film, index, episode, *self._first_texts[case])
        shown = self._maps.changes(index) if settings.changes_only else self._maps.text(index)
        shown = _fitted(shown, case, episode.worlds[-1], settings)
        return _observation(
            self._film, index, episode, *self._prompts.observation(case, shown, results)
        )


def _fitted(text: str, case: Case, world: World, settings: EpisodeSettings) -> str:
    """Returns the map's text, or an overview if the map is long and the policy can inspect it."""
    if len(text) <= MAX_LENGTH or "inspect" not in settings.tools or not world.active.any():
        return text
    return overview_of(case, world, np.asarray(world.active))


class MapObserver:
    """Observes with the map's JSON. The released cameras move from turn to turn, and the released
    tools may add scatter rules, so each turn's scene is rebuilt from the episodes' maps."""

    def __init__(
        self,
        cases: Sequence[Case],
        starts: World,
        copies: np.ndarray,
        settings: EpisodeSettings,
        timed: Stopwatch,
        draws: bool,
    ) -> None:
        self._prompts, self._settings, self._timed = Prompts(settings), settings, timed
        self._writer = MapWriter(settings.is_trainers)
        self._cases, self._film = [cases[number] for number in copies], None
        if not (settings.views and draws):
            return
        with timed("render"):
            own = cameras_of(cases, settings.size)
            is_released = settings.observation == "released"
            refits = np.array([is_released and case.fixed_cameras is None for case in cases])
            drawn = [case.drawn(case.world) for case in cases]
            stage = self._framed(_stacked(drawn) if starts.scatter.any() else starts, own, refits)
            self._film = start_film(cases, *stage, copies, _as_lit(settings))
            self._own, self._refits, self._starts = take((own, refits, starts), copies)
            self._drawn = [(0, drawn[number]) for number in copies]  # each with its turn

    def advance(self, worlds: World, episodes: Sequence[Episode]) -> None:
        if self._film is None:
            return
        with self._timed("render"):
            drawn, cameras = self._framed(self._as_drawn(worlds, episodes), self._own, self._refits)
            advance_film(self._film, self._cases, drawn, only_views(cameras, self._settings.views))

    def _as_drawn(self, worlds: World, episodes: Sequence[Episode]) -> World:
        """Returns the worlds as they are drawn, with their scatters' instances and their meshes.
        Only a world with scatter rules, or with other objects than at first, needs work of its
        own."""
        if (
            worlds.scatter.any()
            or self._starts.scatter.any()
            or worlds.capacity != self._starts.capacity
        ):
            for index, episode in enumerate(episodes):
                if self._drawn[index][0] != (turn := len(episode.worlds) - 1):
                    self._drawn[index] = turn, _latest_drawn(episode)
            return _stacked([world for _, world in self._drawn])
        assets: Any = np.array(worlds.asset)
        has_others = (worlds.name != self._starts.name) | (assets != self._starts.asset)
        for index in np.flatnonzero((has_others & worlds.active).any(-1)).tolist():
            assets[index] = _latest_drawn(episodes[index]).asset
        return worlds.replace(asset=assets)

    def _framed(self, drawn: World, own: Cameras, refits: np.ndarray) -> tuple[World, Cameras]:
        if not refits.any():
            return drawn, own
        fitted = refitted_cameras(drawn, self._cases[0].library, self._settings.is_trainers)
        return drawn, jax.tree.map(lambda a, b: np.where(refits, a.T, b.T).T, fitted, own)

    def observe(self, index: int, episode: Episode, results: list[str] | None) -> Observation:
        case, turn = episode.case, len(episode.worlds) - 1
        source = episode.map(turn)
        if episode.settings.tool_dialect.has_instance_ids:  # such a map is a fresh copy
            for (_, element), number in zip(
                maps.elements(source), episode.elements(turn), strict=True
            ):
                element["id"] = number
        if hides_yaw := labels_of(case.query).hides_yaw:
            source = maps.without_rotations(source)
        shown, has_views = (
            self._writer.text(source, case.route, results is None),
            _has_views(episode, turn),
        )
        text, images_at = self._prompts.observation(case, shown, results, has_views)
        if hides_yaw and episode.settings.tool_dialect.edits_json and not turn:
            text += "\nIn a correction, rotate is added to the yaw that the element has."
        return _observation(self._film if has_views else None, index, episode, text, images_at)


def _stacked(worlds: list[World]) -> World:
    """Stacks worlds at one of a few capacities, since each is compiled once."""
    largest = max(world.capacity for world in worlds)
    return stack_worlds(worlds, room=(1 << largest.bit_length()) - largest)


def _latest_drawn(episode: Episode) -> World:
    case, world = episode.case, episode.worlds[-1]
    if not episode.edited_maps:
        return case.drawn(world)
    world = with_named_meshes(case, world)
    return (
        replace(case, source=episode.map(), world=world).drawn(world)
        if world.scatter.any()
        else world
    )


def _as_lit(settings: EpisodeSettings) -> EpisodeSettings:
    if settings.observation == "default":
        return settings
    return settings.model_copy(update={"look": replace(settings.look, ground=False)})


def _observation(
    film: Film | None, index: int, episode: Episode, text: str, images_at: int | None
) -> Observation:
    settings = episode.settings
    if film is None:
        return Observation(
            text, functools.partial(_shown_at, episode, len(episode.worlds) - 1), images_at
        )
    frames = functools.partial(film.frames, index, film.turn)
    return Observation(
        text, (lambda: mosaic_of(frames(), settings)) if settings.mosaic else frames, images_at
    )


def _shown_at(episode: Episode, turn: int) -> np.ndarray:
    """Draws the images that the policy is shown after `turn` turns."""
    views = views_at(episode, turn, episode.settings.views)
    return mosaic_of(views, episode.settings) if episode.settings.mosaic and len(views) else views


def _has_views(episode: Episode, turn: int) -> bool:
    is_empty = not episode.worlds[turn].active.any()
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
    drawn = shown.drawn(shown.world)
    cameras = case.fixed_cameras or refitted_cameras(drawn, case.library, settings.is_trainers)
    return shown, cameras, _as_lit(settings)
