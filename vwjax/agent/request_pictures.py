"""Shows the pictures that are part of a request."""

import functools
from dataclasses import replace

import numpy as np

from vwjax.agent.answers import fitted
from vwjax.agent.episode import Observation
from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.views import draw_layers, draw_views, mosaic_of
from vwjax.data.case import Case
from vwjax.data.datasets.records import ground_and_sky
from vwjax.render.cameras import only_views, turned_camera
from vwjax.render.ground_marks import with_marks
from vwjax.sim.world import Exempt

_PICTURED = "These images are the request's pictures. Later ones show the world as it is."
_MARKED = "The marks on the ground are in these images, and not in later views."
_TURNED = "The request has one picture, from a camera that none of the world's views shares."
NOTES = (_PICTURED, _MARKED, _TURNED)


def has_pictures(case: Case) -> bool:
    """Whether any pictures are part of a case's request."""
    return bool(case.hidden or case.pictures or (case.goal and case.goal.has_pictures))


def _views_shown(case: Case, settings: EpisodeSettings) -> tuple[str, ...]:
    """Returns the views that a request's pictures are, of which there are no more than the policy
    has."""
    own = case.hidden.views if case.hidden else case.goal.views if case.goal else ()
    return tuple(own[: len(settings.views)] or settings.views)


def pictures_of(case: Case, settings: EpisodeSettings) -> np.ndarray:
    """Returns a request's pictures as uint8 [P, H, W, 3], at the size of the policy's images."""
    if case.hidden:
        world = case.hidden.world
    elif case.goal and not case.pictures:
        world = case.goal.world if case.goal.is_pictured else case.world
    else:
        return np.stack([fitted(each, settings.image_size) for each in case.pictures])
    cameras = case.cameras(settings.size)
    if case.goal and case.goal.turned and (plot := ground_and_sky(case.world)) is not None:
        cameras = turned_camera(plot, case.goal.turned, settings.size)
    cameras = only_views(cameras, _views_shown(case, settings))
    if case.goal:
        views = with_marks(draw_layers(case, world, settings, cameras), cameras, case.goal.marks)
    else:
        views = draw_views(case, world, cameras, settings)
    return mosaic_of(views, settings) if settings.mosaic else views


def with_pictures(first: Observation, case: Case, settings: EpisodeSettings) -> Observation:
    """Adds the request's pictures to the first observation. A goal's take the place of the views,
    as do any on bare ground. Others follow the views."""
    if not (settings.views and has_pictures(case)):
        return first
    drawn, lines = functools.cache(lambda: pictures_of(case, settings)), [first.text]
    if goal := None if case.pictures else case.goal:
        lines.append(_PICTURED if goal.is_pictured else _MARKED)
    if case.goal and case.goal.turned:
        lines.append(_TURNED)
    elif (shown := _views_shown(case, settings)) != settings.views:  # which the system prompt lists
        lines.append(f"The request's pictures are these views, in this order: {', '.join(shown)}.")
    first = replace(first, text="\n".join(lines))
    if not goal and np.any(case.world.active & (case.world.exempt != Exempt.COLLISION)):
        return replace(first, pictures=tuple(drawn()))
    return replace(first, _read_views=lambda: drawn().copy())
