"""Makes a mesh's `Shape`, by casting rays through a grid of cells along each axis.

The mesh need not be watertight, and its faces may point either way. Coordinates here are in cells.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from vwjax.sim.shapes import COLUMNS, EMPTY_SPAN, PROBES, SPANS, TOP, Shape

_GRID = (COLUMNS,) * 3
_RAY_OFFSET = np.array([0.500137, 0.500291])  # just off the centre, so that no ray meets an edge
_TESTS_AT_ONCE = 2**19
_REUSE_WEIGHT = 0.5
_TOP_WEIGHT = 0.4  # in spreading the probes. Undersides matter more, since they bear the weight


class _Hits(NamedTuple):
    """Where the rays along one axis cross the surface."""

    ray: np.ndarray  # [H, 2] its cell on the two other axes
    depth: np.ndarray  # [H] along the axis
    facing: np.ndarray  # [H] +1 or -1


def shape_of(triangles: np.ndarray, proportions: np.ndarray) -> Shape:
    """Makes the shape of triangles [T, 3, 3] that lie in a unit box on the origin. Its probes are
    spread evenly for an object whose sides have these `proportions` [3]."""
    corners = (triangles.astype(float) + np.array([0.5, 0.5, 0])) * COLUMNS
    hits = [_cast(corners, axis) for axis in range(3)]
    crossed = [_cells_of(each, axis) for axis, each in enumerate(hits)]
    surface = crossed[0] | crossed[1] | crossed[2] | _cells_on_edges(corners)
    solid = _interior(hits, surface) | crossed[2]
    # Walls and wires that are thinner than a cell hold no cell's centre, and are kept a cell wide.
    solid |= surface & ~_grown(_grown(solid, 0), 1)
    spans = _fewer(_spans(solid, hits[2]))

    column = spans[:, 0] * COLUMNS + spans[:, 1]
    columns = np.full((COLUMNS, COLUMNS, SPANS, 2), EMPTY_SPAN, np.uint8)
    columns[spans[:, 0], spans[:, 1], _rank_within(column)] = spans[:, 2:]
    middles = np.column_stack([(spans[:, :2] + 0.5) / COLUMNS - 0.5, spans[:, 2:].mean(1) / TOP])
    centre = np.average(middles, axis=0, weights=spans[:, 3] - spans[:, 2] + 1)
    return Shape(columns, _spread(spans, proportions).astype(np.uint8), centre.astype(np.float32))


def _members(counts: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Enumerates groups of these sizes, as each member's group and its number there. It yields
    them in parts, which bounds the memory."""
    part = np.cumsum(counts) // _TESTS_AT_ONCE
    for groups in np.split(np.arange(len(counts)), np.flatnonzero(np.diff(part)) + 1):
        yield (group := np.repeat(groups, counts[groups])), _rank_within(group)


def _rank_within(groups: np.ndarray) -> np.ndarray:
    """Numbers each entry of a sorted array among its equals."""
    numbers = np.arange(len(groups))
    return numbers - np.maximum.accumulate(numbers * (np.diff(groups, prepend=-1) != 0))


def _cast(corners: np.ndarray, axis: int) -> _Hits:
    flat, depths = np.delete(corners, axis, -1) - _RAY_OFFSET, corners[..., axis]
    low = np.ceil(flat.min(1)).clip(0).astype(int)
    sides = (np.floor(flat.max(1)).clip(max=COLUMNS - 1).astype(int) - low + 1).clip(0)
    (ax, ay), (bx, by) = (flat[:, 1] - flat[:, 0]).T, (flat[:, 2] - flat[:, 0]).T
    area = ax * by - ay * bx
    found = []
    for face, number in _members(sides.prod(-1) * (np.abs(area) > 1e-9)):
        row, place = np.divmod(number, sides[face, 1])
        x, y = row + (low[:, 0] - flat[:, 0, 0])[face], place + (low[:, 1] - flat[:, 0, 1])[face]
        u, v = (
            (x * by[face] - y * bx[face]) / area[face],
            (ax[face] * y - ay[face] * x) / area[face],
        )
        hit = np.flatnonzero((u >= 0) & (v >= 0) & (u + v <= 1))
        face, u, v = face[hit], u[hit], v[hit]
        depth = (1 - u - v) * depths[face, 0] + u * depths[face, 1] + v * depths[face, 2]
        ray = low[face] + np.column_stack([row[hit], place[hit]])
        found.append((ray, depth, np.sign(area[face]).astype(np.int8)))
    return _Hits(*map(np.concatenate, zip(*found, strict=True)))


def _cell(coordinates: np.ndarray) -> np.ndarray:
    return coordinates.clip(0, COLUMNS - 1).astype(int)


def _cells_of(hits: _Hits, axis: int) -> np.ndarray:
    cells = np.zeros(_GRID, bool)
    np.moveaxis(cells, axis, -1)[*hits.ray.T, _cell(hits.depth)] = True
    return cells


