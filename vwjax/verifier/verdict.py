"""What the verifier reports."""

import enum
from typing import NamedTuple

import jax
from flax import struct


class Height(enum.IntEnum):
    """How an element is held up. Only FLAGGED is a fault."""

    UNLISTED = 0
    FLAGGED = 1
    SUPPORTED = 2
    SCATTER_REVIEW = 3
    GROUND = 4
    PREEXISTING = 5
    EXEMPT = 6
    HIDDEN = 7


class Findings(NamedTuple):
    """What the kernels find, before the reward is worked out. Fields are as in `Verdict`."""

    passed: jax.Array
    removed: jax.Array
    added: jax.Array
    colliding: jax.Array
    out_of_bounds: jax.Array
    height: jax.Array


class Verdict(struct.PyTreeNode, kw_only=True):
    """What the verifier found in one world, or in a batch along leading axes."""

    reward: jax.Array  # [] share of criteria passed, or 0 on a scope violation
    passed: jax.Array  # [C] bool, before that zeroing
    illegally_removed: jax.Array  # [N] bool, slots of the initial world
    illegally_added: jax.Array  # [N] bool; this and the rest are slots of the final world
    colliding: jax.Array  # [N] bool
    height: jax.Array  # [N] int32 of `Height`
    out_of_bounds: jax.Array  # [N] bool
    judged_as_box: jax.Array  # [N] bool: it has no mesh, or the rules are `vwe`

    @property
    def scope_violation(self) -> jax.Array:
        """Whether any object was removed, added or changed without being asked for."""
        return self.illegally_removed.any(-1) | self.illegally_added.any(-1)

    @property
    def collision_pass(self) -> jax.Array:
        """Whether the world has no collision that counts as a fault."""
        return ~self.colliding.any(-1)

    @property
    def height_pass(self) -> jax.Array:
        """Whether no object is unsupported, buried or off the map."""
        return ~(self.height == Height.FLAGGED).any(-1)
