"""Draws and verifies lists of objects, so that a draft can be held to what it promises."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vwjax.data import maps
from vwjax.data.catalog import Catalog
from vwjax.data.datasets.records import ground_and_sky
from vwjax.data.hard.puzzle import Brief, Puzzle
from vwjax.data.library import Library
from vwjax.data.worlds.site import Thing, map_of
from vwjax.data.worlds.visibility import layers_on_cpu
from vwjax.data.writing.wishes import UnmetError
from vwjax.render.cameras import fit_cameras, turned_camera
from vwjax.render.ground_marks import marked_pixels
from vwjax.render.look import GROUND_ID
from vwjax.sim.world import World

_LEAST_CHANGE = 40  # in a channel, for a pixel to differ
_LEAST_SHOWN = 0.7  # of a mark


def flat_map(things: Sequence[Thing], side: float) -> maps.Map:
    return map_of(side, "grass") | {"scene": {"objects": [each.element() for each in things]}}


def world_of(things: Sequence[Thing], side: float, library: Library) -> World:
    return maps.read_world(flat_map(things, side), Catalog(library, {}, False), 1.0)


class Sight:
    """Measures what a puzzle's first images show, in pixels of the one that shows most."""

    def __init__(self, puzzle: Puzzle, library: Library, size: tuple[int, int]) -> None:
        self._puzzle, self._library, self._size = puzzle, library, size
        focus: Any = ground_and_sky(world_of(puzzle.start, puzzle.side, library))
        self._cameras = fit_cameras(focus[0], focus[1], size)
        if turned := puzzle.goal.get("turned"):
            self._cameras = turned_camera(focus, turned, size)

    def layers(self, things: Sequence[Thing]) -> Any:
        world = world_of(things, self._puzzle.side, self._library)
        return layers_on_cpu(world, self._cameras, self._library, self._size)

    def pixels(self, things: Sequence[Thing]) -> dict[Thing, int]:
        shown = np.asarray(self.layers(things).instance)
        counts = [np.bincount(each[each > 0], minlength=len(things) + 1) for each in shown]
        return dict(zip(things, np.max(counts, axis=0)[1:].tolist(), strict=True))

    def difference(self, layers: Any, things: Sequence[Thing]) -> int:
        """Counts the pixels in which a world differs from one that was drawn."""
        first, second = np.asarray(layers.colour), np.asarray(self.layers(things).colour)
        change = np.maximum(first, second) - np.minimum(first, second) >= _LEAST_CHANGE
        return int((change[..., 0] | change[..., 1] | change[..., 2]).sum((1, 2)).max())

    def shows_marks(self) -> bool:
        """Whether some image shows most of each mark, with no object or other mark over it."""
        covered = marked_pixels(self._puzzle.marks, self._cameras, self._size)
        is_bare = np.asarray(self.layers(self._puzzle.start).instance) <= GROUND_ID
        shown = (covered & is_bare & (covered.sum(0) == 1)).sum((2, 3))
        return bool((shown > _LEAST_SHOWN * covered.sum((2, 3))).any(-1).all())


def check_seen(brief: Brief, puzzle: Puzzle, things: Sequence[Thing], least_pixels: int) -> None:
    """Raises `UnmetError` unless some image shows so many pixels of each object."""
    pixels = Sight(puzzle, brief.picker.library, brief.view_size).pixels(things)
    if min(pixels.values()) < least_pixels:
        raise UnmetError
