"""What the kernels for open-ended requests know of each asset. Axes: A assets, N slots."""

import enum

import jax
import jax.numpy as jnp
from flax import struct

from vwjax.sim.world import World
from vwjax.verifier.rules import StrictRules

_SCALES = (1 / 3, 3.0)  # of its own size, between which an object passes for its kind


class Role(enum.IntFlag):
    """How a kind of object is used. `data/roles.toml` says which kinds have each role."""

    FLOOR = enum.auto()
    WAY = enum.auto()
    SQUARE = enum.auto()  # paving on which objects may stand
    WATER = enum.auto()
    DECK = enum.auto()  # objects may stand on it as on the ground
    AFLOAT = enum.auto()  # it must be on water
    WADING = enum.auto()  # it may be in water
    TRAFFIC = enum.auto()  # it may be on a way
    KERBSIDE = enum.auto()  # it belongs beside a way or a building, and may be on a pavement
    DOOR = enum.auto()  # it is entered from the front
    OPEN = enum.auto()  # people walk through it or past it
    BARRIER = enum.auto()  # its pieces join end to end
    POST = enum.auto()  # barriers may run into it
    FOCUS = enum.auto()  # objects gather around it, and paths lead to it
    NATURAL = enum.auto()
    FOLIAGE = enum.auto()  # it may mingle with other foliage
    ROUND = enum.auto()  # it looks the same at any yaw
    STACKING = enum.auto()  # it may stand on other objects, though it is large
    LANDMARK = enum.auto()  # a place has very few
    MANY = enum.auto()  # a place may have any number, and in rows
    PAVING = WAY | SQUARE
    GROUND = FLOOR | PAVING | WATER


class Traits(struct.PyTreeNode, kw_only=True):
    """The entity, colour, size and roles of each asset. The last entry stands for any asset that is
    not in the library."""

    entity: jax.Array  # [A + 1] int32
    colour: jax.Array  # [A + 1] int32
    size: jax.Array  # [A + 1, 3]
    roles: jax.Array  # [A + 1] int32 of `Role`

    def are(self, role: Role) -> jax.Array:
        """Returns a mask of the entries that have any of these roles."""
        return (self.roles & int(role)) != 0


def traits_in(world: World, traits: Traits) -> Traits:
    """Returns the traits [N] of the asset in each slot."""
    known = (world.asset >= 0) & (world.asset < len(traits.entity)) & (world.scatter == 0)
    return jax.tree.map(lambda column: column[jnp.where(known, world.asset, -1)], traits)


def is_in_scale(world: World, own: Traits, rules: StrictRules) -> jax.Array:
    """Returns a mask [N] of the objects that are near their asset's size. Shrinking an object
    neither removes it nor earns its place."""
    low, high = (scale * own.size for scale in _SCALES)
    return ((world.size >= low - rules.allowance) & (world.size <= high + rules.allowance)).all(-1)
