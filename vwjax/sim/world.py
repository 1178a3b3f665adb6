"""The world state.

Shapes stay static because a world has a fixed number of slots and a mask. Functions are written
for one world, and `vmap` batches them. Axes: N slots, E edits, C criteria, B worlds.

The frame is VWE-Bench's: metres, z up, left-handed. From the front camera +x is right and +y
comes toward the viewer. Angles are degrees, and positive yaw is clockwise from above.
"""

import enum
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import chex
import jax
import numpy as np
from flax import struct
from numpy.typing import ArrayLike

from vwjax.sim.plan_view import plans_html
from vwjax.sim.shapes import ShapeStore

Tree = TypeVar("Tree")

MAX_MAGNITUDE = 1e12  # of any number in a world; its cube, a volume, still fits float32
NO_ASSET = -1


class Exempt(enum.IntEnum):
    """Bits of `World.exempt`: the `strict` checks that an asset's category is spared."""

    COLLISION = 1  # alone it marks terrain, which is spared only while it is flat
    SUPPORT = 2


class Mark(enum.IntEnum):
    """Bits of `World.marks`: what the `vwe` rules read from how an element was written."""

    EFFECT = 1 << 0
    FLYING = 1 << 1
    AQUATIC = 1 << 2
    TERRAIN = 1 << 3
    EXTRA_TERRAIN = 1 << 4
    HANGING = 1 << 5
    HAS_ROTATE = 1 << 6
    NESTED_POS = 1 << 7  # `pos` is a list of lists, which those rules take for a scatter
    TALL_SCATTER = 1 << 8  # the second corner is above 5 m
    SPELLING = 0b111111 << 9  # for each coordinate: written as an integer; written as -0.0


class World(struct.PyTreeNode, kw_only=True):
    """The state of one world, or of a batch of worlds along leading axes.

    A world has N slots, each of which may hold an object or a scatter rule. Where `active` is
    false, a slot's other fields mean nothing. Use `replace` to get a changed copy.
    """

    active: jax.Array  # [N] bool
    instance_id: jax.Array  # [N] int32, stable and never reused
    name: jax.Array  # [N] int32, equal for equal names
    asset: jax.Array  # [N] int32 index into the library, or NO_ASSET
    position: jax.Array  # [N, 3] bottom centre; a scatter rule's first corner
    rotation: jax.Array  # [N, 3] Euler angles, R = Rz Ry Rx
    size: jax.Array  # [N, 3] true full size; a scatter rule's second corner less its first
    scatter: jax.Array  # [N] int32: 0 for an object, and otherwise equal for equal rules
    exempt: jax.Array  # [N] int32 of `Exempt`
    # Only the `vwe` rules read these three.
    extend: jax.Array  # [N, 3] `Extend` as written
    marks: jax.Array  # [N] int32 of `Mark`
    order: jax.Array  # [N] int32 place in the map

    bounds: jax.Array  # [2, 3] lowest and highest corner; infinite where the map gives none
    next_id: jax.Array  # [] int32
    # Its library's shapes, which are not traced. Without them every object is judged as a box.
    shapes: ShapeStore | None = struct.field(pytree_node=False, default=None, repr=False)

    @property
    def capacity(self) -> int:
        """The number of slots, N."""
        return self.active.shape[-1]

    def _repr_html_(self) -> str:
        return plans_html(self)


_SLOT_FIELDS: dict[str, tuple[tuple[int, ...], type]] = {
    "active": ((), np.bool_),
    **dict.fromkeys(("position", "rotation", "size", "extend"), ((3,), np.float64)),
    **dict.fromkeys(
        ("instance_id", "name", "asset", "scatter", "exempt", "marks", "order"), ((), np.int32)
    ),
}


