"""`Edit-v1`: precise edits of objects that are picked out by name or by where they stand.

Each step has a kind of object to itself, and the landmark is never edited. So a step means the
same before and after the others. Every draw gives a valid problem, and none is tried again.
"""

import enum
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from vwjax.data.case import DIRECTIONS
from vwjax.data.library import Library
from vwjax.data.writing.words import a, sentence
from vwjax.envs.actions import Action
from vwjax.envs.problems import CELL, AssetTable, Problem, cell_centres, choose, shuffled, uniforms
from vwjax.sim.control import scan
from vwjax.sim.edits import Op
from vwjax.sim.world import NO_ASSET, World, unstack
from vwjax.utils.errors import InputError
from vwjax.verifier.criteria import Criteria, Kind

_JITTER = 0.5  # metres each way from a cell's centre
_MARGIN = 2.0  # metres by which a selector's object wins, so that the words have one reading
_MOST_TWINS, _MOST_OFFERS = 3, 8
_TOLERANCE_M, _TOLERANCE_DEGREES = 0.5, 5.0
_LENIENCE = 1.4  # further metres of tolerance at level 0, where doing nothing must still fail
_KINDS = np.array([Kind.PADDING, Kind.ADD, Kind.DELETE, Kind.ROTATE, Kind.MOVE], "i4")  # by `Op`


class Selector(enum.IntEnum):
    """How a step picks its object from among those of one name."""

    NAME = 0  # it is the only one
    LEFTMOST = 1  # least x
    RIGHTMOST = 2
    REARMOST = 3  # least y
    FRONTMOST = 4
    NEAREST = 5  # to the `anchor`
    FARTHEST = 6
    POSITION = 7  # it stands at `place`. Only the requests of `cases` use this


class EditRequest(struct.PyTreeNode, kw_only=True):
    """The S steps of a request. Each selects an object, and edits it or adds another beside it."""

    op: jax.Array  # [S] int32 of `Op`, where `NONE` is padding
    name: jax.Array  # [S] int32 name of the selected object
    selector: jax.Array  # [S] int32 of `Selector`
    anchor: jax.Array  # [S] int32 name of the object that `NEAREST` and `FARTHEST` measure from
    place: jax.Array  # [S, 3] for `POSITION`. An add with this selector goes there
    offset: jax.Array  # [S, 3] of a move, or of an add from the selected object
    degrees: jax.Array  # [S] of a rotation
    added: jax.Array  # [S] int32 name of what to add

    def text(self, library: Library) -> str:
        """Returns one generated request in words."""
        steps = unstack(jax.device_get(self))
        return " ".join(sentence(_words(step, library)) for step in steps if step.op != Op.NONE)


