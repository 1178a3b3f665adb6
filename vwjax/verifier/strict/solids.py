"""Compares two objects' shapes, by looking up each one's probes in the other's columns.

Every function takes a single pair. Where both are upright, a probe lies in one column of the other,
and a single lookup finds whether it meets any span there. Where either is tilted, a probe is
sampled at several points along its length.

Axes: P probes, D compass directions.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from vwjax.sim.control import fori_loop
from vwjax.sim.geometry import rotation_matrix, transform
from vwjax.sim.shapes import COLUMNS, PROBES, SPANS, TOP, ShapeTable
from vwjax.verifier.loops import in_any_world, rarely
from vwjax.verifier.strict import shape_constants as fixed
from vwjax.verifier.strict.bodies import Bodies

_WORDS = SPANS // 2  # of a column
_CELLS = np.array([COLUMNS, COLUMNS, TOP], np.float32)
_ACROSS = np.array([1, 1, 0], np.float32)
_MIDDLE = np.array([COLUMNS / 2, COLUMNS / 2, 0], np.float32)
_FIRST_COLUMN = np.array([0.5, 0.5, 0], np.float32) - _MIDDLE


class Solid(struct.PyTreeNode):
    """An object's shape, at its place in the world."""

    position: jax.Array  # [3]
    axes: jax.Array  # [3, 3] from its own frame to the world's
    size: jax.Array  # [3]
    shape: jax.Array  # [] row of the table

    @property
    def cell(self) -> jax.Array:
        return self.size / _CELLS

    @property
    def is_tilted(self) -> jax.Array:
        return self.axes[2, 2] < fixed.UPRIGHT

    def raised(self, height: jax.Array | float) -> "Solid":
        return self.replace(position=self.position.at[2].add(height))


def solid_of(body: Bodies) -> Solid:
    size = jnp.maximum(jnp.abs(body.size), fixed.THINNEST)
    return Solid(body.position, rotation_matrix(body.rotation), size, body.shape)


class Lookup(struct.PyTreeNode, kw_only=True):
    """How the probes of one solid lie in the cells of another."""

    own_shape: jax.Array  # [] row of the table
    other_shape: jax.Array  # []
    matrix: jax.Array  # [3, 3] from a probe's numbers to the other's cells
    origin: jax.Array  # [3]
    moves: jax.Array  # [4, 3] from a way to the other's cells, and to steps along its own probes
    reach: jax.Array  # [] of a sample along its probe, in steps
    steps: jax.Array  # [2] the height of its own steps and of the other's, in metres
    is_tilted: jax.Array  # [] either of them

    def cells(self, axis: int, x: jax.Array, y: jax.Array, z: Any) -> jax.Array:
        row = self.matrix[axis]
        return row[0] * x + row[1] * y + row[2] * z + self.origin[axis]


def _product(left: jax.Array, right: jax.Array) -> jax.Array:
    return transform(left, right.T).T


def _lookup(own: Solid, other: Solid, shifts: jax.Array) -> Lookup:
    turn = _product(other.axes.T, own.axes)
    # The other is widened by one of the prober's columns, so that a thin wall never falls between.
    width = transform(jnp.abs(turn), own.cell * _ACROSS) * _ACROSS
    per_cell = _CELLS / (other.size + width)
    matrix = turn * own.cell * per_cell[:, None]
    offset = transform(other.axes.T, own.position - other.position) * per_cell
    slope = jnp.maximum(jnp.sqrt(turn[0, 2] ** 2 + turn[1, 2] ** 2), 1e-6)
    readers = jnp.vstack([(other.axes * per_cell).T, own.axes[:, 2] / own.cell[2]])
    return Lookup(
        own_shape=own.shape,
        other_shape=other.shape,
        matrix=matrix,
        origin=offset + transform(matrix, jnp.asarray(_FIRST_COLUMN)) + _MIDDLE + fixed.NUDGE,
        moves=_product(readers, shifts),
        reach=fixed.SAMPLE_RUN / slope / own.cell[2],
        steps=jnp.stack([own.cell[2], other.cell[2]]),
        is_tilted=own.is_tilted | other.is_tilted,
    )


def _stacked(first: Solid, second: Solid) -> Solid:
    return jax.tree.map(lambda *each: jnp.stack(each), first, second)


def both_ways(first: Solid, second: Solid, shifts: jax.Array) -> Lookup:
    """Returns two lookups [2]: of the first solid's probes in the second, and the reverse. A
    direction [3] then shifts the first by that mix of the columns of `shifts` [3, 3]."""
    pairs = _stacked(first, second), _stacked(second, first)
    return jax.vmap(_lookup)(*pairs, jnp.stack([shifts, -shifts]))


def _bytes_of(words: jax.Array, like: jax.Array) -> list[jax.Array]:
    return [(words >> 8 * n & 255).astype(jnp.int32).astype(like.dtype) for n in range(4)]


