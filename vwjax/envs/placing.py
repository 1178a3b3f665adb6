"""`Place-v2`: building on a crowded plot, under constraints.

The solution's cells are drawn first and the plot is filled around them, so there is always room.
The assets to add are bulky, so that two in one cell always collide under the `strict` rules.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from vwjax.data.library import Library
from vwjax.data.traits import traits_of
from vwjax.data.writing.words import counted, sentence
from vwjax.envs.actions import Action
from vwjax.envs.problems import (
    CELL,
    AssetTable,
    Problem,
    cell_centres,
    choose,
    free_places,
    shuffled,
    uniforms,
)
from vwjax.sim.control import scan
from vwjax.sim.edits import Op
from vwjax.sim.world import NO_ASSET, unstack
from vwjax.utils.errors import InputError
from vwjax.verifier.constraints import ANY, NONE, Constraints, Rule

MOST_OF_ONE = 2
_NEAR, _INSET = 3.0, 1.0  # metres
_LEAST_VOLUME, _LEAST_WIDTH = 25.0, 2.5
_CLEARANCE = 0.5  # metres that a crowd leaves around each place of the solution
_TRIES = 32


class PlaceRequest(struct.PyTreeNode, kw_only=True):
    """S wishes. Each is for a number of new objects, near a landmark or inside a zone."""

    name: jax.Array  # [S] int32 name of what to add
    count: jax.Array  # [S] int32
    anchor: jax.Array  # [S] int32 name of the landmark, or -1 if the wish gives a zone
    gap: jax.Array  # [S] most metres between the circles around its footprint and the landmark's
    zone: jax.Array  # [S, 2, 2] lowest and highest x and y; the whole plot if there is a landmark

    def text(self, library: Library) -> str:
        """Returns one request in words."""
        wishes = [sentence(_words(each, library)) for each in unstack(jax.device_get(self))]
        return " ".join([*wishes, "Leave the rest as it is."])


class PlaceGenerator:
    """The generator of `Place-v2`. Call it with a random key, and optionally a level, to get a
    `Problem`. The level scales the number of bystanders."""

    def __init__(
        self,
        objects: int = 16,
        wishes: int = 2,
        room: int = 8,
        library: Library | None = None,
        crowded: bool = False,
    ) -> None:
        """Makes a generator. `objects` already stand on the plot, and `room` is the number of free
        slots. If `crowded`, they are of all sizes and stand at any place and angle, on a plot that
        is meant for half as many. Those that find no room are left out."""
        self._table = table = AssetTable(library)
        sides = table.sizes[:, :2]
        fits = (sides.min(-1) >= _LEAST_WIDTH) & (sides.max(-1) <= CELL)
        bulky = table.solid(fits & (table.sizes.prod(-1) >= _LEAST_VOLUME))
        self._palette = table.one_of_each_entity(bulky)
        self._entities = np.asarray(traits_of(table.library).entity)
        is_other = ~np.isin(self._entities[: len(sides)], self._entities[bulky])
        self._small = table.solid(is_other & (sides.max(-1) <= CELL))
        if objects < 1 or not 1 <= wishes < len(self._palette) - 1:
            raise InputError(
                f"wishes: {wishes} must be 1 or more, and need one object and {wishes + 2} assets "
                f"of {_LEAST_WIDTH} to {CELL} m across. "
                f"There are {objects} and {len(self._palette)}"
            )
        self._objects, self._wishes, self._room = objects, wishes, room
        self._crowded = crowded
        # Any quarter of the plot must be able to hold every wish and the landmark.
        quarter = max(1 + MOST_OF_ONE * wishes, 3 * objects / (16 if crowded else 8) + wishes)
        self._across = 2 * math.ceil(math.sqrt(quarter))
        self.ranges = {
            **table.ranges(self._across * CELL, ("request.name", "request.anchor")),
            "request.count": (1, MOST_OF_ONE),
            "request.gap": (0, _NEAR),
            "request.zone": (0, self._across * CELL),
        }

    @property
    def cells(self) -> np.ndarray:
        """The centres [cells, 2] of the grid on which its objects and its solution stand."""
        return cell_centres(self._across)

    def __call__(self, key: jax.Array, level: jax.Array | float = 1.0) -> Problem:
        wishes, side, cells = self._wishes, self._across * CELL, jnp.asarray(self.cells)
        shapes = [(len(self._palette),), (5 + MOST_OF_ONE, wishes), (3, self._objects)]
        for_kinds, draws, choices, for_cells = uniforms(key, *shapes, (len(cells),))
        kinds = shuffled(for_kinds, self._palette)
        wanted, landmark, others = kinds[:wishes], kinds[wishes], kinds[wishes + 1 :]
        # Only the first wish may be near the landmark, since a corner has few neighbours.
        is_near = (jnp.arange(wishes) == 0) & (draws[0] < 0.5)
        corner = jnp.floor(draws[1:3].T * 2) * side / 2
        # The quarters keep apart, or their common corner would be in all four.
        quarter = jnp.stack([corner + _INSET, corner + side / 2 - _INSET], 1)
        request = PlaceRequest(
            name=wanted,
            count=1 + (draws[3] * MOST_OF_ONE).astype(jnp.int32),
            anchor=jnp.where(is_near, landmark, NO_ASSET),
            gap=is_near * jnp.float32(_NEAR),
            zone=jnp.where(is_near[:, None, None], jnp.array([[0], [side]], "f4"), quarter),
        )
        home = (draws[4, 0] * len(cells)).astype(jnp.int32)
        free, solution = self._solve(draws[5:].T.ravel(), request, home)

        assets = others[(choices[0] * len(others)).astype(jnp.int32)].at[-1].set(landmark)
        if self._crowded:
            assets, places, kept = self._crowd(key, assets, cells[home], solution, wanted)
        else:
            places = cells[jnp.append(jnp.argsort(for_cells + ~free)[: self._objects - 1], home)]
            kept = jnp.ones_like(assets, bool)
        kept = (kept & (jnp.cumsum(kept) <= level * kept.sum())).at[-1].set(True)
        order, turns = jnp.argsort(choices[2] + ~kept), 360 if self._crowded else 4
        # The landmark stands in a cell, which it fills only if it faces along an axis.
        yaws = jnp.floor(choices[1] * turns) * (360 / turns)
        yaws = jnp.where(order == self._objects - 1, yaws // 90 * 90, yaws)
        world = self._table.world(
            assets[order], places[order], yaws, side=side, room=self._room, count=kept.sum()
        )
        return Problem(
            world=world,
            request=request,
            offers=self._table.offers(wanted),
            solution=solution,
            constraints=self._constraints(request),
        )

    def _crowd(
        self, key: jax.Array, bulky: jax.Array, home: jax.Array, solution: Action, wanted: jax.Array
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Scatters objects around the landmark and the solution, and returns their assets and
        places, and a mask of those that found room. The bulky half go first. The last of `bulky`
        is the landmark."""
        count, radii = self._objects - 1, jnp.asarray(self._table.radii)
        for_kinds, draws = uniforms(jax.random.fold_in(key, 1), (count,), (count, 2, _TRIES))
        assets = bulky[:-1]
        if len(self._small):
            small = jnp.asarray(self._small)[(for_kinds * len(self._small)).astype(jnp.int32)]
            assets = jnp.where(jnp.arange(count) < count // 2, assets, small)
        own = (radii[wanted[solution.offer]] + _CLEARANCE) * (solution.op == Op.ADD)
        taken = jnp.vstack([solution.vector.at[:, 2].set(own), jnp.append(home, radii[bulky[-1]])])
        places, found = free_places(draws, radii[assets], taken, self._across * CELL)
        return jnp.append(assets, bulky[-1]), jnp.vstack([places, home]), jnp.append(found, True)

    def _solve(
        self, draws: jax.Array, request: PlaceRequest, home: jax.Array
    ) -> tuple[jax.Array, Action]:
        """Returns the cells that stay free, and the adds that meet the request."""
        cells, radii = jnp.asarray(self.cells), jnp.asarray(self._table.radii)
        reach = request.gap + radii[request.name] + radii[request.anchor]
        is_near = jnp.linalg.norm(cells - cells[home], axis=-1) <= reach[:, None]
        is_inside = ((cells >= request.zone[:, :1]) & (cells <= request.zone[:, 1:])).all(-1)
        suits = jnp.where(request.anchor[:, None] == NO_ASSET, is_inside, is_near)  # [S, cells]
        numbers = jnp.arange(len(draws))
        wish = (numbers[:, None] >= jnp.cumsum(request.count)).sum(-1, dtype=jnp.int32)
        adds = wish < self._wishes

        def add(free: jax.Array, number: jax.Array) -> tuple[jax.Array, jax.Array]:
            cell = choose(draws[number], free & suits[wish[number]])
            return free.at[cell].min(~adds[number]), jnp.append(cells[cell], 0)

        free, vector = scan(add, jnp.arange(len(cells)) != home, numbers)
        op, unused = jnp.where(adds, Op.ADD, Op.NONE).astype(jnp.int32), jnp.zeros_like(wish)
        degrees = jnp.zeros_like(draws)
        return free, Action(op=op, slot=unused, offer=wish * adds, vector=vector, degrees=degrees)

    def _constraints(self, request: PlaceRequest) -> Constraints:
        """Returns a request's constraints. Each wish has one for its number and one for its place,
        and the last says that nothing else may change."""
        entities, is_near = jnp.asarray(self._entities), request.anchor != NO_ASSET

        def rows(number: Any, place: Any, guard: Any, dtype: type = jnp.int32) -> jax.Array:
            shape = (self._wishes, *np.shape(guard))
            parts = [jnp.broadcast_to(number, shape), jnp.broadcast_to(place, shape)]
            return jnp.concatenate([*parts, jnp.asarray(guard)[None]], dtype=dtype)

        entity = entities[request.name][:, None]
        return Constraints(
            rule=rows(Rule.COUNT, jnp.where(is_near, Rule.NEAR, Rule.INSIDE), Rule.UNTOUCHED),
            entities=rows(entity, entity, np.array([NONE])),
            colour=rows(ANY, ANY, ANY),
            least=rows(request.count, request.count, 1),
            most=rows(request.count, 2**31 - 1, 2**31 - 1),
            anchor=rows(NONE, entities[request.anchor], NONE),
            gap=rows(0, request.gap, 0, jnp.float32),
            zone=rows(0, request.zone, np.zeros((2, 2)), jnp.float32),
            companions=rows(NONE, NONE, np.array([NONE])),
            loose=rows(False, False, False, jnp.bool),
            evident=rows(False, False, False, jnp.bool),
        )


def _words(wish: PlaceRequest, library: Library) -> str:
    things = counted(int(wish.count), library.assets[wish.name].name)
    if wish.anchor != NO_ASSET:
        return f"add {things} within {wish.gap:g} m of the {library.assets[wish.anchor].name}"
    (left, back), (right, front) = wish.zone
    return f"add {things} with x from {left:g} to {right:g} and y from {back:g} to {front:g}"
