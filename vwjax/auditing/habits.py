"""Defines a `Habit`, which is an answer that ignores the request, and builds the worlds that it
makes.

A habit may use what any policy sees: the map, the size of the plot, and the assets on offer.
Axes: B cases, N slots, K adds, C cells of free ground.
"""

from typing import Any, NamedTuple

import jax
import numpy as np

from vwjax.auditing.panel import Panel
from vwjax.data.traits import card_numbers, traits_of
from vwjax.sim.world import Exempt, Mark, World

ADD = np.dtype([("asset", "i4"), ("place", "f8", 2), ("yaw", "f8"), ("stretch", "f8", 2)])
MOST_OFFERS = 8  # an add's asset may also be -1 - r, for the offer that is r-th smallest

_CELLS, _PLAIN_SIDE, _VAST = 33, 12.0, 0.5
_SHARES = (np.indices((_CELLS, _CELLS)).reshape(2, -1).T + 0.5) / _CELLS  # [C, 2]


class Change(NamedTuple):
    """Deletes or moves a share of the objects of one kind."""

    entity: int  # or -1 - r, for the name that is r-th commonest in the map
    share: float
    offset: tuple[float, float] | None = None  # in metres. Without one, they are deleted
    turn: float = 0


class Habit(NamedTuple):
    adds: np.ndarray  # [K] of `ADD`. A place, and any stretch of a piece of ground, are plot shares
    changes: tuple[Change, ...] = ()
    mends: bool = True  # it takes back any add that collides or floats


NOTHING = Habit(np.zeros(0, ADD))