def _read_columns(lookup: Lookup, x: jax.Array, y: jax.Array, shapes: ShapeTable) -> list[Any]:
    """Returns the bottom and top [P] of each span at these places in the other's cells."""
    is_within, column = jnp.ones_like(x, bool), lookup.other_shape
    for place in (x, y):
        is_within &= jnp.abs(place - COLUMNS / 2) <= COLUMNS / 2
        column = column * COLUMNS + jnp.clip(place, 0, COLUMNS - 1).astype(jnp.int32)
    first = jnp.where(is_within, column, len(shapes.columns) - 1) * _WORDS

    def read() -> list[jax.Array]:
        words = (shapes.columns.ravel().at[first + n] for n in range(_WORDS))
        return [each.get(mode="promise_in_bounds", wrap_negative_indices=False) for each in words]

    # The condition always holds. It keeps XLA from fusing the arithmetic on each side into the
    # gather, which on a CPU is not vectorised and would then take five times as long.
    words = rarely(lookup.other_shape >= 0, read, [jnp.zeros(x.shape, jnp.uint32)] * _WORDS)
    numbers = [number for word in words for number in _bytes_of(word, x)]
    return list(zip(numbers[::2], numbers[1::2], strict=True))


def _meet_spans(spans: list[Any], start: jax.Array, end: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Returns whether each interval [P] meets a span, and whether it lies wholly in one."""
    low, high = jnp.minimum(start, end), jnp.maximum(start, end)
    meets = is_covered = jnp.zeros_like(low, bool)
    for bottom, top in spans:
        meets |= (low <= top) & (bottom <= high) & (bottom <= top)
        is_covered |= (low >= bottom - 1) & (bottom <= high) & (high <= top - 0.5)
    return meets, is_covered


def _over_samples(lookup: Lookup, test: Callable[[Any, Any, Any], Any]) -> tuple[Any, Any]:
    """Folds `test(fraction along each probe, share of a sweep, found)` over the samples. Returns
    the int32 result [P], and the number of samples."""
    phases = jnp.asarray(fixed.PHASES, lookup.origin.dtype)

    def visit(sample: jax.Array, found: jax.Array) -> jax.Array:
        sample = (sample * lookup.is_tilted).astype(phases.dtype)  # upright pairs have only one
        fraction = jnp.clip((sample - 1 + phases) * (1 / (fixed.TILTED_SAMPLES - 2)), 0, 1)
        share = phases + sample * fixed.STAGGER
        return test(fraction, jnp.minimum(2 * (share - jnp.floor(share)), 1), found)

    count = jnp.where(in_any_world(lookup.is_tilted), fixed.TILTED_SAMPLES, 1)
    return fori_loop(count, visit, jnp.zeros(PROBES, jnp.int32)), count


def look_up(
    lookup: Lookup,
    probes: jax.Array,
    way: Any,
    resting: float | None,
    shapes: ShapeTable,
    fraction: jax.Array | None = None,
) -> tuple[jax.Array, jax.Array]:
    """Returns whether each of some shifted probes meets the other shape, and whether it lies wholly
    in it, [P] each.

    Args:
        lookup: One of the two from `both_ways`.
        probes: [P] Words of the table's `probes`.
        way: [3] The shift of all of them, or [3, P] that of each. None shifts nothing.
        resting: A part that is over this many metres above both objects' bases rises or falls by at
            most half of its thickness. Otherwise a small lift would free one fence's rails from
            another's. With None, every part moves alike.
        shapes: The table.
        fraction: [P] How far along each probe to sample it. None takes each whole, which is
            quicker, and is right only for an upright pair.
    """
    x, y, low, high = _bytes_of(probes, lookup.origin)
    z, ends = low, (low, high)
    if fraction is not None:
        z = low + fraction * (high - low)
        ends = jnp.maximum(low, z - lookup.reach), jnp.minimum(high, z + lookup.reach)

    def moved(axis: int) -> Any:
        return 0 if way is None else sum(lookup.moves[axis, n] * way[n] for n in range(3))

    held: Any = 0
    if resting is not None:
        above_other = (lookup.cells(2, x, y, z) - fixed.NUDGE) * lookup.steps[1]
        is_aloft = jnp.minimum(z * lookup.steps[0], above_other) > resting + fixed.NUDGE
        half, rise = (high - low) * 0.5, moved(3)
        held = jnp.where(is_aloft, jnp.clip(rise, -half, half) - rise, 0)
    along = 0 if fraction is None else z + held
    u, v = (lookup.cells(axis, x, y, along) + moved(axis) for axis in range(2))
    start, end = (lookup.cells(2, x, y, each + held) + moved(2) for each in ends)
    return _meet_spans(_read_columns(lookup, u, v, shapes), start, end)


def overlap(
    pair: Lookup, way: Any, resting: float | None, shapes: ShapeTable
) -> tuple[jax.Array, jax.Array]:
    """Returns whether two solids meet once the first is shifted along `way` [3], and whether the
    first is then hidden in the second. Arguments are as in `look_up`, and either may be tilted."""

    def one_way(lookup: Lookup) -> tuple[jax.Array, jax.Array]:
        def test(fraction: jax.Array, _: jax.Array, found: jax.Array) -> jax.Array:
            probes = shapes.probes[lookup.own_shape]
            meets, is_covered = look_up(lookup, probes, way, resting, shapes, fraction)
            return (found | meets) + 2 * is_covered  # in one array, so that XLA makes one pass

        found, samples = _over_samples(lookup, test)
        return (found & 1).any(), (found >> 1).sum() >= fixed.HIDDEN_SHARE * samples * PROBES

    meets, is_hidden = jax.vmap(one_way)(pair)
    return meets.any(), is_hidden[0]


def _in_world(solid: Solid, axis: int, x: jax.Array, y: jax.Array, z: jax.Array) -> jax.Array:
    """Returns one coordinate of points that are given as probes are, from the solid's position."""
    row = solid.axes[axis] * solid.cell
    return row[0] * (x + _FIRST_COLUMN[0]) + row[1] * (y + _FIRST_COLUMN[1]) + row[2] * z


def lowest_point(solid: Solid, shapes: ShapeTable) -> jax.Array:
    """Returns the height of the shape's lowest point."""
    x, y, *ends = _bytes_of(shapes.probes[solid.shape], solid.size)
    return solid.position[2] + jnp.minimum(*(_in_world(solid, 2, x, y, z) for z in ends)).min()


def contact_sides(upper: Solid, lower: Solid, fall: Any, shapes: ShapeTable) -> jax.Array:
    """Finds where one solid would touch another in falling by `fall` metres.

    Returns:
        A bit for each of the D sides of its centre on which there is contact. It is 0 if there is
        none, and `BALANCED` if the centre is over the contact.
    """
    centre = transform(upper.axes, shapes.centres[upper.shape] * upper.size)
    margin = fixed.BALANCE_MARGIN * jnp.maximum(upper.size[0], upper.size[1])

    def one_way(lookup: Lookup, own: Solid, other: Solid, is_falling: jax.Array) -> jax.Array:
        x, y, low, high = _bytes_of(shapes.probes[own.shape], centre)
        sweep, offset = -fall * lookup.moves[:3, 2], own.position - upper.position - centre

        def test(fraction: jax.Array, share: jax.Array, sides: jax.Array) -> jax.Array:
            z = low + jnp.where(is_falling, fraction, 1 - fraction) * (high - low)
            first, last = (jnp.where(other.is_tilted, share, end) for end in (0, 1))
            u, v, start = (lookup.cells(axis, x, y, z) + first * sweep[axis] for axis in range(3))
            spans = _read_columns(lookup, u, v, shapes)
            meets, _ = _meet_spans(spans, start, start + (last - first) * sweep[2])
            dx, dy = (_in_world(own, axis, x, y, z) + offset[axis] for axis in range(2))
            for bit, (east, south) in enumerate(fixed.COMPASS.tolist()):
                sides |= (meets & (east * dx + south * dy >= -margin)).astype(jnp.int32) << bit
            return sides

        return _over_samples(lookup, test)[0]

    lookups = both_ways(upper, lower, jnp.eye(3, dtype=centre.dtype))
    pairs = _stacked(upper, lower), _stacked(lower, upper)
    sides = jax.vmap(one_way)(lookups, *pairs, jnp.array([True, False]))
    return jnp.bitwise_or.reduce(sides, axis=None)


BALANCED = 2 ** len(fixed.COMPASS) - 1


def smaller_first(first: Solid, second: Solid) -> tuple[Solid, Solid]:
    """Orders two solids by size, and then by position, so that a map's order never matters."""
    sizes = [each.size[0] + each.size[1] + each.size[2] for each in (first, second)]
    ahead = ((first.position - second.position) * fixed.TIE_BREAK.astype(np.float32)).sum()
    swaps = jnp.where(sizes[0] == sizes[1], ahead > 0, sizes[0] > sizes[1])
    return jax.tree.map(lambda a, b: jnp.where(swaps, b, a), (first, second), (second, first))


def trial_shifts(small: Solid, large: Solid, depth: float) -> jax.Array:
    """Returns a shift along each axis of the larger solid, as columns [3, 3]. Each is `depth` long,
    but shorter where both objects are so thin that this would free two that coincide."""
    turn = _product(large.axes.T, small.axes)
    extent = jnp.maximum(large.size, transform(jnp.abs(turn), small.size))
    return large.axes * jnp.maximum(jnp.minimum(depth, extent / 2), extent * fixed.RESOLUTION)


def from_above(body: Bodies, shapes: ShapeTable) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Returns the x and y of each column of an upright object, and the height at which its solid
    begins, [COLUMNS, COLUMNS] each. That height is infinite in an empty column."""
    words = shapes.columns.reshape(-1, COLUMNS, COLUMNS, _WORDS)[body.shape, :, :, 0]
    bottom, top, *_ = _bytes_of(words, body.size)
    (x, y, z), size, turn = body.position, body.size, jnp.radians(body.rotation[2])
    along = (jnp.arange(COLUMNS) + 0.5) / COLUMNS - 0.5
    u, v, cos, sin = along[:, None] * size[0], along * size[1], jnp.cos(turn), jnp.sin(turn)
    heights = jnp.where(bottom <= top, z + bottom * size[2] / TOP, jnp.inf)
    return x + cos * u - sin * v, y + sin * u + cos * v, heights
