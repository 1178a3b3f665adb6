"""Shows the pictures that are part of a request."""

import functools
from dataclasses import replace

import numpy as np

from vwjax.agent.answers import fitted
from vwjax.agent.episode import Observation
from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.views import draw_views, mosaic_of
from vwjax.data.case import Case
from vwjax.render.cameras import only_views
from vwjax.sim.world import Exempt


def pictures_of(case: Case, settings: EpisodeSettings) -> np.ndarray:
    """Returns uint8 [P, H, W, 3] at the size of the policy's images. Of a hidden world there are no
    more than the policy has views."""
    if case.hidden is None:
        return np.stack([fitted(each, settings.image_size) for each in case.pictures])
    cameras = only_views(case.cameras(settings.size), case.hidden.views[: len(settings.views)])
    views = draw_views(case, case.hidden.world, cameras, settings)
    return mosaic_of(views, settings) if settings.mosaic else views


def with_pictures(first: Observation, case: Case, settings: EpisodeSettings) -> Observation:
    """Adds the request's pictures to the first observation. They take the place of the views of
    bare ground, and otherwise follow the views."""
    if not (settings.views and (case.hidden or case.pictures)):
        return first
    shown = case.hidden.views[: len(settings.views)] if case.hidden else settings.views
    if shown != settings.views:  # the system prompt lists the views of the world
        label = f"The request's pictures are these views, in this order: {', '.join(shown)}."
        first = replace(first, text=f"{first.text}\n{label}")
    if np.any(case.world.active & (case.world.exempt != Exempt.COLLISION)):
        return replace(first, pictures=tuple(pictures_of(case, settings)))
    drawn = functools.cache(lambda: pictures_of(case, settings))
    return replace(first, _read_views=lambda: drawn().copy())
