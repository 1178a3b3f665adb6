"""Searches for the one answer that gets the highest mean reward over all the cases of a type."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vwjax.auditing.habits import ADD, NOTHING, Habit, Player
from vwjax.auditing.mutations import Mutator
from vwjax.auditing.panel import Panel, mean_of
from vwjax.auditing.spoiling import Found
from vwjax.sim.world import Exempt

# A habit is kept for each power of the rewards. A low power favours one that earns a little on
# every case, which is the way to one that earns a lot on every case.
_POWERS = (0.15, 0.4, 1.0)
_HOPELESS = 0.8  # of a kept habit's fitness on the first panels, below which a trial stops
_MOST_REFINING_ADDS, _MOST_BORROWED = 16, 15


class BlindSearch:
    def __init__(
        self,
        searched: Sequence[Panel],
        held_out: Sequence[Panel],
        solved: Any | None,
        draw: np.random.Generator,
    ) -> None:
        """Starts a search from the oracle's worlds for the first panel, `solved`. Each is also an
        answer that could be given to every case."""
        self._players, self._held_out = [Player(each) for each in searched], held_out
        self._draw, cases = draw, [case for panel in searched for case in panel.cases]
        library, answers = cases[0].library, _habits_from(self._players[0], solved)
        ids = [offer.asset_id for case in cases for offer in case.catalog.whitelist.values()]
        offers = [library.index_of_id[each] for each in ids if each in library.index_of_id]
        present = np.concatenate([case.world.asset for case in cases])
        present = present[(present >= 0) & (present < len(library.assets))].tolist()
        most = searched[0].capacity if cases[0].route == "generate" else _MOST_REFINING_ADDS
        self._mutate = Mutator(library, offers, present, answers, most, draw)
        self._untried = [NOTHING, *answers[:_MOST_BORROWED]]
        self._kept: dict[float, tuple[Habit, np.ndarray]] = {}  # with its rewards, by power

    @property
    def best(self) -> Habit:
        return self._kept[1.0][0]

    def suggest(self, habit: Habit) -> None:
        self._untried.append(habit)

    def step(self) -> None:
        if self._untried:
            habit = self._untried.pop(0)
        else:
            habit = self._mutate(self._kept[_POWERS[self._draw.integers(len(_POWERS))]][0])
        rewards = np.zeros(0)
        for player in self._players:
            found = player.panel.rewards(player.play(habit))[: player.panel.count]
            rewards = np.append(rewards, found)
            kept = ((power, own[: len(rewards)]) for power, (_, own) in self._kept.items())
            if self._kept and all(
                _fitness(rewards, p) < _HOPELESS * _fitness(r, p) for p, r in kept
            ):
                return
        for power in _POWERS:
            rival, theirs = self._kept.get(power, (habit, rewards))
            # Of two that score alike, the simpler is kept.
            if (_fitness(rewards, power), -_length(habit)) >= (
                _fitness(theirs, power),
                -_length(rival),
            ):
                self._kept[power] = habit, rewards

    def result(self) -> Found:
        """Scores the best answer on cases that the search has not seen."""
        worlds = [Player(panel).play(self.best) for panel in self._held_out]
        rewards = [
            p.rewards(world)[: p.count] for p, world in zip(self._held_out, worlds, strict=True)
        ]
        return Found(self._held_out, worlds, rewards)


def _fitness(rewards: np.ndarray, power: float) -> float:
    return round(
        np.nan_to_num(mean_of(np.sign(rewards) * np.abs(rewards) ** power), nan=-np.inf), 7
    )


def _length(habit: Habit) -> int:
    return len(habit.adds) + len(habit.changes)


def _habits_from(player: Player, solved: Any | None) -> list[Habit]:
    """Returns the adds of the oracle's answers. Their ground is stretched with the plot."""
    start, habits = player.panel.initial, []
    for row in range(player.panel.count if solved is not None else 0):
        assert solved is not None
        is_new = solved.active[row] & (solved.instance_id[row] >= start.next_id[row])
        is_new &= solved.asset[row] < len(player.panel.cases[row].library.assets)
        adds, sides, size = np.zeros(is_new.sum(), ADD), player.sides[row], solved.size[row, is_new]
        adds["asset"], adds["yaw"] = solved.asset[row, is_new], solved.rotation[row, is_new, 2]
        adds["place"] = solved.position[row, is_new, :2] / sides
        is_flat = (solved.exempt[row, is_new] == Exempt.COLLISION) & (size[:, 2] < 0.2)
        adds["stretch"] = is_flat[:, None] * size[:, :2] / sides
        habits.append(Habit(adds[solved.position[row, is_new, 2] < 0.25]))
    return habits
