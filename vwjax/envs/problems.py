"""What an episode starts from, and the arrays that generators build it with."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import ArrayLike

from vwjax.data.catalog import keyword_marks
from vwjax.data.library import Library, builtin_library
from vwjax.data.traits import traits_of
from vwjax.envs.actions import Action
from vwjax.envs.specs import Ranges
from vwjax.render.cameras import Cameras
from vwjax.sim.control import scan
from vwjax.sim.edits import Edit, Op
from vwjax.sim.world import NO_ASSET, Mark, World
from vwjax.verifier.constraints import Constraints
from vwjax.verifier.criteria import Criteria
from vwjax.verifier.matching import Hidden

CELL = 4  # metres; the built-in generators stand at most one object in each cell of a grid
_MOST_RANKED = 64  # comparing all pairs of so few is faster than XLA's sort on a CPU
_CEILING = 100  # metres, as in a generated case's map


class Problem(struct.PyTreeNode, kw_only=True):
    """A case as arrays. A generator is a pure function from a random key to one of these.

    Its `criteria` decide the reward, or its `constraints` or `hidden` objects if it has those.
    """

    world: World  # with free slots for whatever may be added
    request: Any  # any pytree, for the policy. Its method `text(library)` gives a case's words
    offers: Edit  # [K] for each asset on offer, the edit that adds it
    solution: Action  # [S] what the oracle plays, padded with `Action.finish()`
    criteria: Criteria | None = None
    constraints: Constraints | None = None
    hidden: Hidden | None = None  # what a reconstruction must match
    pictured: World | None = None  # the environment draws it as the request's `picture`
    cameras: Cameras | None = None  # all five; by default they frame the world's bounds
    case_number: jax.Array | None = None  # [] its place among the `cases` that it was drawn from


Generator = Callable[..., Problem]  # of a random key, and of a `level` if it has that argument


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

    def one_of_each_entity(self, assets: np.ndarray) -> np.ndarray:
        """Keeps the first of the `assets` that are the same kind of thing."""
        entities = np.asarray(traits_of(self.library).entity)
        return assets[np.unique(entities[assets], return_index=True)[1]]

    def ranges(self, side: float, names: Sequence[str] = ()) -> Ranges:
        """Returns a generator's `ranges`, for this library's objects on a square of ground. `names`
        are the paths of further fields that hold a name, or -1 for none."""
        return {
            **dict.fromkeys(("name", "offer_name", *names), (NO_ASSET, len(self.sizes) - 1)),
            **dict.fromkeys(("size", "offer_size"), (0, float(self.sizes.max()))),
            "position": (0, side),
            "yaw": (0, 360),
            "bounds": (0, max(side, _CEILING)),
        }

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
        self,
        assets: ArrayLike,
        places: ArrayLike,
        yaws: ArrayLike,
        *,
        side: float,
        room: int,
        count: ArrayLike | None = None,
    ) -> World:
        """Stands objects on a square of ground. The object in slot i has the instance id i + 1.

        Args:
            assets: [M] Each object's asset.
            places: [M, 2] Its x and y, in metres.
            yaws: [M] Its angle in degrees, clockwise from above.
            side: The length of the ground, which starts at the origin.
            room: The number of free slots, for objects that will be added.
            count: How many of the M objects are there. The slots of the others are free.
        """
        added = self.offers(assets)
        order = jnp.arange(len(added.op), dtype=jnp.int32)
        count = jnp.asarray(len(order) if count is None else count, jnp.int32)
        slots = {
            key: getattr(added, key)
            for key in ("name", "asset", "size", "extend", "exempt", "marks")
        } | {
            "active": order < count,
            "instance_id": order + 1,
            "order": order * (order < count),
            "position": jnp.pad(jnp.asarray(places, jnp.float32), [(0, 0), (0, 1)]),
            "rotation": jnp.pad(jnp.asarray(yaws, jnp.float32)[:, None], [(0, 0), (2, 0)]),
            "scatter": jnp.zeros_like(order),
        }
        return World(
            **{k: jnp.pad(x, [(0, room)] + [(0, 0)] * (x.ndim - 1)) for k, x in slots.items()},
            bounds=jnp.array([[0, 0, 0], [side, side, _CEILING]], jnp.float32),
            next_id=count + 1,
            shapes=self.library.shapes,
        )


def cell_centres(across: int) -> np.ndarray:
    """Returns the centres [across * across, 2] of a grid's cells, in metres."""
    return ((np.indices((across, across)).reshape(2, -1).T + 0.5) * CELL).astype(np.float32)


def free_places(
    draws: jax.Array, radii: jax.Array, taken: jax.Array, side: float
) -> tuple[jax.Array, jax.Array]:
    """Scatters M circles over a square of ground, on half metres and clear of one another.

    Args:
        draws: [M, 2, tries] Uniform draws, for the places that each circle tries in turn.
        radii: [M] In metres.
        taken: [T, 3] The x, y and radius of the circles to keep clear of. A radius of 0 is none.
        side: The length of the ground.

    Returns:
        Each circle's place [M, 2], and whether it found one [M].
    """

    def place(circles: jax.Array, number: jax.Array) -> tuple[jax.Array, None]:
        radius, edge = radii[number], jnp.ceil(2 * radii[number]) / 2
        x, y = edge + jnp.floor(draws[number] * (2 * (side - 2 * edge) + 1)) / 2
        squares = (x[:, None] - circles[:, 0]) ** 2 + (y[:, None] - circles[:, 1]) ** 2
        free = ~((circles[:, 2] > 0) & (squares < (radius + circles[:, 2]) ** 2)).any(-1)
        first = free.argmax()
        return circles.at[number].set(jnp.array([x[first], y[first], radius * free.any()])), None

    circles, _ = scan(place, jnp.pad(taken, [(len(radii), 0), (0, 0)]), jnp.arange(len(radii)))
    return circles[: len(radii), :2], circles[: len(radii), 2] > 0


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
