"""Maps of a plot with one bit for each cell, so that a whole row takes a few operations.

A map is [G, W] uint32: G rows along y, each of G cells in W words. Axes: N boxes.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from vwjax.sim.control import while_loop
from vwjax.verifier.footprints import Points, as_column, grown
from vwjax.verifier.strict.boxes import Box

_WORD = 32
_FULL = np.uint32(2**_WORD - 1)
_WIDEST_CELL, _CELLS = 0.75, (64, 128, 256, 512)


def cells_for(side: float) -> int:
    """Returns the number of cells along a plot's side. It depends on nothing else, so that a world
    gets one score in any batch."""
    return next((count for count in _CELLS if side <= count * _WIDEST_CELL), _CELLS[-1])


@dataclass(frozen=True)
class Grid:
    low: jax.Array  # [2] the plot's corners
    high: jax.Array  # [2]
    cells: int

    @property
    def step(self) -> jax.Array:
        """The sides [2] of a cell, in metres."""
        return (self.high - self.low) / self.cells

    @property
    def border(self) -> jax.Array:
        """A map of the outermost cells."""
        marked = np.pad(np.zeros((self.cells - 2,) * 2, bool), 1, constant_values=True)
        return jnp.asarray(np.packbits(marked, -1, bitorder="little").view("<u4"))

    def area(self, marked: jax.Array) -> jax.Array:
        return jax.lax.population_count(marked).sum((-2, -1)) * self.step.prod()

    def beyond(self, points: Points) -> jax.Array:
        """Returns how far points are past the plot's edge, which is negative within it."""
        x, y = points
        (left, back), (right, front) = self.low, self.high
        return jnp.maximum(jnp.maximum(left - x, x - right), jnp.maximum(back - y, y - front))

    def at(self, marked: jax.Array, points: Points) -> jax.Array:
        """Returns whether each point is on a marked cell. Off the plot, none is."""
        column, row = (
            ((each - low) / step).astype(jnp.int32).clip(0, self.cells - 1)
            for each, low, step in zip(points, self.low, self.step, strict=True)
        )
        bits = marked[row, column // _WORD] >> (column % _WORD).astype(jnp.uint32)
        return (bits & 1 != 0) & (self.beyond(points) <= 0)

    def footprints(self, boxes: Box) -> jax.Array:
        """Returns a map [N, G, W] of the cells whose centres are in each box's footprint."""
        box = as_column(boxes)
        y = self.low[1] + (jnp.arange(self.cells) + 0.5) * self.step[1] - box.y  # [N, G]
        starts, ends = [], []
        for slope, offset, half in (
            (box.cos, box.sin * y, box.half_x),
            (-box.sin, box.cos * y, box.half_y),
        ):
            inverse = 1 / jnp.where(jnp.abs(slope) < 1e-6, 1e-6, slope)
            starts.append(-offset * inverse - half * jnp.abs(inverse))
            ends.append(-offset * inverse + half * jnp.abs(inverse))

        def cells_before(x: jax.Array) -> jax.Array:
            column = jnp.ceil((box.x + x - self.low[0]) / self.step[0] - 0.5).clip(0, self.cells)
            count = column.astype(jnp.int32)[..., None] - np.arange(0, self.cells, _WORD)
            return ~(_FULL << count.clip(0, _WORD).astype(jnp.uint32))

        return cells_before(jnp.minimum(*ends)) & ~cells_before(jnp.maximum(*starts))

    def unbroken(self, boxes: Box) -> Box:
        """Thickens boxes until nothing can slip through their cells."""
        least = 0.55 * self.step.max()
        return grown(boxes, (least - jnp.minimum(boxes.half_x, boxes.half_y)).clip(0))


def union(maps: jax.Array, chosen: jax.Array) -> jax.Array:
    """Returns the cells that any of the chosen [N] maps [N, G, W] marks."""
    kept = jnp.where(chosen[:, None, None], maps, np.uint32(0))
    return jax.lax.reduce(kept, np.uint32(0), jax.lax.bitwise_or, (0,))


def spread(marked: jax.Array) -> jax.Array:
    """Marks the four neighbours of each marked cell too. It takes maps with any leading axes."""
    padded = jnp.pad(marked, [(0, 0)] * (marked.ndim - 2) + [(1, 1)] * 2)
    carried = padded[..., 1:-1, :-2] >> (_WORD - 1) | padded[..., 1:-1, 2:] << (_WORD - 1)
    rows = padded[..., :-2, 1:-1] | padded[..., 2:, 1:-1]
    return marked | marked << 1 | marked >> 1 | carried | rows


def flood(starts: jax.Array, passable: jax.Array) -> jax.Array:
    """Returns the passable cells that can be reached from those of `starts`."""

    def widen(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        wider = spread(spread(state[0]) & passable) & passable
        return wider, (wider != state[0]).any()

    return while_loop(lambda state: state[1], widen, (starts & passable, jnp.bool_(True)))[0]
