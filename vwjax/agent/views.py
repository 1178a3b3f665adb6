"""Draws the five views of many episodes' worlds, in chunks of a few fixed sizes."""

import logging
from collections.abc import Sequence

import jax
import numpy as np

from vwjax.data.case import Case
from vwjax.render.draw import Backend, render
from vwjax.sim.world import World, stack_worlds

_PIXELS_PER_CHUNK = 2**17  # of one view; small, since a last chunk is padded
_NAMES_SHOWN = 8
_noticed: set[str] = set()


def draw_views(
    cases: Sequence[Case], worlds: Sequence[World], size: tuple[int, int], backend: Backend
) -> list[np.ndarray]:
    """[5, H, W, 3] for each world, from its case's cameras."""
    if not cases:
        return []
    if any(case.library is not cases[0].library for case in cases):
        raise ValueError("cases in one batch must share a library")
    for case, world in zip(cases, worlds, strict=True):
        _notice_boxes(case.names_without_mesh(world))
    drawn = stack_worlds([case.drawn(world) for case, world in zip(cases, worlds, strict=True)])
    rigs = {case: case.cameras(size) for case in set(cases)}
    cameras = jax.tree.map(lambda *arrays: np.stack(arrays), *(rigs[case] for case in cases))

    chunk = max(1, min(32, _PIXELS_PER_CHUNK // (size[0] * size[1])))
    views: list[np.ndarray] = []
    for start in range(0, len(cases), chunk):
        index = np.arange(start, start + chunk).clip(max=len(cases) - 1)
        batch = jax.tree.map(lambda array, index=index: array[index], (drawn, cameras))
        views.extend(
            np.asarray(render(*batch, cases[0].library.meshes, size=size, backend=backend))
        )
    return views[: len(cases)]


def _notice_boxes(names: list[str]) -> None:
    if new := [name for name in names if name not in _noticed]:
        _noticed.update(new)
        more = f" and {len(new) - _NAMES_SHOWN} more" if len(new) > _NAMES_SHOWN else ""
        logging.getLogger(__name__).warning(
            "No mesh for %s%s; each is drawn as a box of its size.",
            ", ".join(new[:_NAMES_SHOWN]),
            more,
        )
