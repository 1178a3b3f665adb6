"""`Reconstruct-v1`: rebuilding a hidden world from a picture of it."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from vwjax.data.library import Library
from vwjax.data.traits import traits_of
from vwjax.envs.actions import Action
from vwjax.envs.problems import AssetTable, Problem, free_places, uniforms
from vwjax.sim.edits import Op
from vwjax.utils.errors import InputError
from vwjax.verifier.matching import Hidden

_KINDS, _MOST_RADIUS = 8, 1.9
_AREA_AN_OBJECT, _LEAST_SIDE = 40, 10
_CLEARANCE = 0.4  # metres around each object, so that a near miss does not also collide
_PLACES_A_SIDE = 20  # as in the benchmark: a place is right within this part of the side, or 1 m
_LONG = 1.5  # the ratio of a footprint's sides from which a small picture shows its direction
_TRIES = 96


class ReconstructRequest(struct.PyTreeNode, kw_only=True):
    """A request to build what a picture shows."""

    picture: jax.Array | None = None  # [V, H, W, 3] uint8, which the environment draws


class ReconstructGenerator:
    """The generator of `Reconstruct-v1`. Call it with a random key, and optionally a level, to get
    a `Problem`. At level 0 a picture's objects are all of one kind, and a place is right within
    three times the usual distance. That narrows until level 0.5, and the level is the chance that
    an object draws its own kind."""

    def __init__(self, objects: int = 8, room: int = 12, library: Library | None = None) -> None:
        """Makes a generator. `objects` are hidden, and `room` is the number of free slots. The
        same assets are always on offer in the same order, so a policy may go by pixels alone."""
        self._table = table = AssetTable(library)
        self._entities = np.asarray(traits_of(table.library).entity)
        small = table.one_of_each_entity(table.solid(table.radii <= _MOST_RADIUS))
        areas = table.sizes[small, :2].prod(-1)
        self._palette = small[np.argsort(-areas, kind="stable")[:_KINDS]]
        if objects < 1 or not len(small):
            raise InputError(
                f"objects: {objects} must be 1 or more, and need an asset of up to "
                f"{2 * _MOST_RADIUS} m across. There are {len(small)}"
            )
        self._objects, self._room = objects, room
        self._side = max(_LEAST_SIDE, round(math.sqrt(_AREA_AN_OBJECT * objects)))
        self.ranges = table.ranges(self._side)

    def __call__(self, key: jax.Array, level: jax.Array | float = 1.0) -> Problem:
        count, side, table = self._objects, self._side, self._table
        draws, common, for_places = uniforms(key, (3, count), (1,), (count, 2, _TRIES))
        # The palette begins with its largest, which are the hardest to find room for.
        offer = jnp.sort(jnp.where(draws[2] < level, draws[0], common) * len(self._palette))
        offer, yaws = offer.astype(jnp.int32), jnp.floor(draws[1] * 8) * 45
        assets = jnp.asarray(self._palette)[offer]
        radii = jnp.asarray(table.radii)[assets] + _CLEARANCE
        places, kept = free_places(for_places, radii, jnp.zeros((0, 3)), side)
        order = jnp.argsort(~kept, stable=True)
        offer, assets, yaws, places = (each[order] for each in (offer, assets, yaws, places))
        pictured = table.world(assets, places, yaws, side=side, room=0, count=kept.sum())
        sides = pictured.size[:, :2]
        hidden = Hidden(
            active=pictured.active,
            entity=jnp.asarray(self._entities)[assets],
            position=pictured.position,
            yaw=yaws,
            symmetry=jnp.where(sides.max(-1) >= _LONG * sides.min(-1), 2, 0),
            within=jnp.full(count, max(1, side / _PLACES_A_SIDE) * jnp.maximum(3 - 4 * level, 1)),
        )
        op = jnp.where(pictured.active, Op.ADD, Op.NONE).astype(jnp.int32)
        return Problem(
            world=table.world(assets[:0], places[:0], yaws[:0], side=side, room=self._room),
            request=ReconstructRequest(),
            offers=table.offers(self._palette),
            solution=Action(op=op, slot=0 * op, offer=offer, vector=hidden.position, degrees=yaws),
            hidden=hidden,
            pictured=pictured,
        )
