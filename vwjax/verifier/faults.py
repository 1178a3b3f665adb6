"""Explains a verdict's physical faults: which other object each is with, and how large it is.

Only reports need this, so the verifier leaves it out. The host lists the pairs to measure, and
each kernel takes a fixed number of them, so that it compiles once for worlds of every size.

Axes: N slots, K pairs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from vwjax.sim.control import while_loop
from vwjax.sim.shapes import BOX, ShapeTable
from vwjax.sim.world import World, drawn_assets, take, take_slots, unstack
from vwjax.verifier.criteria import criteria_from_rows, stack_criteria
from vwjax.verifier.resting import ground_height, landing_height
from vwjax.verifier.rules import Rules, StrictRules
from vwjax.verifier.shape_tables import shapes_for, without_shapes
from vwjax.verifier.strict import shape_constants as fixed
from vwjax.verifier.strict import solids
from vwjax.verifier.strict.bodies import Bodies
from vwjax.verifier.strict.boxes import boxes_of
from vwjax.verifier.strict.pairing import pair
from vwjax.verifier.verdict import Height, Verdict
from vwjax.verifier.verify import verify_batch

FaultKind = Literal["colliding", "unsupported", "off the map"]

_PAIRS_AT_ONCE = 64
_MOST_PARTNERS = 8  # of one object, which bounds the time that a heap takes
_FIRST_SHIFT, _PRECISION = 0.04, 0.005  # metres


@dataclass(frozen=True)
class Fault:
    """One object's physical fault. Under `vwe` it has only a kind and a slot."""

    kind: FaultKind
    slot: int  # in the final world
    other: int | None = None  # the slot that it cuts deepest into, or that it is over
    depth: float | None = None  # metres to move to be free of the other, or out of the ground
    gap: float | None = None  # metres that it would fall, onto the other or else the ground
    cause: Literal["floating", "overhanging", "unheld", "buried"] | None = None  # if unsupported

    def in_words(self, name: Callable[[int], str]) -> str:
        """Returns a clause that states the fault, given a function that names a slot's object. Two
        objects that name each other give the same clause."""
        if self.kind == "colliding" and self.other is not None:
            earlier, later = map(name, sorted([self.slot, self.other]))
            return f"{later} overlaps {earlier} by {self.depth:g} m"
        own, other = name(self.slot), "the ground" if self.other is None else name(self.other)
        clauses = {
            "floating": f"is {self.gap or 0:g} m above {other}",
            "overhanging": f"has its centre beyond its contact with {other}",
            "unheld": f"stands on unsupported {other}",
            "buried": f"is {self.depth or 0:g} m into the ground",
        }
        return f"{own} {clauses[self.cause]}" if self.cause else own


def measure_faults(initial: World, final: World, verdict: Verdict, rules: Rules) -> list[Fault]:
    """Lists the physical faults of one verdict, each with its other object and its depth or gap.

    Args:
        initial: The world before the edits, on the host.
        final: The world after them.
        verdict: What the verifier found in them.
        rules: The rules that it used.
    """
    unsupported = (verdict.height == Height.FLAGGED) & ~verdict.out_of_bounds
    masks: dict[FaultKind, Any] = {
        "colliding": verdict.colliding,
        "unsupported": unsupported,
        "off the map": verdict.out_of_bounds,
    }
    measured = {}
    if isinstance(rules, StrictRules) and np.any(unsupported | verdict.colliding):
        found = _collisions(initial, final, verdict, rules) + _falls(final, verdict, rules)
        measured = {(each.kind, each.slot): each for each in found}
    return [
        measured.get((kind, slot)) or Fault(kind, slot)
        for kind, mask in masks.items()
        for slot in np.flatnonzero(mask).tolist()
    ]


def clauses_by_kind(faults: list[Fault], name: Callable[[int], str]) -> dict[str, list[str]]:
    """States each fault in words, and each colliding pair once."""
    return {
        kind: list(dict.fromkeys(fault.in_words(name) for fault in alike))
        for kind, alike in groupby(faults, lambda fault: fault.kind)
    }


