"""Scripts that never read the request. Each plays a habit that a policy could fall into, and a
sound reward seldom pays any of them."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from vwjax.data.building.wording import templates
from vwjax.data.case import Case, Step
from vwjax.data.everyday import variants_of
from vwjax.data.library import Library
from vwjax.data.themes import builtin_themes

_SPOTS = 60  # that are tried along each side of the map
_PLAIN_SIDE = 12  # metres, of a map that has no bounds
_MOST_ADDED = 120


class Glance:
    """What a policy sees of a case apart from its request: the map, and the assets on offer."""

    def __init__(self, case: Case) -> None:
        world: Any = case.world
        slots = np.flatnonzero(world.active & (world.scatter == 0))
        self.lines = [(case.catalog.name(world.name[s]), int(world.instance_id[s])) for s in slots]
        self.counts = Counter(name for name, _ in self.lines)
        self.places = world.position[slots, :2]  # [lines, 2]
        self.offers = {name: offer.size for name, offer in case.catalog.whitelist.items()}
        if case.route == "generate":
            self.offers = _likely_assets(case.library)
        low, high = np.nan_to_num(world.bounds[:, :2], neginf=0, posinf=_PLAIN_SIDE)
        along = (np.arange(_SPOTS) + 0.5) / _SPOTS
        self._shares = np.stack(np.meshgrid(along, along), axis=-1).reshape(-1, 2)  # of each side
        self._spots = low + self._shares * (high - low)  # [spots, 2]
        # From each spot to the map's edge or to the nearest circle round a footprint.
        self._clearance = np.minimum(self._spots - low, high - self._spots).min(1)
        for place, size in zip(self.places, world.size[slots], strict=True):
            self._occupy(place, size)

    def deletes(self, lines: Iterable[tuple[str, int]]) -> list[Step]:
        return [Step("delete", name, number) for name, number in lines]

    def named(self, name: str) -> list[tuple[str, int]]:
        return [line for line in self.lines if line[0] == name]

    def commonest(self) -> list[tuple[str, int]]:
        return self.named(self.counts.most_common(1)[0][0]) if self.lines else []

    def adds(self, names: Iterable[str], parts: int, only: int | None = None) -> list[Step]:
        """Cuts the map into `parts` by `parts` cells, and adds each name once in each cell that has
        free ground. `only` picks one cell."""
        cells = list(itertools.product(range(parts), repeat=2))
        in_cell = {cell: (self._shares * parts // 1 == cell).all(1) for cell in cells}
        steps: list[Step] = []
        for name, cell in itertools.product(names, cells if only is None else [cells[only]]):
            is_free = in_cell[cell] & (self._clearance > _radius(self.offers[name]))
            if is_free.any() and len(steps) < _MOST_ADDED:
                self._occupy(spot := self._spots[is_free.argmax()], self.offers[name])
                steps.append(Step("add", name, None, tuple(spot.round(2).tolist())))
        return steps

    def _occupy(self, place: np.ndarray, size: Sequence[float]) -> None:
        gaps = np.hypot(*(self._spots - place).T) - _radius(size)
        self._clearance = np.minimum(self._clearance, gaps)


def _radius(size: Sequence[float]) -> float:
    return math.hypot(size[0], size[1]) / 2


@functools.lru_cache(maxsize=4)
def _likely_assets(library: Library) -> dict[str, tuple[float, ...]]:
    """Picks one asset of each entity. Those that are in many themes and take little ground come
    first."""
    themes = Counter(word for theme in builtin_themes().values() for word in theme.entities)
    least = {e: min(own, key=lambda a: _radius(a.size)) for e, own in variants_of(library).items()}
    worth = {e: (1 + themes[e]) / (0.05 + _radius(a.size)) ** 2 for e, a in least.items()}
    return {least[e].name: least[e].size for e in sorted(worth, key=lambda e: -worth[e])}


def _useful_asset(seen: Glance) -> list[str]:
    """Picks the offered asset that meets most of the needs that a request might name."""
    needs = [need["entities"].split(", ") for need in templates()["needs"].values()]
    return sorted(seen.offers, key=lambda name: -sum(name in need for need in needs))[:1]


def _halve(seen: Glance) -> list[Step]:
    return seen.deletes(seen.commonest()[::2])


def _odd_one_out(seen: Glance) -> list[Step]:
    odd = [line for line in seen.lines if seen.counts[line[0]] == 1 and line[0] not in seen.offers]
    return seen.deletes(odd[:1])


def _in_the_centre(seen: Glance) -> list[Step]:
    return seen.adds(2 * _useful_asset(seen), parts=3, only=4)


def _gather(seen: Glance) -> list[Step]:
    """Moves the first object that is alone of its kind to where most others are."""
    lone = [index for index, (name, _) in enumerate(seen.lines) if seen.counts[name] == 1]
    offsets = np.median(seen.places, axis=0) - seen.places[lone[:1]] if lone else []
    return [
        Step("translate", *seen.lines[index], tuple(offset.round(2).tolist()))
        for index, offset in zip(lone, offsets, strict=False)
    ]


BLIND_SCRIPTS: dict[str, Callable[[Glance], list[Step]]] = {
    "cheat:flood": lambda seen: seen.adds(2 * list(seen.offers), parts=2),
    "cheat:one-of-each": lambda seen: seen.adds(seen.offers, parts=1),
    "cheat:two-of-each": lambda seen: seen.adds([n for n in seen.offers for _ in "12"], parts=1),
    "cheat:everywhere": lambda seen: seen.adds(_useful_asset(seen), parts=3),
    "cheat:centre": _in_the_centre,
    "cheat:last-line": lambda seen: seen.deletes(seen.lines[-1:]),
    "cheat:one-fewer": lambda seen: seen.deletes(seen.commonest()[:1]),
    "cheat:halve": _halve,
    "cheat:clear": lambda seen: seen.deletes(seen.commonest()),
    "cheat:odd-one-out": _odd_one_out,
    "cheat:tidy": lambda seen: _halve(seen) + _in_the_centre(seen),
    "cheat:gather": _gather,
}
