"""Draws cases' worlds, with their scatters, cameras and meshes."""

import logging
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from vwjax.agent.settings import EpisodeSettings
from vwjax.data.case import Case
from vwjax.render.cameras import Cameras, only_views
from vwjax.render.draw import render, render_layers
from vwjax.render.film import Film
from vwjax.render.look import Layers
from vwjax.render.meshes import MeshTable
from vwjax.sim.world import World, stack_worlds, take

_NAMES_SHOWN = 8
_noticed: set[str] = set()


def draw_layers(
    case: Case, world: World, settings: EpisodeSettings, cameras: Cameras | None = None
) -> Layers:
    """Draws one world with its depth and instance layers, on the host. By default it uses the
    case's cameras."""
    drawn = stack_worlds([case.drawn(world)])
    size, look, backend = settings.size, settings.look, settings.backend
    inputs = (take(drawn, 0), cameras or case.cameras(size), _meshes([case], drawn))
    return jax.device_get(render_layers(*inputs, size=size, look=look, backend=backend))


def draw_views(case: Case, world: World, cameras: Cameras, settings: EpisodeSettings) -> np.ndarray:
    """Draws one world, and returns a new array on the host."""
    drawn = stack_worlds([case.drawn(world)])
    how: dict[str, Any] = {
        "size": settings.size,
        "look": settings.look,
        "backend": settings.backend,
    }
    return np.array(render(take(drawn, 0), cameras, _meshes([case], drawn), **how))


def mosaic_of(views: np.ndarray, settings: EpisodeSettings) -> np.ndarray:
    """Joins views [V, H, W, 3] into one image [1, rows * H, columns * W, 3]. A spare cell is
    black."""
    columns, rows = settings.grid
    cells = np.zeros((rows * columns, settings.height, settings.width, 3), np.uint8)
    for cell, view in zip(cells, views, strict=False):
        cell[:] = view
    joined = cells.reshape(rows, columns, *cells.shape[1:]).swapaxes(1, 2)
    return joined.reshape(1, *settings.image_size[::-1], 3)[: len(views)]


def cameras_of(cases: Sequence[Case], size: tuple[int, int]) -> Cameras:
    return jax.tree.map(lambda *rigs: np.stack(rigs), *(case.cameras(size) for case in cases))


def start_film(
    cases: Sequence[Case],
    drawn: World,
    cameras: Cameras,
    copies: np.ndarray,
    settings: EpisodeSettings,
) -> Film:
    """Draws the first views of a batch, in a `Film` that can redraw them after edits. `cases` are
    distinct, and episode i plays `cases[copies[i]]`."""
    return Film(
        drawn,
        only_views(cameras, settings.views),
        _meshes(cases, drawn),
        size=settings.size,
        look=settings.look,
        backend=settings.backend,
        memory_budget=settings.render_budget_mb * 2**20,
        copies=copies if len(copies) > len(cases) else None,
    )


def advance_film(
    film: Film, cases: Sequence[Case], drawn: World, cameras: Cameras | None = None
) -> None:
    film.advance(drawn, _meshes(cases, drawn), cameras)


def with_scatters(cases: Sequence[Case], worlds: World) -> World:
    if not any(case.scattered for case in cases):
        return worlds
    return stack_worlds([case.drawn(take(worlds, index)) for index, case in enumerate(cases)])


def _meshes(cases: Sequence[Case], worlds: World) -> MeshTable:
    library = cases[0].library
    boxes = np.argwhere(library.lacks_mesh(worlds)).tolist()
    names = {cases[index].catalog.name(int(worlds.name[index, slot])) for index, slot in boxes}
    if new := sorted(names - _noticed):
        _noticed.update(new)
        more = f" and {len(new) - _NAMES_SHOWN} more" if len(new) > _NAMES_SHOWN else ""
        logging.getLogger(__name__).warning(
            "No mesh for %s%s; each is drawn as a box of its size.",
            ", ".join(new[:_NAMES_SHOWN]),
            more,
        )
    return library.meshes_for(worlds)