def colliding_pairs(initial: World, final: World, verdict: Verdict, rules: StrictRules) -> Any:
    """Returns the slots [K, 2] of each pair that a verdict found to collide, lower slot first."""
    pairs = _close_pairs(final, verdict.colliding, verdict.colliding)
    if len(pairs := pairs[pairs[:, 0] < pairs[:, 1]]) <= 1:
        return pairs
    sources = np.full_like(pairs, -1)
    if np.any(initial.active):
        sources = np.asarray(_standing(*without_shapes(initial, final), rules))[pairs]
    nothing = take(stack_criteria([criteria_from_rows([])]), np.zeros(_PAIRS_AT_ONCE, int))

    def worlds_of(world: World, slots: np.ndarray) -> World:
        both = take_slots(jax.device_get(world), slots)
        whole = {k: np.repeat([getattr(both, k)], len(slots), 0) for k in ("bounds", "next_id")}
        return both.replace(active=both.active & (slots >= 0), **whole)

    # Each pair is verified as a world of its own, so the same kernel decides as for the verdict.
    def collide(now: np.ndarray, earlier: np.ndarray) -> Any:
        ends = worlds_of(initial, earlier), worlds_of(final, now)
        return verify_batch(*ends, nothing, rules).colliding[:, 0]

    blocks = np.resize(np.arange(len(pairs)), (-(-len(pairs) // _PAIRS_AT_ONCE), _PAIRS_AT_ONCE))
    found = np.concatenate([collide(pairs[rows], sources[rows]) for rows in blocks])
    return pairs[found[: len(pairs)]]


def _collisions(initial: World, final: World, verdict: Verdict, rules: StrictRules) -> list[Fault]:
    if not len(pairs := colliding_pairs(initial, final, verdict, rules)):
        return []
    pairs = np.unique(np.sort(_first_partners(np.vstack([pairs, pairs[:, ::-1]]))), axis=0)
    shapes = shapes_for(final)
    depths = np.array([_depth(each, shapes) for each in unstack(_bodies(final, pairs, shapes))])
    return [  # a later fault of a slot replaces an earlier one, so the deepest comes last
        Fault("colliding", slot, other, depth=_metres(depths[row]))
        for row in np.argsort(depths)
        for slot, other in (pairs[row].tolist(), pairs[row, ::-1].tolist())
    ]


def _falls(final: Any, verdict: Any, rules: StrictRules) -> list[Fault]:
    unsupported = (verdict.height == Height.FLAGGED) & ~verdict.out_of_bounds
    if not len(slots := np.flatnonzero(unsupported)):
        return []
    shapes, z = shapes_for(final), final.position[:, 2]
    bears = _bodies(final, np.arange(final.capacity), shapes).bears_weight
    pairs = _close_pairs(final, unsupported & (final.scatter == 0), bears)
    pairs = pairs[z[pairs[:, 1]] < z[pairs[:, 0]]]
    pairs = _first_partners(pairs[np.argsort(-(z + final.size[:, 2])[pairs[:, 1]], kind="stable")])
    pairs = np.vstack([np.column_stack([slots, slots]), pairs])  # with itself means the ground
    listed = zip(unstack(_bodies(final, pairs, shapes)), pairs.tolist(), strict=True)
    gaps = np.array([(_clearance if a == b else _gap)(each, shapes) for each, (a, b) in listed])

    def fault(row: int) -> Fault:
        (slot, other), gap = pairs[row].tolist(), gaps[row]
        if other == slot and gap < 0:
            return Fault("unsupported", slot, depth=_metres(-gap), cause="buried")
        cause: Any = "overhanging"
        if other == slot or gap > rules.support_gap:
            cause = "floating"
        elif verdict.height[other] in (Height.FLAGGED, Height.PREEXISTING):
            cause = "unheld"
        beneath = None if other == slot else other
        return Fault("unsupported", slot, beneath, gap=_metres(gap), cause=cause)

    return [fault(row) for row in np.argsort(-gaps, kind="stable")]


def _metres(length: float) -> float:
    return round(float(length), 2)


def _close_pairs(world: Any, firsts: Any, seconds: Any) -> np.ndarray:
    """Returns the pairs [K, 2] from two masks whose footprints may meet."""
    first, second = np.flatnonzero(firsts), np.flatnonzero(seconds)
    is_tilted = np.any(world.rotation[:, :2], -1)
    radius = np.hypot(*world.size.T[:2]) / 2 * 2**0.5 + is_tilted * np.abs(world.size[:, 2])
    x, y = (np.subtract.outer(each[first], each[second]) for each in world.position.T[:2])
    rows, columns = np.nonzero(np.hypot(x, y) <= np.add.outer(radius[first], radius[second]))
    return np.column_stack([first[rows], second[columns]])


def _first_partners(pairs: np.ndarray) -> np.ndarray:
    pairs = pairs[np.argsort(pairs[:, 0], kind="stable")]
    return pairs[np.arange(len(pairs)) - np.searchsorted(pairs[:, 0], pairs[:, 0]) < _MOST_PARTNERS]


def _bodies(world: Any, slots: np.ndarray, shapes: ShapeTable) -> Bodies:
    """Does what `bodies_of` does for some slots, on the host, where no shape needs compiling."""
    rows = np.asarray(shapes.row_of_asset)
    shape = rows[np.asarray(drawn_assets(world)).clip(-1, len(rows) - 1)]
    return Bodies(
        **{k: np.asarray(getattr(world, k))[slots] for k in ("active", "scatter", "exempt")},  # type: ignore[arg-type]
        **{k: np.float32(getattr(world, k))[slots] for k in ("position", "rotation", "size")},  # type: ignore[index]
        shape=np.where(world.scatter == 0, shape, np.int32(BOX))[slots],  # type: ignore[arg-type]
    )


@partial(jax.jit, static_argnames="rules")
def _standing(initial: World, final: World, rules: StrictRules) -> jax.Array:
    return pair(initial, final, rules).standing


@jax.jit
def _depth(pair: Bodies, shapes: ShapeTable) -> jax.Array:
    """Returns the shortest shift in `DIRECTIONS` that frees the smaller object, and does not
    take it into the ground."""
    small, large = solids.smaller_first(*(solids.solid_of(take(pair, n)) for n in range(2)))
    lookups, ways = solids.both_ways(small, large, large.axes), jnp.float32(fixed.DIRECTIONS)

    def shortest(way: jax.Array) -> jax.Array:
        # The shift doubles until it frees them, and the last doubling is then bisected.
        def narrow(bounds: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            stuck, free = bounds
            tried = jnp.where(
                jnp.isinf(free), jnp.maximum(2 * stuck, _FIRST_SHIFT), (stuck + free) / 2
            )
            meets = solids.overlap(lookups, way * tried, None, shapes)[0]
            return jnp.where(meets, tried, stuck), jnp.where(meets, free, tried)

        def is_wide(bounds: tuple[jax.Array, jax.Array]) -> jax.Array:
            return bounds[1] - bounds[0] > _PRECISION * jnp.maximum(bounds[0], 1)

        return while_loop(is_wide, narrow, (jnp.float32(0), jnp.float32(jnp.inf)))[1]

    lengths = jax.vmap(shortest)(ways)
    sinks = (
        small.position[2] + lengths * (ways * large.axes[2]).sum(-1)
        < jnp.minimum(small.position[2], 0) - 1e-3
    )
    return jnp.where(sinks, jnp.inf, lengths).min()


@jax.jit
def _gap(pair: Bodies, shapes: ShapeTable) -> jax.Array:
    """Returns how far the first object would fall before it landed on the second."""
    z = pair.position[0, 2]
    return z - landing_height(take(pair, 0), take(pair, 1), z, shapes)


@jax.jit
def _clearance(pair: Bodies, shapes: ShapeTable) -> jax.Array:
    """Returns the height of the first object's lowest point."""
    body = take(pair, 0)
    of_its_shape = body.position[2] - ground_height(body, shapes)
    return jnp.where(body.has_shape, of_its_shape, boxes_of(body).bottom)