def _cells_on_edges(corners: np.ndarray) -> np.ndarray:
    starts, ends = corners.reshape(-1, 3), np.roll(corners, 1, axis=1).reshape(-1, 3)
    steps = np.ceil(np.abs(ends - starts).max(-1)).clip(1, COLUMNS).astype(int)
    cells, strides = np.zeros(_GRID, bool), (ends - starts) / steps[:, None]
    for edge, number in _members(steps):
        cells[*_cell(starts[edge] + number[:, None] * strides[edge]).T] = True
    return cells


def _interior(hits: list[_Hits], surface: np.ndarray) -> np.ndarray:
    """Finds the cells whose centres are inside. Such a cell has surface on its four sides and above
    it. That is also true among the trunks of a grove, so the cell must be behind the faces that it
    sees, or else in a sealed room. Many meshes have no floor, so nothing is asked of one."""
    enclosed, votes = np.ones(_GRID, bool), np.zeros(_GRID, np.int8)
    for axis, (ray, depth, facing) in enumerate(hits):
        place = (np.ceil(depth - 0.5).clip(0, COLUMNS).astype(int), *ray.T)
        counts = np.zeros((2, COLUMNS + 1, COLUMNS, COLUMNS), np.int16)
        np.add.at(counts[0], place, np.int16(1))
        np.add.at(counts[1], place, facing.astype(np.int16))
        for step in range(COLUMNS):  # several times quicker than `cumsum`
            counts[:, step + 1] += counts[:, step]
        before, after = counts[:, :-1], counts[:, -1:] - counts[:, :-1]
        for crossings, winding in (after,) if axis == 2 else (before, after):
            enclosed &= np.moveaxis(crossings > 0, 0, axis)
            votes += np.moveaxis(winding != 0, 0, axis)
    inside = enclosed & (votes >= 3)
    if not (enclosed & ~inside & ~surface).any():
        return inside
    rooms, count = ndimage.label(~surface)
    is_open = np.zeros(count + 1, bool)
    is_open[0] = is_open[rooms[~enclosed]] = True
    return inside | enclosed & _grown(_grown(_grown(~is_open[rooms], 0), 1), 2)


def _grown(cells: np.ndarray, axis: int) -> np.ndarray:
    """Adds each cell's two neighbours along an axis."""
    grown = cells.copy()
    target, source = np.moveaxis(grown, axis, 0), np.moveaxis(cells, axis, 0)
    target[1:] |= source[:-1]
    target[:-1] |= source[1:]
    return grown


def _spans(solid: np.ndarray, upward: _Hits) -> np.ndarray:
    """Lists the vertical runs of solid cells, as [K, 4] like `Shape.probes`. A run ends exactly
    where the column's ray crosses the surface, which is finer than a cell."""
    x, y, z = np.unravel_index(
        np.flatnonzero(np.diff(solid, axis=-1, prepend=False, append=False)),
        (COLUMNS, COLUMNS, COLUMNS + 1),
    )
    x, y, first, last = x[::2], y[::2], z[::2], z[1::2] - 1
    lowest, highest = np.full(_GRID, np.nan, np.float32), np.full(_GRID, np.nan, np.float32)
    place, depth = (*upward.ray.T, _cell(upward.depth)), upward.depth.astype(np.float32)
    np.fmin.at(lowest, place, depth)
    np.fmax.at(highest, place, depth)
    bottom, top = lowest[x, y, first], highest[x, y, last]
    ends = [np.where(np.isnan(bottom), first, bottom), np.where(np.isnan(top), last + 1, top)]
    return np.column_stack(
        [x, y, (np.transpose(ends) * TOP / COLUMNS).round().clip(0, TOP)]
    ).astype(int)


def _fewer(spans: np.ndarray) -> np.ndarray:
    """Closes each column's smallest gaps, until it has at most `SPANS` spans."""
    column = spans[:, 0] * COLUMNS + spans[:, 1]
    gap = np.where(np.diff(column, prepend=-1) != 0, 2 * TOP, spans[:, 2] - np.roll(spans[:, 3], 1))
    starts = np.sort(np.lexsort((-gap, column))[_rank_within(column) < SPANS])
    return np.column_stack([spans[starts, :3], np.maximum.reduceat(spans[:, 3], starts)])


def _spread(spans: np.ndarray, proportions: np.ndarray) -> np.ndarray:
    """Chooses `PROBES` spans, each the farthest from those before it. It prefers rows and columns
    that have none yet, so that a thin wall which crosses the shape anywhere meets a probe."""
    width, depth, height = proportions
    scale = np.array([width / COLUMNS, depth / COLUMNS, height / TOP, _TOP_WEIGHT * height / TOP])
    points = np.ascontiguousarray((spans * scale).T, np.float32)  # [4, K]
    chosen = [int(np.argmax(spans[:, 3] - spans[:, 2] - np.abs(spans[:, :2] - 31.5).sum(-1) / 64))]
    nearest, novelty = np.full(len(spans), np.inf, np.float32), np.ones(len(spans), np.float32)
    xs, ys = np.ascontiguousarray(spans[:, :2].T, np.uint8)
    while len(chosen) < PROBES:
        last = chosen[-1]
        np.minimum(nearest, np.square(points - points[:, last, None]).sum(0), out=nearest)
        for line in (xs, ys):
            novelty[line == line[last]] *= _REUSE_WEIGHT
        chosen.append(int((nearest * novelty).argmax()))
    return spans[chosen]
