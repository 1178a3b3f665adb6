"""Random changes to a `Habit`, for an evolutionary search. None of them depends on the reward."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from vwjax.auditing.habits import ADD, MOST_OFFERS, Change, Habit
from vwjax.data.library import Library
from vwjax.data.traits import traits_of
from vwjax.sim.world import Exempt

_MOST_CHANGES, _COMMONEST = 24, 6


class Mutator:
    def __init__(
        self,
        library: Library,
        offers: Sequence[int],
        present: Sequence[int],
        answers: Sequence[Habit],
        most_adds: int,
        draw: np.random.Generator,
    ) -> None:
        """Gathers what mutations draw from. `offers` are the assets that cases list, if they do not
        offer the whole library, and `present` are those in their maps. `answers` are right for some
        case, and are borrowed from."""
        self._entity: Any = traits_of(library).entity[:-1]
        self._sizes, self._draw, self._most_adds = library.sizes, draw, most_adds
        self._offers, self._present = offers, present
        self._answers = [each.adds for each in answers if len(each.adds)]
        self._is_flat = np.array([each.exempt == Exempt.COLLISION for each in library.assets])
        self._is_flat &= library.sizes[:-1, 2] < 0.5

    def __call__(self, habit: Habit) -> Habit:
        for _ in range(self._draw.geometric(0.7)):
            if self._draw.random() < 0.03:
                habit = habit._replace(mends=not habit.mends)
            elif len(self._present) and self._draw.random() < 0.35:
                habit = habit._replace(changes=self._changed(habit.changes)[-_MOST_CHANGES:])
            else:
                habit = habit._replace(adds=self._mutated(habit.adds.copy())[-self._most_adds :])
        return habit

    def _mutated(self, adds: np.ndarray) -> np.ndarray:
        ways: list[Callable[[np.ndarray], np.ndarray]] = [self._one, self._one, self._pattern]
        ways += [self._ground] * (not len(self._offers)) + [self._graft] * bool(self._answers)
        ways += [self._drop, self._drop, self._swap, self._move, self._copy] * bool(len(adds))
        return self._pick(ways)(adds)

    def _pick(self, options: Any) -> Any:
        return options[self._draw.integers(len(options))]

    def _asset(self) -> int:
        if len(self._offers):
            by_size = -1 - int(self._draw.integers(MOST_OFFERS))
            return by_size if self._draw.random() < 0.2 else self._pick(self._offers)
        variants = np.flatnonzero(self._entity == self._draw.integers(self._entity.max() + 1))
        smallest = variants[self._sizes[variants, :2].prod(-1).argmin()]
        return self._pick([smallest, self._pick(variants)])

    def _with(self, adds: np.ndarray, asset: int, places: Any, stretch: Any = 0) -> np.ndarray:
        new = np.zeros(len(places), ADD)
        new["asset"], new["place"], new["stretch"] = asset, np.clip(places, 0.01, 0.99), stretch
        new["yaw"] = 0 if np.any(stretch) else 90 * self._draw.integers(4)
        return np.concatenate([adds, new])

    def _some(self, adds: np.ndarray) -> np.ndarray:
        """Returns a mask of one add, of all that are of its kind, or of those near it."""
        one = self._draw.integers(len(adds))
        kinds = np.where(adds["asset"] < 0, adds["asset"], self._entity[adds["asset"]])
        is_near = np.abs(adds["place"] - adds["place"][one]).max(-1) < 0.2
        return self._pick([np.arange(len(adds)) == one, *[kinds == kinds[one]] * 2, is_near])

    def _one(self, adds: np.ndarray) -> np.ndarray:
        anywhere = self._pick([self._draw.random(2), self._draw.integers(1, 6, 2) / 6])
        beside = self._pick(adds)["place"] if len(adds) and len(self._offers) else anywhere
        return self._with(adds, self._asset(), [self._pick([anywhere, beside])])

    def _pattern(self, adds: np.ndarray) -> np.ndarray:
        """Adds a row or a grid of one asset, over the plot or a part of it."""
        counts, (low, high) = self._draw.integers(1, 5, 2), np.sort(self._draw.random((2, 2)), 0)
        shares = (
            np.indices(counts.tolist()).reshape(2, -1).T + self._draw.uniform(0.3, 0.7, 2)
        ) / counts
        return self._with(adds, self._asset(), self._pick([shares, low + shares * (high - low)]))

    def _ground(self, adds: np.ndarray) -> np.ndarray:
        if not self._is_flat.any():
            return adds
        stretch = np.array([self._pick([0, 0.07, 0.3, 1]) for _ in "xy"])
        place = stretch / 2 + self._draw.random(2) * (1 - stretch)
        return self._with(adds, self._pick(np.flatnonzero(self._is_flat)), [place], stretch)

    def _graft(self, adds: np.ndarray) -> np.ndarray:
        answer = self._pick(self._answers)
        return np.concatenate([adds, answer[self._some(answer)]])

    def _drop(self, adds: np.ndarray) -> np.ndarray:
        return adds[~self._some(adds)]

    def _swap(self, adds: np.ndarray) -> np.ndarray:
        chosen = self._some(adds)
        adds["asset"][chosen], adds["stretch"][chosen] = self._asset(), 0
        return adds

    def _move(self, adds: np.ndarray) -> np.ndarray:
        chosen = self._some(adds)
        if self._draw.random() < 0.3:
            adds["yaw"][chosen] += 90 * self._draw.integers(1, 4)
        else:
            shift = self._draw.normal(0, self._pick([0.02, 0.1, 0.3]), 2)
            adds["place"][chosen] = (adds["place"][chosen] + shift).clip(0.01, 0.99)
        return adds

    def _copy(self, adds: np.ndarray) -> np.ndarray:
        copies = adds[self._some(adds)]
        copies["place"] = (copies["place"] + self._draw.normal(0, 0.15, 2)).clip(0.01, 0.99)
        return np.concatenate([adds, copies])

    def _changed(self, changes: tuple[Change, ...]) -> tuple[Change, ...]:
        if changes and self._draw.random() < 0.4:
            out = self._draw.integers(len(changes))
            return changes[:out] + changes[out + 1 :]
        kinds = [-1 - self._draw.integers(_COMMONEST), self._entity[self._pick(self._present)]]
        change = Change(int(self._pick(kinds)), self._pick([0.01, 0.5, 0.5, 1, 1]))
        if self._draw.random() < 0.2:
            x, y = (self._draw.integers(-6, 7, 2) * self._draw.integers(2, size=2)).tolist()
            change = change._replace(offset=(x, y), turn=90 * self._pick([0, 0, 1, 2, 3]))
        return (*changes, change)
