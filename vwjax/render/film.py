"""The views of a batch of worlds through an episode, drawing only what changes.

Only the latest frames are held whole. Before a turn is drawn over them, the pixels that it will
replace are put aside, so an earlier turn is the latest with those patches put back. Copying five
720p views would take longer than drawing one edit.
"""

import functools
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from vwjax.render import native_call
from vwjax.render.backends import Backend
from vwjax.render.cameras import Cameras
from vwjax.render.draw import (
    DEFAULT_BUDGET,
    DEFAULT_LOOK,
    can_repaint,
    on_host,
    render,
    repaint,
)
from vwjax.render.look import Look
from vwjax.render.meshes import MeshTable
from vwjax.render.scene import Scene, scenes_of
from vwjax.sim.world import World, take

# Patches are carved from blocks large enough to get huge pages. On small pages, faulting the
# memory in takes as long as the drawing does.
_LEAST_BLOCK_BYTES = 2**25

_changed_rectangles = jax.jit(native_call.changed_rectangles, static_argnums=(3, 4))


class _Patches:
    """Rectangles of a batch's frames as they were, one after another in `pixels`."""

    def __init__(self, rectangles: np.ndarray) -> None:
        self.rectangles = rectangles  # [B, V, A, 4] left, right, top and bottom
        left, right, top, bottom = np.moveaxis(rectangles.astype(np.int64), -1, 0)
        sizes = 3 * (right - left) * (bottom - top)
        self.starts, self.size = sizes.cumsum().reshape(sizes.shape) - sizes, int(sizes.sum())
        self.pixels = np.empty(0, np.uint8)

    def put_back(self, index: int, frames: np.ndarray) -> None:
        places = zip(self.rectangles[index].tolist(), self.starts[index].tolist(), strict=True)
        for image, (rectangles, starts) in zip(frames, places, strict=True):
            for (left, right, top, bottom), start in zip(rectangles, starts, strict=True):
                area = image[top:bottom, left:right]
                area[:] = self.pixels[start : start + area.size].reshape(area.shape)


class Film:
    """The views of a batch of worlds over the turns of an episode. It redraws only what changes.

    Every frame is byte for byte what `render` draws. The bounds stay fixed.
    """

    def __init__(
        self,
        worlds: World,
        cameras: Cameras,
        meshes: MeshTable,
        *,
        size: tuple[int, int] = (1280, 720),
        look: Look = DEFAULT_LOOK,
        backend: Backend = "auto",
        memory_budget: int = DEFAULT_BUDGET,
        copies: ArrayLike | None = None,
    ) -> None:
        """Draws turn 0 of a batch. The arguments are those of `render`. With `copies`, world i of
        the film is `worlds[copies[i]]`, so that a group's first frame is drawn once."""
        self._size, self._look, self._meshes = size, look, meshes
        self._render = functools.partial(
            render, size=size, look=look, backend=backend, memory_budget=memory_budget
        )
        self._partial = can_repaint(backend, look)
        self._latest: Any = self._render(worlds, cameras, meshes)
        if copies is not None:
            worlds, cameras, self._latest = take(
                (worlds, cameras, self._latest), np.asarray(copies)
            )
        if not self._partial:
            self._latest = np.array(self._latest)
        self._worlds, self._cameras = worlds, cameras
        self._scenes = self._scenes_of(worlds)
        self._spare = np.empty(0, np.uint8)
        self._undo: list[_Patches] = []

    @property
    def turn(self) -> int:
        """The number of the latest turn. The first is 0."""
        return len(self._undo)

    def frames(self, index: int, turn: int | None = None) -> np.ndarray:
        """Returns a copy of world `index`'s views [V, H, W, 3] at `turn`, which by default is the
        latest."""
        if turn is not None and not 0 <= turn <= self.turn:
            raise IndexError(f"turn {turn} is not from 0 to {self.turn}")
        index = range(len(self._latest))[index]
        frames = np.asarray(self._latest)[index].copy()
        for patches in reversed(self._undo[self.turn if turn is None else turn :]):
            patches.put_back(index, frames)
        return frames

    def advance(
        self, worlds: World, meshes: MeshTable | None = None, cameras: Cameras | None = None
    ) -> None:
        """Draws the next turn. Pass `meshes` if the worlds now use assets that the table lacked,
        and `cameras` if any has moved."""
        if meshes is not None and meshes is not self._meshes:
            self._meshes = meshes
            self._scenes = self._scenes_of(self._worlds)
        self._cameras = cameras or self._cameras
        scenes = self._scenes_of(worlds)
        if worlds.capacity != self._worlds.capacity:  # nothing can be compared
            self._scenes = scenes.replace(view=scenes.view * np.nan)
        self._undo.append(self._repaint(scenes) if self._partial else self._redraw(worlds, scenes))
        self._worlds, self._scenes = worlds, scenes

    def _scenes_of(self, worlds: World) -> Scene:
        inputs = (worlds, self._cameras, self._meshes)
        return scenes_of(*(on_host(inputs) if self._partial else inputs), self._size[0], self._look)

    def _repaint(self, scenes: Scene) -> _Patches:
        meshes = on_host(self._meshes)
        rectangles: Any = np.array(_changed_rectangles(self._scenes, scenes, meshes, *self._size))
        has_moved = (np.asarray(self._scenes.view) != np.asarray(scenes.view)).any((2, 3, 4))
        rectangles[has_moved] = (0, self._size[0], 0, self._size[1]), (0, 0, 0, 0)
        patches = _Patches(rectangles)
        if len(self._spare) < patches.size:
            self._spare = np.empty(max(patches.size, _LEAST_BLOCK_BYTES), np.uint8)
        patches.pixels, self._spare = np.split(self._spare, [patches.size])
        native_call.cut_out(
            np.asarray(self._latest), patches.rectangles, patches.starts, patches.pixels
        )
        self._latest = repaint(self._latest, scenes, meshes, rectangles, self._look)
        jax.block_until_ready(self._latest)
        return patches

    def _redraw(self, worlds: World, scenes: Scene) -> _Patches:
        """Draws the changed worlds in full, in a batch of one of a few sizes."""
        differs = jax.tree.map(
            lambda a, b: (a != b).reshape(len(a), -1).any(1), self._scenes, scenes
        )
        changed = np.flatnonzero(np.any(jax.tree.leaves(differs), axis=0))
        whole = np.zeros((*self._latest.shape[:2], 1, 4), np.int32)
        whole[changed] = (0, self._size[0], 0, self._size[1])
        patches = _Patches(whole)
        patches.pixels = self._latest[changed].ravel()
        if len(changed):
            padded = np.resize(
                changed, min(1 << (len(changed) - 1).bit_length(), len(self._latest))
            )
            drawn = self._render(*take((worlds, self._cameras), padded), self._meshes)
            self._latest[changed] = np.asarray(drawn)[: len(changed)]
        return patches
