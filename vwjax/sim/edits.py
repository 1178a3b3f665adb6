"""Edits, and the step that applies a turn of them. A short turn is padded with no-ops."""

import enum
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from vwjax.sim.world import MAX_MAGNITUDE, NO_ASSET, Mark, World


class Op(enum.IntEnum):
    NONE = 0
    ADD = 1
    DELETE = 2
    ROTATE = 3
    TRANSLATE = 4


class Status(enum.IntEnum):
    DONE = 0
    UNKNOWN_ID = 1
    NOT_ALLOWED = 2  # adding an asset that is not on offer, or moving or turning a scatter rule
    WORLD_FULL = 3
    NOT_FINITE = 4  # or past `MAX_MAGNITUDE`


_NUMBERS = frozenset((int, float))


def _array(value: Any, dtype: type) -> Any:
    """Leaves traced values alone, and keeps the rest on the host, strongly typed."""
    leaves = value if type(value) is tuple else (value,)
    is_plain = _NUMBERS.issuperset(map(type, leaves))  # far quicker, and true of most tool calls
    if not is_plain and any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(value)):
        return jnp.asarray(value, jax.dtypes.canonicalize_dtype(dtype))
    return np.asarray(value, dtype)


class Edit(struct.PyTreeNode, kw_only=True):
    """One edit, or several along leading axes. The constructors also work under `jit`."""

    op: jax.Array  # [] int32 of `Op`
    target: jax.Array  # [] int32 instance id
    position: jax.Array  # [3] where to add, or the offset to move by
    rotation: jax.Array  # [3] the new object's angles, or the angles to turn by
    # The rest describes an added object, as in `World`.
    size: jax.Array
    extend: jax.Array
    name: jax.Array
    asset: jax.Array
    exempt: jax.Array
    marks: jax.Array

    @classmethod
    def of(cls, op: Op, **given: Any) -> "Edit":
        arrays = {key: _array(value, getattr(_NO_EDIT, key).dtype) for key, value in given.items()}
        arrays["op"] = np.asarray(op, np.int32)
        return Edit(**vars(_NO_EDIT) | arrays)

    @classmethod
    def add(cls, asset: Any, position: Any, size: Any, yaw: Any = 0.0) -> "Edit":
        """Adds library asset number `asset`. `Case.add_edit` does so by name, exemptions too."""
        return cls.of(
            Op.ADD,
            asset=asset,
            name=asset,
            position=position,
            rotation=(0.0, 0.0, yaw),
            size=size,
            extend=size,
            marks=Mark.HAS_ROTATE,
        )

    @classmethod
    def delete(cls, instance_id: Any) -> "Edit":
        return cls.of(Op.DELETE, target=instance_id)

    @classmethod
    def rotate(cls, instance_id: Any, degrees: Any) -> "Edit":
        """Turns an object about z, clockwise from above."""
        return cls.of(Op.ROTATE, target=instance_id, rotation=(0.0, 0.0, degrees))

    @classmethod
    def translate(cls, instance_id: Any, offset: Any) -> "Edit":
        return cls.of(Op.TRANSLATE, target=instance_id, position=offset)

    @classmethod
    def stack(cls, turns: Sequence[Sequence["Edit"]], length: int | None = None) -> "Edit":
        """Batches one turn a world into [B, E] on the host, padding with no-ops."""
        if length is None:
            length = max(1, *map(len, turns))
        edits = [edit for turn in turns for edit in turn]
        used = np.arange(length) < np.array([len(turn) for turn in turns])[:, None]

        def column(blank: np.ndarray, *values: np.ndarray) -> np.ndarray:
            stacked = np.full((*used.shape, *blank.shape), blank)
            stacked[used] = np.reshape(values, (len(values), *blank.shape))
            return stacked

        return jax.tree.map(column, _NO_EDIT, *edits)


_ZERO: Any = np.zeros((), np.int32)
_ORIGIN: Any = np.zeros(3)
_NO_EDIT = Edit(
    **dict.fromkeys(("op", "target", "name", "asset", "exempt", "marks"), _ZERO),
    **dict.fromkeys(("position", "rotation", "size", "extend"), _ORIGIN),
)


