"""A wrapper whose actions are a few choices from small vocabularies."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from vwjax.envs.actions import Action
from vwjax.envs.cells import NO_SLOT, Grid
from vwjax.envs.specs import choice_among
from vwjax.envs.state import EnvObservation, EnvState
from vwjax.envs.wrappers import Wrapper
from vwjax.render.cameras import only_views
from vwjax.sim.edits import Op
from vwjax.sim.geometry import angle_between
from vwjax.utils.errors import InputError

FACTORS = ("op", "target", "offer", "dx", "dy", "angle")

_PLACES_A_METRE = 2  # so that a place does not depend on where the camera happens to stand
_MOST_CELLS = 512


class DiscreteAction(struct.PyTreeNode, kw_only=True):
    """An action of `Discrete`. Each factor is an int32 index, and one that its `op` does not use is
    ignored."""

    op: jax.Array  # [] of `Op`, where `NONE` finishes the episode
    target: jax.Array  # [] a cell of the top view, or with `by="slot"` an object's slot
    offer: jax.Array  # [] the asset to add
    dx: jax.Array  # [] into `offsets`: of a move, or with `by="slot"` of an add from its target
    dy: jax.Array  # []
    angle: jax.Array  # [] into `angles`: the new object's yaw, or the angle to turn by


class DiscreteMask(struct.PyTreeNode, kw_only=True):
    """The legal choices of a `DiscreteAction`. Every `dx`, `dy` and `angle` is legal."""

    op: jax.Array  # [5] bool
    target: jax.Array  # [5, targets] bool, for each op
    offer: jax.Array  # [K] bool


@dataclass(frozen=True, eq=False)
class Discrete(Wrapper):
    """Wraps an environment, so that it takes a `DiscreteAction`.

    `action_spec`, `action_mask`, `oracle` and `random_action` speak the same actions. New objects
    stand on the ground, and an add or a move that would leave the map stops at its edge.
    """

    by: Literal["cell", "slot"] = "cell"  # what a `target` is. By slot, an add needs an object
    cells: int = 64  # along each side of the top view
    offsets: Sequence[float] = range(-5, 6)  # metres
    angles: Sequence[float] = range(-165, 181, 15)  # degrees, clockwise from above

    def __post_init__(self) -> None:
        if self.by not in ("cell", "slot"):
            raise InputError(f"by: expected cell or slot, not {self.by!r}")
        if not 1 <= self.cells <= _MOST_CELLS:
            raise InputError(f"cells: must be from 1 to {_MOST_CELLS}, not {self.cells}")
        for name in ("offsets", "angles"):
            if not (len(values := getattr(self, name)) and np.isfinite(values).all()):
                raise InputError(f"{name}: expected one or more finite numbers")

    def step(self, state: EnvState, action: DiscreteAction) -> EnvState:
        """Takes one action."""
        return _step(self, state, action)

    def action_mask(self, state: EnvState) -> DiscreteMask:
        """Returns the choices that are legal now."""
        mask, ops = self.env.action_mask(state), jnp.arange(len(Op))
        objects, places = mask.slot, state.world.active
        if self.by == "cell":
            grid, cells = self._grid(state), jnp.arange(self.cells**2)
            slots, (low, high) = grid.nearest(cells, state.world)[0], state.world.bounds[:, :2]
            objects, points = mask.slot[:, slots] & (slots != NO_SLOT), self._places(grid, cells)
            places = ((points >= low) & (points <= high)).all(-1)
        target = jnp.where(ops[:, None] == Op.ADD, places & mask.op[Op.ADD], objects)
        return DiscreteMask(op=target.any(-1) | (ops == Op.NONE), target=target, offer=mask.offer)

    def uses(self, op: jax.Array) -> DiscreteAction:
        """Returns, as a mask for each factor, whether an op depends on it."""
        adds = op == Op.ADD
        shifts = (op == Op.TRANSLATE) | adds & (self.by == "slot")
        turns, always = adds | (op == Op.ROTATE), jnp.ones_like(adds)
        return DiscreteAction(
            op=always, target=op != Op.NONE, offer=adds, dx=shifts, dy=shifts, angle=turns
        )

    def decode(self, state: EnvState, action: DiscreteAction) -> Action:
        """Returns the wrapped environment's action that a discrete one stands for."""
        world, adds = state.world, action.op == Op.ADD
        offset = self._offsets[jnp.stack([action.dx, action.dy])]
        if self.by == "cell":
            grid = self._grid(state)
            slot, place = grid.nearest(action.target, world)[0], self._places(grid, action.target)
        else:
            slot, place = action.target, world.position[action.target, :2] + offset
        origin, (low, high) = world.position[slot, :2], world.bounds[:, :2]
        offset = offset.clip(jnp.minimum(low - origin, 0), jnp.maximum(high - origin, 0))
        # Indexing clamps, so a choice out of range must be caught here.
        is_legal = ~adds | (self.by == "cell") | world.active[slot]
        for name in FACTORS:
            choice, size = getattr(action, name), getattr(self.action_spec, name).size
            is_legal &= (choice >= 0) & (choice < size) | ~getattr(self.uses(action.op), name)
        return Action.of(
            action.op,
            slot=jnp.where(is_legal, slot, NO_SLOT),
            offer=jnp.where(is_legal, action.offer, -1),
            vector=jnp.append(jnp.where(adds, place.clip(low, high), offset), 0),
            degrees=jnp.asarray(self.angles, jnp.float32)[action.angle],
        )

    def oracle(self, state: EnvState) -> DiscreteAction:
        """Returns the choices that come nearest to the solution's next action. For generated
        problems they are exact if a cell is at most half a metre wide."""
        action, world = self.env.oracle(state), state.world
        adds, wanted = action.op == Op.ADD, action.vector[:2]
        if self.by == "cell":
            grid, cells = self._grid(state), jnp.arange(self.cells**2)
            slots, gaps = grid.nearest(cells, world)
            own = jnp.where(slots == action.slot, gaps, jnp.inf)
            misses = jnp.linalg.norm(self._places(grid, cells) - wanted, axis=-1)
            target = jnp.argmin(jnp.where(adds, misses, own))
        else:
            apart = wanted - world.position[:, :2]
            misses = jnp.linalg.norm(jnp.abs(apart[..., None] - self._offsets).min(-1), axis=-1)
            misses = jnp.where(world.active, misses, jnp.inf)
            is_best = misses[action.slot] <= misses.min()
            target = jnp.where(adds & ~is_best, misses.argmin(), action.slot)
            wanted = jnp.where(adds, apart[target], wanted)
        dx, dy = jnp.abs(wanted[:, None] - self._offsets).argmin(-1)
        angle = angle_between(jnp.asarray(self.angles, jnp.float32), action.degrees).argmin()
        chosen = DiscreteAction(
            op=action.op, target=target, offer=action.offer, dx=dx, dy=dy, angle=angle
        )
        return jax.tree.map(lambda x: x.astype(jnp.int32), chosen)

    def random_action(self, key: jax.Array, state: EnvState) -> DiscreteAction:
        """Returns a legal action. In each factor, every legal choice is as likely as another."""
        mask, chosen = self.action_mask(state), dict[str, jax.Array]()
        for name, draw in zip(FACTORS, jax.random.uniform(key, (len(FACTORS),)), strict=True):
            counts = jnp.cumsum(self.legal(mask, name, chosen.get("op")))
            chosen[name] = jnp.argmax(counts > draw * counts[-1]).astype(jnp.int32)
        return DiscreteAction(**chosen)

    def legal(self, mask: DiscreteMask, factor: str, op: jax.Array | None) -> jax.Array:
        """Returns the mask of one factor's choices. That of `target` needs the chosen `op`."""
        if factor == "target":
            return mask.target[op]
        return getattr(mask, factor, jnp.ones(getattr(self.action_spec, factor).size, bool))

    @functools.cached_property
    def action_spec(self) -> Any:
        """A `DiscreteAction` whose fields are `Bounds`."""
        inner, offsets = self.env.action_spec, choice_among(len(self.offsets))
        target = choice_among(self.cells**2) if self.by == "cell" else inner.slot
        specs: Any = inner.op, target, inner.offer, offsets, offsets, choice_among(len(self.angles))
        return DiscreteAction(**dict(zip(FACTORS, specs, strict=True)))

    @functools.cached_property
    def observation_spec(self) -> EnvObservation:
        """The wrapped environment's, but no action takes an object off the map."""
        seen, (least, most) = self.env.observation_spec, self.env.ranges["position"]
        return seen.replace(position=replace(seen.position, minimum=least, maximum=most))

    @property
    def _offsets(self) -> jax.Array:
        return jnp.asarray(self.offsets, jnp.float32)

    def _grid(self, state: EnvState) -> Grid:
        camera = only_views(self.env.cameras(state.problem), ("top",))
        return Grid.over(camera, self.env.size, self.cells)

    def _places(self, grid: Grid, cell: jax.Array) -> jax.Array:
        return jnp.round(jnp.stack(grid.point(cell, 0), -1) * _PLACES_A_METRE) / _PLACES_A_METRE


@functools.partial(jax.jit, static_argnums=0)
def _step(env: Discrete, state: EnvState, action: DiscreteAction) -> EnvState:
    return env.env.step(state, env.decode(state, action))