class EditGenerator:
    """The generator of `Edit-v1`. Call it with a random key, and optionally a level, to get a
    `Problem`. The level scales the numbers of bystanders, of objects that share a name, and of
    assets on offer. At level 0 each step names its object, only the landmark stands by, and a place
    is right within 1.9 m. That narrows to the usual 0.5 m by level 0.25."""

    OFFSETS = np.array(
        [(x * m, y * m, 0) for x, y in DIRECTIONS.values() for m in (2, 3, 4, 5)], "f4"
    )
    """[16, 3] The offsets that it asks for: 2 to 5 m along either axis."""
    ANGLES = np.array([-135, -90, -45, -30, 30, 45, 90, 135], np.float32)
    """[8] The rotations that it asks for."""

    def __init__(
        self, objects: int = 16, edits: int = 1, room: int = 4, library: Library | None = None
    ) -> None:
        """Makes a generator. `edits` is the number of steps in a request, and `room` the number of
        free slots."""
        self._table = table = AssetTable(library)
        self._palette = table.solid(table.radii <= CELL / 2 - _JITTER)
        if not 1 <= edits < min(objects, len(self._palette) - 1):
            raise InputError(
                f"edits: {edits} must be 1 or more, and need {edits + 1} objects and {edits + 2} "
                f"assets of up to 3 m across. There are {objects} and {len(self._palette)}"
            )
        self._objects, self._edits, self._room = objects, edits, room
        self._across = max(3, math.ceil(math.sqrt(2 * objects)))
        names = ("request.name", "request.anchor", "request.added")
        self.ranges = {
            **table.ranges(self._across * CELL, names),
            "request.op": (0, len(Op) - 1),
            "request.selector": (0, len(Selector) - 1),
            "request.place": (0, 0),
            "request.offset": (float(self.OFFSETS.min()), float(self.OFFSETS.max())),
            "request.degrees": (float(self.ANGLES.min()), float(self.ANGLES.max())),
        }

    def __call__(self, key: jax.Array, level: jax.Array | float = 1.0) -> Problem:
        shapes = [(len(self._palette),), (5, self._edits), (6, self._objects), (self._across**2,)]
        for_kinds, draws, *for_world = uniforms(key, *shapes)
        kinds = shuffled(for_kinds, self._palette)
        named, landmark, others = kinds[: self._edits], kinds[self._edits], kinds[self._edits + 1 :]
        world = self._world(for_world, named, landmark, others, level)
        offers = self._table.offers(shuffled(others[:_MOST_OFFERS], others))
        is_offered = jnp.arange(len(offers.op)) <= level * len(offers.op)
        offers = offers.replace(op=offers.op * is_offered)

        selector, slot = jax.vmap(_select, (0, 0, None, None))(draws[0], named, landmark, world)
        op = 1 + (draws[1] * 4).astype(jnp.int32)
        offer = (draws[2] * is_offered.sum()).astype(jnp.int32)
        degrees = jnp.asarray(self.ANGLES)[(draws[3] * len(self.ANGLES)).astype(jnp.int32)]
        op, offset = self._free_offsets(draws[4], op, slot, offers.asset[offer], world)

        adds, rotates, origin = op == Op.ADD, op == Op.ROTATE, world.position[slot]
        degrees, added = degrees * rotates, jnp.where(adds, offers.asset[offer], NO_ASSET)
        request = EditRequest(
            op=op,
            name=named,
            selector=selector,
            anchor=jnp.where(selector >= Selector.NEAREST, landmark, NO_ASSET),
            place=jnp.zeros_like(offset),
            offset=offset,
            degrees=degrees,
            added=added,
        )
        metres = _TOLERANCE_M + jnp.maximum(1 - 4 * level, 0) * _LENIENCE
        criteria = Criteria(
            kind=jnp.asarray(_KINDS)[op],
            name=jnp.where(adds, added, named),
            asset=added,
            count=jnp.ones_like(op),
            origin=origin,
            target=origin + offset,
            yaw=(world.rotation[slot, 2] + degrees) % 360,
            tolerance=jnp.where(rotates, _TOLERANCE_DEGREES, metres).astype(jnp.float32),
            length=adds * offers.size[offer].max(-1),
        )
        vector = offset + origin * adds[:, None]
        solution = Action(op=op, slot=slot, offer=offer, vector=vector, degrees=degrees)
        return Problem(
            world=world, request=request, offers=offers, solution=solution, criteria=criteria
        )

    def _world(
        self,
        for_world: list[jax.Array],
        named: jax.Array,
        landmark: jax.Array,
        others: jax.Array,
        level: jax.Array | float,
    ) -> World:
        """Draws a world that has the landmark, one to three objects of each `named` kind, and
        others."""
        count, (draws, for_cells) = self._objects, for_world
        most = min(_MOST_TWINS, (count - 1) // self._edits)
        assets = others[(draws[0] * len(others)).astype(jnp.int32)]
        is_twin = (jnp.arange(most) <= draws[1, : self._edits, None] * most * level).ravel()
        twins = jnp.where(is_twin, jnp.repeat(named, most), assets[: len(is_twin)])
        assets = jnp.concatenate([twins, assets[len(is_twin) : -1], landmark[None]])
        cells = shuffled(for_cells, cell_centres(self._across))[:count]
        jitter = (jnp.floor(draws[2:4].T * 3) - 1) * _JITTER
        is_needed = jnp.pad(is_twin, (0, count - len(is_twin))).at[-1].set(True)
        kept = is_needed | (jnp.cumsum(~is_needed) <= level * (~is_needed).sum())
        return self._table.world(
            shuffled(draws[5] + ~kept, assets),  # so that slots say nothing of the answer
            cells + jitter,
            jnp.floor(draws[4] * 8) * 45,
            side=self._across * CELL,
            room=self._room,
            count=kept.sum(),
        )

    def _free_offsets(
        self, draws: jax.Array, op: jax.Array, slot: jax.Array, added: jax.Array, world: World
    ) -> tuple[jax.Array, jax.Array]:
        """Finds each move and add a free spot on the map. A step with none becomes a rotation."""
        radii, side = jnp.asarray(self._table.radii), self._across * CELL
        # The circles of the objects, and then of the spots that earlier steps have taken.
        standing = radii[world.asset] * world.active
        circles = jnp.append(world.position[:, :2], standing[:, None], 1)[: self._objects]
        circles = jnp.pad(circles, [(0, self._edits), (0, 0)], constant_values=-side)

        def place(circles: jax.Array, number: jax.Array) -> tuple[jax.Array, Any]:
            adds, moves, own = op[number] == Op.ADD, op[number] == Op.TRANSLATE, slot[number]
            radius = jnp.where(adds, radii[added[number]], circles[own, 2])
            x, y = (circles[own, axis] + self.OFFSETS[:, axis] for axis in range(2))  # [16] each
            squares = (x[:, None] - circles[:, 0]) ** 2 + (y[:, None] - circles[:, 1]) ** 2
            blocks = (circles[:, 2] > 0) & (adds | (jnp.arange(len(circles)) != own))
            free = ~(blocks & (squares < (radius + circles[:, 2]) ** 2)).any(-1)
            free &= (jnp.minimum(x, y) >= radius) & (jnp.maximum(x, y) <= side - radius)
            chosen, is_used = choose(draws[number], free), (adds | moves) & free.any()
            taken = jnp.array([x[chosen], y[chosen], radius * is_used])
            kept_op = jnp.where((adds | moves) & ~is_used, Op.ROTATE, op[number])
            offset = jnp.where(is_used, jnp.asarray(self.OFFSETS)[chosen], 0)
            return circles.at[self._objects + number].set(taken), (kept_op, offset)

        return scan(place, circles, jnp.arange(self._edits))[1]


def _select(
    draw: jax.Array, name: jax.Array, landmark: jax.Array, world: World
) -> tuple[jax.Array, jax.Array]:
    """Draws a selector that has a clear winner among the objects of a name, and finds its slot.
    Up to three objects in different cells always have one that is alone at some edge."""
    x, y, _ = world.position.T
    anchor = world.position[jnp.argmax(world.active & (world.name == landmark))]
    gap = jnp.sqrt((x - anchor[0]) ** 2 + (y - anchor[1]) ** 2)
    twins = world.active & (world.name == name)
    measures = jnp.where(twins, jnp.stack([0 * x, -x, x, -y, y, -gap, gap]), -jnp.inf)  # [7, N]
    is_clear = (measures > measures.max(-1, keepdims=True) - _MARGIN).sum(-1) == 1
    selector = jnp.where(is_clear[Selector.NAME], Selector.NAME, choose(draw, is_clear))
    return selector, jnp.argmax(measures[selector]).astype(jnp.int32)


def _words(step: EditRequest, library: Library) -> str:
    name, selector = library.assets[step.name].name, Selector(int(step.selector))
    it = f"the {selector.name.lower()} {name}"
    if selector == Selector.NAME:
        it = f"the {name}"
    elif selector in (Selector.NEAREST, Selector.FARTHEST):
        relation = "nearest to" if selector == Selector.NEAREST else "farthest from"
        it = f"the {name} {relation} the {library.assets[step.anchor].name}"
    if step.op == Op.DELETE:
        return f"delete {it}"
    if step.op == Op.ROTATE:
        return (
            f"turn {it} {abs(step.degrees):g} degrees {'counter' * int(step.degrees < 0)}clockwise"
        )
    ways = ((word, np.dot(step.offset[:2], unit)) for word, unit in DIRECTIONS.items())
    way = " and ".join(f"{length:g} m {word}" for word, length in ways if length > 0)
    if step.op == Op.TRANSLATE:
        return f"move {it} {way}"
    return f"from the centre of {it}, go {way} and add {a(library.assets[step.added].name)} there"
