"""Edits, and the step that applies a turn of them. A short turn is padded with no-ops."""

import enum
from collections.abc import Sequence
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import ArrayLike

from vwjax.sim.world import MAX_MAGNITUDE, NO_ASSET, Mark, World, check_world

Vector = ArrayLike | Sequence[ArrayLike]  # x, y and z


class Op(enum.IntEnum):
    """The kind of an edit. `NONE` pads a turn, and changes nothing."""

    NONE = 0
    ADD = 1
    DELETE = 2
    ROTATE = 3
    TRANSLATE = 4


class Status(enum.IntEnum):
    """What became of an edit. Any value but `DONE` means that the world is unchanged."""

    DONE = 0
    UNKNOWN_ID = 1
    NOT_ALLOWED = 2  # adding an asset that is not on offer, or moving or turning a scatter rule
    WORLD_FULL = 3
    NOT_FINITE = 4  # or past `MAX_MAGNITUDE`


_NUMBERS = frozenset((int, float))


def _array(value: object, dtype: type) -> Any:
    """Converts a value to an array. Traced values stay traced, and the rest stay on the host."""
    leaves = value if type(value) is tuple else (value,)
    is_plain = _NUMBERS.issuperset(map(type, leaves))  # far quicker, and true of most tool calls
    if not is_plain and any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(value)):
        return jnp.asarray(value, jax.dtypes.canonicalize_dtype(dtype))
    return np.asarray(value, dtype)


class Edit(struct.PyTreeNode, kw_only=True):
    """One edit, or several along leading axes.

    Make edits with `add`, `delete`, `rotate` and `translate`, which also work under `jit`.
    """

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
    def of(cls, op: Op, **given: object) -> "Edit":
        """Returns an edit of kind `op` with the given fields. The other fields are zero."""
        arrays = {key: _array(value, getattr(_NO_EDIT, key).dtype) for key, value in given.items()}
        arrays["op"] = np.asarray(op, np.int32)
        return Edit(**vars(_NO_EDIT) | arrays)

    @classmethod
    def add(cls, asset: ArrayLike, position: Vector, size: Vector, yaw: ArrayLike = 0.0) -> "Edit":
        """Returns an edit that adds an object.

        `Case.add_edit` does the same by name, and also gives the object its category's exemptions.

        Args:
            asset: The asset's index in the library.
            position: [3] The centre of the object's base, in metres.
            size: [3] Its full size along x, y and z, in metres.
            yaw: Its angle in degrees, clockwise from above.
        """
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
    def delete(cls, instance_id: ArrayLike) -> "Edit":
        """Returns an edit that deletes the object with this instance id."""
        return cls.of(Op.DELETE, target=instance_id)

    @classmethod
    def rotate(cls, instance_id: ArrayLike, degrees: ArrayLike) -> "Edit":
        """Returns an edit that turns an object about z by `degrees`, clockwise from above."""
        return cls.of(Op.ROTATE, target=instance_id, rotation=(0.0, 0.0, degrees))

    @classmethod
    def translate(cls, instance_id: ArrayLike, offset: Vector) -> "Edit":
        """Returns an edit that moves an object by `offset` [3], in metres."""
        return cls.of(Op.TRANSLATE, target=instance_id, position=offset)

    @classmethod
    def stack(cls, turns: Sequence[Sequence["Edit"]], length: int | None = None) -> "Edit":
        """Batches one turn of edits for each world, on the host.

        Args:
            turns: For each of B worlds, its edits in order.
            length: The number of edits E that every turn is padded to. By default it is the longest
                turn's.

        Returns:
            Edits of shape [B, E].
        """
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
    """Applies edits to one world. It is pure, so it works under `jit`, `vmap` and `scan`.

    Args:
        world: A single world, with no batch axis.
        edits: One edit, or [E] edits to apply in order.

    Returns:
        The new world, and the `Status` of each edit, as int32 of shape [] or [E]. A failed edit
            changes nothing.
    """
    check_world(world, batch_axes=0)
    chex.assert_rank(edits.op, {0, 1})
    chex.assert_shape([edits.position, edits.rotation, edits.size], (*jnp.shape(edits.op), 3))
    world = jax.tree.map(jnp.asarray, world)
    if jnp.ndim(edits.op) == 0:
        return _apply(world, edits)
    return jax.lax.scan(_apply, world, edits)


@jax.jit
@jax.named_scope("step")
def step_batch(
    worlds: World, edits: Edit, limits: jax.Array | np.ndarray | None = None
) -> tuple[World, jax.Array]:
    """Applies edits [B, E] to a batch of worlds as `vmap(step)` would, but skips trailing padding.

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

    def put(field: jax.Array, when: jax.Array, value: ArrayLike) -> jax.Array:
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
