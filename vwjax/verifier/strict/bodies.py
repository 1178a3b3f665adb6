"""The fields of objects that physics reads, and the first pass, which finds those that are close.

Axes: B worlds, N slots, K pairs.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from flax import struct

from vwjax.sim.shapes import BOX, ShapeTable
from vwjax.sim.world import Exempt, World, drawn_assets
from vwjax.verifier.blocks import in_blocks
from vwjax.verifier.loops import rarely
from vwjax.verifier.rules import StrictRules
from vwjax.verifier.strict.boxes import boxes_of

State = TypeVar("State")

_ROUNDING = 1.001
_COMPARISONS_AT_ONCE = 2**19


class Bodies(struct.PyTreeNode, kw_only=True):
    """Objects along any leading axes. All fields but `shape` are as in `World`."""

    active: jax.Array
    position: jax.Array
    rotation: jax.Array
    size: jax.Array
    scatter: jax.Array
    exempt: jax.Array
    shape: jax.Array  # int32 row of the `ShapeTable`

    @property
    def has_shape(self) -> jax.Array:
        return self.shape != BOX

    @property
    def is_terrain(self) -> jax.Array:
        return self.exempt == Exempt.COLLISION

    @property
    def bears_weight(self) -> jax.Array:
        return self.active & (self.scatter == 0) & ((self.exempt & Exempt.SUPPORT) == 0)


def bodies_of(world: World, shapes: ShapeTable) -> Bodies:
    """Returns the fields of a world that the physical checks read. A scatter rule has no shape,
    since only its region is judged."""
    shared = ("active", "position", "rotation", "size", "scatter", "exempt")
    shape = jnp.where(world.scatter == 0, shapes.rows(drawn_assets(world)), BOX)
    return Bodies(**{name: getattr(world, name) for name in shared}, shape=shape)


def flattened(bodies: Bodies) -> Bodies:
    """Turns a batch [B, N] into one list [B * N]."""
    return jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), bodies)


def is_upright(bodies: Bodies | World) -> jax.Array:
    rotation = bodies.rotation
    return (rotation[..., 0] == 0) & (rotation[..., 1] == 0) & (bodies.scatter == 0)


def bottoms_and_tops(bodies: Bodies | World) -> tuple[jax.Array, jax.Array]:
    """Returns the heights of each box's bottom and top, as `boxes_of` would. It computes no sine or
    cosine unless something is tilted or is a scatter rule."""
    z, half = bodies.position[..., 2], bodies.size[..., 2] / 2
    upright = z + (half - jnp.abs(half)), z + (half + jnp.abs(half))
    is_needed = (bodies.active & ~is_upright(bodies)).any()
    return rarely(is_needed, lambda: ((boxes := boxes_of(bodies)).bottom, boxes.top), upright)


def is_solid(bodies: Bodies, height: Any, rules: StrictRules) -> Any:
    """Returns a mask of the objects that can collide, given the heights of their boxes. Terrain
    can unless it is flat or has no mesh."""
    is_landform = bodies.is_terrain & bodies.has_shape
    is_landform &= height > rules.flat_height + rules.allowance
    is_spared = ((bodies.exempt & Exempt.COLLISION) != 0) & ~is_landform
    return bodies.active & (bodies.scatter == 0) & ~is_spared


def footprint_radius(bodies: Bodies) -> jax.Array:
    """Returns the radius of a circle around each object's position that holds its footprint."""
    length, width, height = (jnp.abs(bodies.size[..., axis]) for axis in range(3))
    upright = jnp.sqrt(length**2 + width**2) / 2
    return _ROUNDING * jnp.where(is_upright(bodies), upright, 2 * (length + width + height))


def for_close_pairs(
    bodies: Bodies,
    radius: jax.Array,  # [B, N]
    subjects: jax.Array,  # [B, N] bool
    others: jax.Array,  # [B, N] bool
    size: int,
    body: Callable[[jax.Array, jax.Array, jax.Array, State], State],
    state: State,
) -> State:
    """Visits each subject with each of the others of its world whose circle meets its own. Two
    objects that are both subjects are visited once.

    `body(first, second, is_real, state)` takes about `size` pairs, as indices [K] into
    `flattened(bodies)`. A box needs sines and cosines, so one is made only for these.
    """
    slots = bodies.active.shape[1]
    x, y, numbers = bodies.position[..., 0], bodies.position[..., 1], jnp.arange(slots)

    def visit_subjects(firsts: jax.Array, is_real: jax.Array, state: State) -> State:
        world, slot = firsts // slots, firsts % slots
        dx, dy = (each[world] - each[world, slot, None] for each in (x, y))
        is_close = dx**2 + dy**2 <= (radius[world] + radius[world, slot, None]) ** 2
        is_close &= others[world] & (~subjects[world] | (numbers > slot[:, None]))

        def visit_pairs(pairs: jax.Array, is_real: jax.Array, state: State) -> State:
            row = pairs // slots
            return body(firsts[row], world[row] * slots + pairs % slots, is_real, state)

        return in_blocks(is_close & is_real[:, None], size, visit_pairs, state)

    return in_blocks(subjects, max(_COMPARISONS_AT_ONCE // slots, 1), visit_subjects, state)
