"""Shows the pictures that are part of a request."""

import functools
from dataclasses import replace

import numpy as np

from vwjax.agent.answers import fitted
from vwjax.agent.episode import Observation
from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.views import draw_marked, mosaic_of
from vwjax.data.case import Case
from vwjax.render.cameras import only_views
from vwjax.sim.world import Exempt

_PICTURED = "These images are the request's pictures. Later ones show the world as it is."
_MARKED = "The marks on the ground are in these images, and not in later views."


def has_pictures(case: Case) -> bool:
    """Whether any pictures are part of a case's request."""
    return bool(case.hidden or case.pictures or (case.goal and case.goal.has_pictures))


def pictures_of(case: Case, settings: EpisodeSettings) -> np.ndarray:
    """Returns uint8 [P, H, W, 3] at the size of the policy's images. Of a hidden world or a goal
    there are no more than the policy has views."""
    if case.hidden:
        world, names = case.hidden.world, case.hidden.views[: len(settings.views)]
    elif case.goal and not case.pictures:
        world, names = case.goal.world if case.goal.is_pictured else case.world, settings.views
    else:
        return np.stack([fitted(each, settings.image_size) for each in case.pictures])
    views = draw_marked(case, world, only_views(case.cameras(settings.size), names), settings)
    return mosaic_of(views, settings) if settings.mosaic else views


def with_pictures(first: Observation, case: Case, settings: EpisodeSettings) -> Observation:
    """Adds the request's pictures to the first observation. A goal's take the place of the views,
    as do any on bare ground. Others follow the views."""
    if not (settings.views and has_pictures(case)):
        return first
    drawn = functools.cache(lambda: pictures_of(case, settings))
    if case.goal and not case.pictures:
        text = f"{first.text}\n{_PICTURED if case.goal.is_pictured else _MARKED}"
        return replace(first, text=text, _read_views=lambda: drawn().copy())
    shown = case.hidden.views[: len(settings.views)] if case.hidden else settings.views
    if shown != settings.views:  # the system prompt lists the views of the world
        label = f"The request's pictures are these views, in this order: {', '.join(shown)}."
        first = replace(first, text=f"{first.text}\n{label}")
    if np.any(case.world.active & (case.world.exempt != Exempt.COLLISION)):
        return replace(first, pictures=tuple(drawn()))
    return replace(first, _read_views=lambda: drawn().copy())
