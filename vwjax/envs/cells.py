"""The cells of a view: the place on the ground that each shows, and the object.

Cells are numbered along the picture's rows, from its top left corner.
"""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from vwjax.render.cameras import SENSOR_MM, Cameras, view_matrices
from vwjax.sim.control import scan
from vwjax.sim.world import World

NO_SLOT = -1


class Grid(struct.PyTreeNode, kw_only=True):
    """A square grid of cells over one camera's picture."""

    eye: jax.Array  # [3]
    axes: jax.Array  # [3, 3] one cell to the right, one cell down, and the picture's middle
    across: int = struct.field(pytree_node=False)

    @classmethod
    def over(cls, camera: Cameras, size: tuple[int, int], across: int) -> "Grid":
        width = SENSOR_MM / camera.lens / across  # of a cell, at a depth of one metre
        lengths = jnp.array([width, width * size[1] / size[0], 1])
        axes = view_matrices(camera)[0, :, :3] * lengths[:, None]
        return cls(eye=camera.eye[0], axes=axes, across=across)

    def point(self, cell: jax.Array, height: jax.Array | float) -> tuple[jax.Array, jax.Array]:
        """Returns the x and y at which the ray through a cell's middle is at a height."""
        row, column = (each + 0.5 - self.across / 2 for each in jnp.divmod(cell, self.across))
        x, y, z = (column * right + row * down + ahead for right, down, ahead in self.axes.T)
        depth = (height - self.eye[2]) / z
        return self.eye[0] + depth * x, self.eye[1] + depth * y

    def nearest(self, cell: jax.Array, world: World) -> tuple[jax.Array, jax.Array]:
        """Returns the slot of the object that a cell shows, and the square of the metres by which
        the cell's ray misses its middle. The slot is `NO_SLOT` if no footprint's circle reaches
        into the cell."""
        half_a_cell = self.eye[2] * jnp.linalg.norm(self.axes[:2]) / 2
        reaches = (jnp.hypot(world.size[:, 0], world.size[:, 1]) / 2 + half_a_cell) ** 2
        middles = world.position.at[:, 2].add(world.size[:, 2] / 2)
        ground, raised = self.point(cell, 0), self.point(cell, 1)

        # On a CPU this loop is many times faster than an `argmin` over the slots.
        def nearer(best: tuple[jax.Array, jax.Array], slot: jax.Array) -> tuple[Any, None]:
            middle, rays = middles[slot], zip(ground, raised, strict=True)
            gap = sum((a + middle[2] * (b - a) - middle[n]) ** 2 for n, (a, b) in enumerate(rays))
            wins = world.active[slot] & (gap <= reaches[slot]) & (gap < best[1])
            return (jnp.where(wins, slot, best[0]), jnp.where(wins, gap, best[1])), None

        none = jnp.full(jnp.shape(cell), NO_SLOT), jnp.full(jnp.shape(cell), jnp.inf)
        return scan(nearer, none, jnp.arange(world.capacity))[0]
