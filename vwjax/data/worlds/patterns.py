"""Finds the rows, rings and scatters among a plan's adds, each of which one call can make."""

import itertools
import math
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
from scipy.cluster.hierarchy import fclusterdata

from vwjax.data.case import Step
from vwjax.data.library import Library
from vwjax.data.worlds.site import Site, Thing

ROW, RING, SCATTER = "row", "ring", "scatter"
_LEAST = {ROW: 3, RING: 3, SCATTER: 4}
_EXACT = 0.03  # metres
_CLUMP = 8.0  # metres between neighbours in one scatter, at most

Found = tuple[list[int], tuple[str, tuple[float, ...]]]  # a pattern's members, and its numbers


def with_patterns(
    steps: list[Step], things: list[Thing], ground: Site, loose: Collection[str], library: Library
) -> list[Step]:
    """Marks the steps of each pattern, and puts them together. Only entities that are `loose` are
    scattered. That comes last, since it takes other spots than these."""
    alike: dict[tuple[str | None, str], list[int]] = {}
    for number, step in enumerate(steps):
        if step.vector[2] == 0 and (step.asset_id or step.stage == "ground"):
            alike.setdefault((step.stage, step.name), []).append(number)
    places, marked = np.array([step.vector for step in steps], float), list(steps)
    order = [(False, number, 0) for number in range(len(steps))]
    for left in alike.values():
        asset = things[left[0]].asset
        is_loose = asset and library.card_of(asset).entity in loose
        found = itertools.chain(
            _rings(left, places),
            _rows(left, places),
            _scatters(left, things, ground) if is_loose else (),
        )
        for members, pattern in found:
            for rank, number in enumerate(members):
                marked[number] = replace(steps[number], pattern=pattern)
                order[number] = (pattern[0] == SCATTER, min(members), rank)
                left.remove(number)
    return [marked[number] for number in sorted(range(len(steps)), key=order.__getitem__)]


def _plain(*numbers: float) -> tuple[float, ...]:
    return tuple(round(float(each), 2) for each in numbers)


def _rows(left: list[int], places: np.ndarray) -> Iterator[Found]:
    """Yields the longest row first. The caller takes each one's members out of `left`."""
    while len(left) >= _LEAST[ROW]:
        own, best = places[left], list[int]()
        for first, start in enumerate(own):
            gaps = np.hypot(*(own[:, :2] - start[:2]).T) + 1e9 * (own[:, 3] != start[3])
            for second in (each for each in np.argsort(gaps)[1:5] if _EXACT < gaps[each] < 1e9):
                row = [first, int(second)]
                while True:
                    ahead = start + (own[row[-1]] - start) * len(row) / (len(row) - 1)
                    if (misses := np.abs(own - ahead).max(-1)).min() > _EXACT:
                        break
                    row.append(int(misses.argmin()))
                best = max(best, row, key=len)
        if len(best) < _LEAST[ROW]:
            return
        numbers = _plain(*own[best[0], :2], *own[best[-1], :2], own[best[0], 3])
        yield [left[each] for each in best], (ROW, numbers)


def _rings(left: list[int], places: np.ndarray) -> Iterator[Found]:
    """Finds the objects that one `asset_ring` call could add. A ring begins on the +x side of
    whatever stands in its middle, and faces it."""
    for first in [each for each in left if places[each, 3] == 90]:
        offsets = places[first, :2] - places[:, :2]
        for middle in places[(offsets[:, 1] == 0) & (offsets[:, 0] > 0) & (offsets[:, 0] < _CLUMP)]:
            radius = places[first, 0] - middle[0]
            for count in range(8, _LEAST[RING] - 1, -1) if first in left else ():
                angles = np.linspace(0, 2 * math.pi, count, endpoint=False)
                spots = middle[:2] + radius * np.stack([np.cos(angles), np.sin(angles)], -1)
                misses = np.abs(places[left, None, :2] - spots).max(-1)  # [left, count]
                members = [left[each] for each in misses.argmin(0)]
                turns = (places[members, 3] - np.degrees(angles) + 90) % 360 - 180
                if misses.min(0).max() <= _EXACT and np.abs(turns).max() <= 1:
                    yield members, (RING, _plain(*middle[:2], radius))
                    break


def _scatters(left: list[int], things: list[Thing], ground: Site) -> Iterator[Found]:
    if len(numbers := list(left)) < _LEAST[SCATTER]:
        return
    points = np.array([things[each].place[:2] for each in numbers])
    clumps = fclusterdata(points, _CLUMP, "distance")
    for clump in np.unique(clumps):
        inside = points[clumps == clump]
        low, high = np.floor(inside.min(0)), np.ceil(inside.max(0))
        (x, y), size = (low + high) / 2, (*(high - low + 2 * things[numbers[0]].radius), 0)
        area = Thing("", None, x, y, size)
        if len(inside) >= _LEAST[SCATTER] and not ground.touching(area):
            members = [each for each, own in zip(numbers, clumps, strict=True) if own == clump]
            yield members, (SCATTER, _plain(*low, *high))
