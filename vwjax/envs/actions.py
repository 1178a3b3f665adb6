"""An action, which ones are legal, and the edit that it stands for."""

import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike

from vwjax.sim.edits import Edit, Op, Vector
from vwjax.sim.world import NO_ASSET, World, take

_NO_ID = -1


class Action(struct.PyTreeNode, kw_only=True):
    """One edit, or `Op.NONE` to finish the episode. The fields that its `op` does not use are
    ignored."""

    op: jax.Array  # [] int32 of `Op`
    slot: jax.Array  # [] int32: the object to delete, rotate or translate
    offer: jax.Array  # [] int32: which of the K assets on offer to add
    vector: jax.Array  # [3] where to add, or the offset to move by, in metres
    degrees: jax.Array  # [] the new object's yaw, or the angle to turn by, clockwise from above

    @classmethod
    def of(
        cls,
        op: ArrayLike,
        *,
        slot: ArrayLike = 0,
        offer: ArrayLike = 0,
        vector: Vector = (0, 0, 0),
        degrees: ArrayLike = 0,
    ) -> "Action":
        """Returns an action with the right dtypes, such as `Action.of(Op.DELETE, slot=3)`."""
        return cls(
            op=jnp.asarray(op, jnp.int32),
            slot=jnp.asarray(slot, jnp.int32),
            offer=jnp.asarray(offer, jnp.int32),
            vector=jnp.asarray(vector, jnp.float32),
            degrees=jnp.asarray(degrees, jnp.float32),
        )

    @classmethod
    def finish(cls) -> "Action":
        """Returns the action that ends the episode."""
        return cls.of(Op.NONE)


class ActionMask(struct.PyTreeNode, kw_only=True):
    """The legal choices. An illegal action uses up a step, and changes nothing."""

    op: jax.Array  # [5] bool, by `Op`
    slot: jax.Array  # [5, N] bool: for each op, the objects that it may be applied to
    offer: jax.Array  # [K] bool


def mask_of(world: World, offers: Edit) -> ActionMask:
    """Returns the legal actions in a world. The arguments may have any leading axes."""
    movable, none = world.active & (world.scatter == 0), jnp.zeros_like(world.active)
    slot = jnp.stack([none, none, world.active, movable, movable], -2)
    offer = (offers.op == Op.ADD) & ~world.active.all(-1, keepdims=True)
    ops = jnp.arange(len(Op))
    op = slot.any(-1) | (ops == Op.NONE) | (ops == Op.ADD) & offer.any(-1, keepdims=True)
    return ActionMask(op=op, slot=slot, offer=offer)


def edit_of(action: Action, world: World, offers: Edit) -> Edit:
    adds, rotates = action.op == Op.ADD, action.op == Op.ROTATE
    offer = take(offers, action.offer)
    # Indexing clamps, so an index out of range must be caught here.
    is_offered = (action.offer >= 0) & (action.offer < len(offers.op)) & (offer.op == Op.ADD)
    is_there = (action.slot >= 0) & (action.slot < world.capacity) & world.active[action.slot]
    yaw = jnp.where(adds | rotates, action.degrees, 0)
    return offer.replace(
        op=action.op,
        target=jnp.where(is_there, world.instance_id[action.slot], _NO_ID),
        asset=jnp.where(is_offered, offer.asset, NO_ASSET),
        position=jnp.where(adds | (action.op == Op.TRANSLATE), action.vector, 0),
        rotation=jnp.where(jnp.arange(3) == 2, yaw, offer.rotation * adds),
    )