def world_from_rows(
    rows: Sequence[Mapping[str, object]], bounds: ArrayLike, shapes: ShapeStore | None = None
) -> World:
    """Builds a float64 world on the host. Each row gives all the fields of one slot."""
    fields: dict[str, Any] = {
        field: np.array([row[field] for row in rows], dtype).reshape(len(rows), *shape)
        for field, (shape, dtype) in _SLOT_FIELDS.items()
    }
    fields["next_id"] = np.int32(fields["instance_id"].max(initial=0) + 1)
    fields["bounds"] = np.array(bounds, np.float64)
    return World(**fields, shapes=shapes)


def drawn_assets(world: World) -> jax.Array:
    """Returns the asset [..., N] whose mesh each object has. One with no asset id has that of the
    library's asset of its name."""
    return world.asset + (world.asset == NO_ASSET) * (world.name - NO_ASSET)


def check_world(world: World, batch_axes: int) -> None:
    """Raises `AssertionError` unless it has this many batch axes, and its fields' shapes agree."""
    hint = "Pass one world to step and verify, and a batch from stack_worlds to the others."
    chex.assert_rank(world.active, batch_axes + 1, custom_message=hint)
    chex.assert_shape([world.position, world.rotation, world.size], (*world.active.shape, 3))


def capacity_for(objects: int) -> int:
    """Returns the smallest capacity bucket that holds `objects`: 8, 12, 16, 20, 24, 28, 32, 40, 48
    and so on."""
    granule = max(4, 1 << max(objects.bit_length() - 3, 0))
    return max(8, -(-objects // granule) * granule)


def stack_padded(arrays: Sequence[jax.Array | np.ndarray], length: int) -> np.ndarray:
    """Stacks host arrays, zero-padding the first axis of each to `length`."""
    first = np.asarray(arrays[0])
    stacked = np.zeros((len(arrays), length, *first.shape[1:]), first.dtype)
    for row, array in zip(stacked, arrays, strict=True):
        row[: len(array)] = array
    return stacked


def stack_worlds(worlds: Sequence[World], *, room: int = 0) -> World:
    """Pads worlds to one capacity, and stacks them into a batch on the host.

    Args:
        worlds: Single worlds of one library, which may differ in capacity.
        room: The least number of slots to add to the largest world, for objects that edits will
            add.

    Returns:
        A batch of shape [B, N], where N is the smallest capacity bucket that fits.
    """
    if len(stores := {world.shapes for world in worlds} - {None}) > 1:
        raise ValueError("worlds in one batch must share a library")
    capacity = capacity_for(max(world.capacity for world in worlds) + room)
    fields: dict[str, Any] = {
        field: stack_padded([getattr(world, field) for world in worlds], capacity)
        for field in _SLOT_FIELDS
    }
    for field in ("bounds", "next_id"):
        fields[field] = np.stack([getattr(world, field) for world in worlds])
    return World(**fields, shapes=next(iter(stores), None))


def take(tree: Tree, index: Any) -> Tree:
    """Indexes the leading axis of every array in a pytree."""
    return jax.tree.map(lambda array: array[index], tree)


def unstack(tree: Tree) -> list[Tree]:
    """Splits a batch on the host into a list of its members."""
    leaves, structure = jax.tree.flatten(tree)
    return [jax.tree.unflatten(structure, row) for row in zip(*leaves, strict=True)]


def take_slots(world: World, slots: np.ndarray | jax.Array) -> World:
    """Returns a single world that has only these slots."""
    return world.replace(**{field: getattr(world, field)[slots] for field in _SLOT_FIELDS})


def reset(key: jax.Array, seed_worlds: World) -> World:
    """Draws one world at random. It is pure, so it works under `jit` and `vmap`.

    Args:
        key: A JAX random key.
        seed_worlds: A batch [B, N] to draw from, as `stack_worlds` makes it.

    Returns:
        A single world with N slots.
    """
    check_world(seed_worlds, batch_axes=1)
    index = jax.random.randint(key, (), 0, seed_worlds.active.shape[0])
    return take(jax.tree.map(jax.numpy.asarray, seed_worlds), index)