@jax.named_scope("step")
def step(world: World, edits: Edit) -> tuple[World, jax.Array]:
    """Applies one edit, or [E] edits in order, to one world.

    Returns the new world and each edit's `Status`. A failed edit changes nothing.
    """
    world = jax.tree.map(jnp.asarray, world)
    if jnp.ndim(edits.op) == 0:
        return _apply(world, edits)
    return jax.lax.scan(_apply, world, edits)


@jax.jit
@jax.named_scope("step")
def step_batch(
    worlds: World, edits: Edit, limits: jax.Array | np.ndarray | None = None
) -> tuple[World, jax.Array]:
    """As `vmap(step)` for edits [B, E], without the work of padding that every turn ends in.

    A world is full once it holds `limits` [B] objects, or by default once it has no free slot.
    """

    def apply(index: jax.Array, state: tuple[World, jax.Array]) -> tuple[World, jax.Array]:
        edit = jax.tree.map(lambda x: x[:, index], edits)
        worlds, status = jax.vmap(_apply)(state[0], edit, limits)
        return worlds, state[1].at[:, index].set(status)

    longest = jnp.where(edits.op != Op.NONE, jnp.arange(edits.op.shape[1]) + 1, 0).max()
    return jax.lax.fori_loop(0, longest, apply, (worlds, jnp.full_like(edits.op, Status.DONE)))


def _apply(
    world: World, edit: Edit, limit: jax.Array | np.ndarray | None = None
) -> tuple[World, jax.Array]:
    adds, deletes = edit.op == Op.ADD, edit.op == Op.DELETE
    rotates, translates = edit.op == Op.ROTATE, edit.op == Op.TRANSLATE
    free = ~world.active if limit is None else ~world.active & (world.active.sum() < limit)
    usable = jnp.where(adds, free, world.active & (world.instance_id == edit.target))
    slot = jnp.argmax(usable)

    dtype = world.position.dtype
    position = jnp.where(adds, 0, world.position[slot]) + jnp.asarray(edit.position, dtype)
    rotation = jnp.where(adds, 0, world.rotation[slot]) + jnp.asarray(edit.rotation, dtype)
    size = jnp.asarray(edit.size, dtype)
    rotation = rotation.at[2].set(rotation[2] % 360)
    numbers = jnp.stack([position, rotation, size])
    forbidden = jnp.where(
        adds,
        (edit.asset <= NO_ASSET) | (size < 0).any(),
        ~deletes & ((world.scatter[slot] != 0) | ~(rotates | translates)),
    )
    checks = [
        (edit.op == Op.NONE, Status.DONE),
        (~adds & ~usable.any(), Status.UNKNOWN_ID),
        (forbidden, Status.NOT_ALLOWED),
        (~(jnp.abs(numbers) <= MAX_MAGNITUDE).all(), Status.NOT_FINITE),
        (~usable.any(), Status.WORLD_FULL),
    ]
    status = jnp.select([c for c, _ in checks], [jnp.int32(s) for _, s in checks], Status.DONE)
    done = (status == Status.DONE) & (edit.op != Op.NONE)

    def put(field: jax.Array, when: jax.Array, value: Any) -> jax.Array:
        return field.at[slot].set(jnp.where(done & when, value, field[slot]).astype(field.dtype))

    marks = world.marks[slot]
    marks = jnp.where(rotates, marks | Mark.HAS_ROTATE, marks & ~Mark.SPELLING)
    return world.replace(
        active=put(world.active, adds | deletes, adds),
        position=put(world.position, adds | translates, position),
        rotation=put(world.rotation, adds | rotates, rotation),
        marks=put(world.marks, ~deletes, jnp.where(adds, edit.marks, marks)),
        instance_id=put(world.instance_id, adds, world.next_id),
        order=put(world.order, adds, world.order.max() + 1),
        name=put(world.name, adds, edit.name),
        asset=put(world.asset, adds, edit.asset),
        size=put(world.size, adds, size),
        extend=put(world.extend, adds, edit.extend),
        exempt=put(world.exempt, adds, edit.exempt),
        scatter=put(world.scatter, adds, 0),
        next_id=world.next_id + (done & adds),
    ), status