class Player:
    """Applies habits to the cases of one panel."""

    def __init__(self, panel: Panel) -> None:
        self.panel, start = panel, panel.initial
        self._library = library = panel.cases[0].library
        self._traits: Any = traits_of(library)
        self._exempt = np.array([asset.exempt for asset in library.assets])
        self._names = np.array([library.index_of_name[asset.name] for asset in library.assets])
        known = (start.asset >= 0) & (start.asset < len(library.assets))
        self._entity = self._traits.entity[np.where(known, start.asset, -1)]
        self._rank, self._nth = _commonness(start)
        self._offered, self._by_size = self._offers()
        self._is_open = np.array([case.catalog.open_library for case in panel.cases])
        extent = (start.position[..., :2] * start.active[..., None]).max(1).clip(_PLAIN_SIDE)
        bounds = start.bounds[..., :2]
        self._low = np.nan_to_num(bounds[:, 0], neginf=0)
        self.sides = np.where(np.isfinite(bounds[:, 1]), bounds[:, 1], extent) - self._low  # [B, 2]
        self._spots = (self._low[:, None] + _SHARES * self.sides[:, None]).astype("f4")
        is_furnished = (start.active & (start.exempt == 0)).any()
        self._clearance: Any = self._free_ground() if is_furnished else None

    def play(self, habit: Habit) -> World:
        world: Any = jax.tree.map(np.copy, self.panel.initial)
        for change in habit.changes:
            by_name = self._rank == -1 - change.entity
            chosen = by_name if change.entity < 0 else self._entity == change.entity
            chosen &= world.active & (self._nth < change.share)
            if change.offset is None:
                world.active[chosen] = False
            else:
                world.position[chosen & (world.scatter == 0), :2] += change.offset
                world.rotation[chosen & (world.scatter == 0), 2] += change.turn
        if len(habit.adds):
            added = self._add(world, habit.adds)
            if habit.mends:
                world.active[added & self.panel.at_fault(world)] = False
        return world

    def _add(self, world: Any, adds: np.ndarray) -> np.ndarray:
        """Adds to the world in place, and returns a mask [B, N] of what it added."""
        wanted = adds["asset"]
        assets = np.where(  # [B, K]
            wanted < 0,
            self._by_size[:, (-1 - wanted).clip(0)],
            np.where(self._is_open[:, None], wanted, self._offered[:, self._traits.entity[wanted]]),
        )
        sizes = self._library.sizes[assets]
        stretched = adds["stretch"] * self.sides[:, None]
        sizes[..., :2] = np.where(stretched > 0, stretched, sizes[..., :2])
        places = self._low[:, None] + adds["place"] * self.sides[:, None]
        if self._clearance is not None:
            places, fits = self._nearest_free(places, np.hypot(*sizes.T[:2]).T / 2, assets >= 0)
            assets = np.where(fits, assets, -1)

        number, start = np.cumsum(assets >= 0, -1), self.panel.initial.active.sum(-1)[:, None]
        most = np.array([self.panel.settings.most_objects(case) for case in self.panel.cases])
        kept = (assets >= 0) & (start + number <= most[:, None].clip(0, world.capacity))
        rows, order = np.nonzero(kept)
        at, asset = (rows, (start + number - 1)[kept]), assets[kept]
        fields = {
            **dict.fromkeys(("instance_id", "order"), (world.next_id[:, None] + number)[kept]),
            **dict.fromkeys(("size", "extend"), sizes[kept]),
            "active": True,
            "asset": asset,
            "name": self._names[asset],
            "exempt": self._exempt[asset],
            "marks": Mark.HAS_ROTATE,
            "position": np.pad(places[kept], [(0, 0), (0, 1)]),
            "rotation": np.pad(adds["yaw"][order, None], [(0, 0), (2, 0)]),
        }
        for name, values in fields.items():
            getattr(world, name)[at] = values
        return world.active & ~self.panel.initial.active

    def _nearest_free(
        self, places: np.ndarray, radii: np.ndarray, is_offered: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        clearance, fits = np.copy(self._clearance), is_offered.copy()
        for index in range(places.shape[1]):
            rows = np.flatnonzero(is_offered[:, index])
            (x, y), radius = self._spots[rows].transpose(2, 0, 1), radii[rows, index, None]
            away = (x - places[rows, index, :1]) ** 2 + (y - places[rows, index, 1:]) ** 2
            is_free = clearance[rows] > radius
            fits[rows, index] = is_free.any(-1)
            places[rows, index] = spot = self._spots[
                rows, np.where(is_free, away, np.inf).argmin(-1)
            ]
            gaps = np.sqrt((x - spot[:, :1]) ** 2 + (y - spot[:, 1:]) ** 2) - radius
            clearance[rows] = np.minimum(clearance[rows], gaps)
        return places, fits

    def _free_ground(self) -> np.ndarray:
        """Returns the distance [B, C] from each spot to the nearest footprint."""
        start = self.panel.initial
        is_floor = start.size[..., :2].prod(-1) > _VAST * self.sides.prod(-1)[:, None]
        solid = start.active & (start.scatter == 0) & ~is_floor & (start.exempt < Exempt.SUPPORT)
        clearance = np.full(self._spots.shape[:2], np.inf, "f4")
        for slot in np.flatnonzero(solid.any(0)):
            x, y = (self._spots - start.position[:, slot, None, :2]).transpose(2, 0, 1)
            turn, half = np.radians(start.rotation[:, slot, 2:]), start.size[:, slot] / 2
            along = np.abs(np.cos(turn) * x + np.sin(turn) * y) - half[:, :1]
            across = np.abs(np.cos(turn) * y - np.sin(turn) * x) - half[:, 1:2]
            gaps = np.where(solid[:, slot, None], np.maximum(along, across), np.inf)
            clearance = np.minimum(clearance, gaps)
        return clearance

    def _offers(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns each case's offered asset for each entity, and its offers by size. -1 is none."""
        library, cases = self._library, self.panel.cases
        offered = np.full((len(cases), len(card_numbers(library)[0])), -1)
        by_size = np.full((len(cases), MOST_OFFERS), -1)
        for row, case in enumerate(cases):
            ids = (offer.asset_id for offer in case.catalog.whitelist.values())
            assets = [library.index_of_id[each] for each in ids if each in library.index_of_id]
            assets.sort(key=lambda each: library.sizes[each, :2].prod())
            offered[row, self._traits.entity[assets]] = assets
            by_size[row, : len(assets)] = assets[:MOST_OFFERS]
        return offered, by_size


def _commonness(worlds: Any) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rank of each object's name by its count, and the share of its namesakes that come
    before it, as [B, N] each."""
    rank, nth = np.full(worlds.active.shape, -1), np.zeros(worlds.active.shape)
    for row, (active, names) in enumerate(zip(worlds.active, worlds.name, strict=True)):
        distinct, counts = np.unique(names[active], return_counts=True)
        for place, name in enumerate(distinct[np.argsort(-counts, kind="stable")]):
            slots = np.flatnonzero(active & (names == name))
            rank[row, slots], nth[row, slots] = place, np.arange(len(slots)) / len(slots)
    return rank, nth
