"""What an episode starts from, and the arrays that generators build it with."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import ArrayLike

from vwjax.data.catalog import keyword_marks
from vwjax.data.library import Library, builtin_library
from vwjax.envs.actions import Action
from vwjax.render.cameras import Cameras
from vwjax.sim.edits import Edit, Op
from vwjax.sim.world import Mark, World
from vwjax.verifier.constraints import Constraints
from vwjax.verifier.criteria import Criteria

CELL = 4  # metres; the built-in generators stand at most one object in each cell of a grid
_MOST_RANKED = 64  # comparing all pairs of so few is faster than XLA's sort on a CPU
_CEILING = 100  # metres, as in a generated case's map


class Problem(struct.PyTreeNode, kw_only=True):
    """A case as arrays. A generator is a pure function from a random key to one of these.

    Its `criteria` decide the reward, or its `constraints` do if it has those.
    """

    world: World  # with free slots for whatever may be added
    request: Any  # any pytree, for the policy. Its method `text(library)` gives a case's words
    offers: Edit  # [K] for each asset on offer, the edit that adds it
    solution: Action  # [S] what the oracle plays, padded with `Action.finish()`
    criteria: Criteria | None = None
    constraints: Constraints | None = None
    cameras: Cameras | None = None  # all five; by default they frame the world's bounds
    case_number: jax.Array | None = None  # [] its place among the `cases` that it was drawn from


Generator = Callable[[jax.Array], Problem]


class AssetTable:
    """A library's sizes and exemptions as arrays, from which a generator builds a `Problem`. Assets
    are indices into the library."""

    def __init__(self, library: Library | None = None) -> None:
        """Gathers a library's arrays. By default the library is `builtin_library()`."""
        self.library = library or builtin_library()
        assets = self.library.assets
        self.sizes = np.array([each.size for each in assets], np.float32)  # [A, 3]
        self.radii = np.hypot(*self.sizes.T[:2]) / 2  # [A] of a circle around the footprint
        self._names = np.array([self.library.index_of_name[each.name] for each in assets], "i4")
        self._exempt = np.array([each.exempt for each in assets], np.int32)
        self._marks = np.array([keyword_marks(a.name) | Mark.HAS_ROTATE for a in assets], "i4")

    def solid(self, suits: np.ndarray) -> np.ndarray:
        """Returns the assets of the mask `suits` [A] that collide, need support and can be added by
        their name."""
        is_named = self._names == np.arange(len(self._names))
        return np.flatnonzero(suits & is_named & (self._exempt == 0)).astype(np.int32)

    def offers(self, assets: ArrayLike) -> Edit:
        """Returns the edits [K] that add each of `assets` [K]."""
        asset = jnp.asarray(assets, jnp.int32)
        size = jnp.asarray(self.sizes)[asset]
        return Edit(
            op=jnp.full_like(asset, Op.ADD),
            target=jnp.zeros_like(asset),
            position=jnp.zeros_like(size),
            rotation=jnp.zeros_like(size),
            size=size,
            extend=size,
            name=jnp.asarray(self._names)[asset],
            asset=asset,
            exempt=jnp.asarray(self._exempt)[asset],
            marks=jnp.asarray(self._marks)[asset],
        )

    def world(
        self, assets: ArrayLike, places: ArrayLike, yaws: ArrayLike, *, side: float, room: int
    ) -> World:
        """Stands objects on a square of ground. The object in slot i has the instance id i + 1.

        Args:
            assets: [M] Each object's asset.
            places: [M, 2] Its x and y, in metres.
            yaws: [M] Its angle in degrees, clockwise from above.
            side: The length of the ground, which starts at the origin.
            room: The number of free slots, for objects that will be added.
        """
        added = self.offers(assets)
        order = jnp.arange(len(added.op), dtype=jnp.int32)
        slots = {
            key: getattr(added, key)
            for key in ("name", "asset", "size", "extend", "exempt", "marks")
        } | {
            "active": jnp.ones_like(order, bool),
            "instance_id": order + 1,
            "order": order,
            "position": jnp.pad(jnp.asarray(places, jnp.float32), [(0, 0), (0, 1)]),
            "rotation": jnp.pad(jnp.asarray(yaws, jnp.float32)[:, None], [(0, 0), (2, 0)]),
            "scatter": jnp.zeros_like(order),
        }
        return World(
            **{k: jnp.pad(x, [(0, room)] + [(0, 0)] * (x.ndim - 1)) for k, x in slots.items()},
            bounds=jnp.array([[0, 0, 0], [side, side, _CEILING]], jnp.float32),
            next_id=jnp.int32(len(order) + 1),
            shapes=self.library.shapes,
        )


def cell_centres(across: int) -> np.ndarray:
    """Returns the centres [across * across, 2] of a grid's cells, in metres."""
    return ((np.indices((across, across)).reshape(2, -1).T + 0.5) * CELL).astype(np.float32)


def choose(draw: jax.Array, weights: jax.Array) -> jax.Array:
    """Picks an index in proportion to `weights`, by one uniform `draw` from [0, 1)."""
    total = jnp.cumsum(weights.astype(jnp.float32))
    return jnp.argmax(total > draw * total[-1]).astype(jnp.int32)


def uniforms(key: jax.Array, *shapes: tuple[int, ...]) -> list[jax.Array]:
    """Returns uniform draws from [0, 1) in each shape. They come from one call of the random
    generator, since on a CPU each call takes most of a second to compile."""
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    parts = jnp.split(jax.random.uniform(key, (ends[-1],), jnp.float32), ends[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


def shuffled(draws: jax.Array, items: ArrayLike) -> jax.Array:
    """Puts `items` [M] in the order of `draws` [M]. Equal draws keep their order."""
    if len(draws) > _MOST_RANKED:
        return jnp.asarray(items)[jnp.argsort(draws)]
    index = jnp.arange(len(draws))
    # A written-out sum is fused into one loop, and a reduction would store every pair.
    ranks = sum(
        jnp.where(number < index, draw <= draws, draw < draws).astype(jnp.int32)
        for number, draw in enumerate(draws)
    )
    return jnp.asarray(items)[jnp.zeros_like(index).at[ranks].set(index, unique_indices=True)]
