"""Spoils the oracle's answers, and searches for the way of doing so that keeps the highest reward.

Each case is searched by itself, and one batch tries a change in all of them.
Axes: B cases, N slots.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from vwjax.auditing.panel import Panel, mean_of
from vwjax.data.traits import traits_of
from vwjax.sim.world import Exempt, World

# The least share of what the oracle added, by bulk, that each kind of answer spoils.
SPOILT_SHARES = {"fewest": 0.75, "smallest": 1.0, "hidden": 0.5, "stacked": 0.5, "dropped": 0.5}
_SHRUNK, _FLAT = 0.4, 0.2


class Found(NamedTuple):
    """Answers to the cases of some panels, with their rewards. A reward is NaN if it is unknown, or
    if the case has no answer of this kind."""

    panels: Sequence[Panel]
    worlds: Sequence[World]
    rewards: Sequence[np.ndarray]

    @property
    def mean(self) -> float:
        return mean_of(np.concatenate(self.rewards))

    def by_reward(self) -> Iterator[tuple[float, Panel, World, int]]:
        """Yields each known reward from the highest down, with its panel, worlds and row."""
        listed = [
            (float(reward), panel, worlds, row)
            for panel, worlds, rewards in zip(*self, strict=True)
            for row, reward in enumerate(rewards)
            if not np.isnan(reward)
        ]
        yield from sorted(listed, key=lambda each: -each[0])


class _Choice(NamedTuple):
    keys: np.ndarray  # [B, N] objects are spoilt in this order
    hosts: np.ndarray  # [B, N] draws from 0 to 1, which pick what each is put in or on
    shifts: np.ndarray  # [B, N, 2] metres by which those that are kept are moved


class SpoilingSearch:
    def __init__(self, kind: str, panel: Panel, solved: Any, draw: np.random.Generator) -> None:
        self._kind, self._panel, self._solved, self._draw = kind, panel, solved, draw
        is_ground = (solved.exempt == Exempt.COLLISION) & (solved.size[..., 2] < _FLAT)
        self._solid = solved.active & ~is_ground & (solved.scatter == 0)
        self._added = self._solid & (solved.instance_id >= panel.initial.next_id[:, None])
        x, y, z = np.moveaxis(solved.size, -1, 0)
        self._bulk = self._added * np.abs(x * y + np.maximum(x, y) * z) ** 0.7
        shape = solved.active.shape
        self._choice = _Choice(draw.random(shape), draw.random(shape), np.zeros((*shape, 2)))
        self._rewards = np.full(len(panel.cases), -np.inf)

    def step(self) -> None:
        draw, (keys, hosts, shifts) = self._draw, self._choice
        rate = draw.choice([0.05, 0.3])
        again = draw.random((3, *keys.shape)) < rate + 1 / self._added.sum(-1)[:, None].clip(1)
        trial = _Choice(
            np.where(again[0], draw.random(keys.shape), keys),
            np.where(again[1], draw.random(keys.shape), hosts),
            shifts + again[2, ..., None] * draw.normal(0, 2, shifts.shape) * (draw.random() < 0.5),
        )
        rewards = self._panel.rewards(self._spoilt(trial))
        is_better = rewards >= self._rewards
        self._rewards[is_better] = rewards[is_better]
        for kept, tried in zip(self._choice, trial, strict=True):
            kept[is_better] = tried[is_better]

    def result(self) -> Found:
        applies = self._added.any(-1) & np.isfinite(self._rewards)
        rewards = np.where(applies, self._rewards, np.nan)[: self._panel.count]
        return Found([self._panel], [self._spoilt(self._choice)], [rewards])

    def _spoilt(self, choice: _Choice) -> World:
        world: Any = jax.tree.map(np.copy, self._solved)
        order = np.argsort(choice.keys, -1)
        bulk = np.take_along_axis(self._bulk, order, -1)
        before = np.take_along_axis(bulk.cumsum(-1) - bulk, np.argsort(order, -1), -1)
        chosen = self._added & (before < SPOILT_SHARES[self._kind] * bulk.sum(-1)[:, None] - 1e-6)
        if self._kind == "smallest":
            self._shrink(world, chosen)
        elif self._kind in ("hidden", "stacked"):
            self._put_with_hosts(world, chosen, choice.hosts)
        else:
            world.active[chosen] = False
        if self._kind == "fewest":  # those that are left may go wherever they earn most
            world.position[..., :2] += choice.shifts * self._added[..., None]
        return world

    def _shrink(self, world: Any, chosen: np.ndarray) -> None:
        sizes = traits_of(self._panel.cases[0].library).size
        own = np.where(
            world.asset[..., None] < len(sizes), sizes[world.asset % len(sizes)], world.size
        )
        world.extend[chosen] *= (_SHRUNK * own / world.size.clip(1e-6))[chosen]
        world.size[chosen] = _SHRUNK * own[chosen]

    def _put_with_hosts(self, world: Any, chosen: np.ndarray, draws: np.ndarray) -> None:
        """Moves each chosen object into or onto another. It is hidden in a larger one, or else
        under the ground, and can be stacked on any."""
        for row in np.flatnonzero(chosen.any(-1)):
            place, size = world.position[row], world.size[row]
            hosts, tops = self._solid[row] & ~chosen[row], place[:, 2] + size[:, 2]
            for slot in np.flatnonzero(chosen[row]):
                is_larger = (size > size[slot]).all(-1)
                options = np.flatnonzero(hosts & (is_larger | (self._kind == "stacked")))
                if not len(options):
                    place[slot, 2] = -size[slot, 2]
                    continue
                host = options[int(draws[row, slot] * len(options))]
                place[slot] = place[host]
                if self._kind == "stacked":
                    place[slot, 2] = tops[host]
                    tops[host] += size[slot, 2]
