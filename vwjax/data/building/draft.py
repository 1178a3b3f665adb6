"""A seed world as queries are derived from it, and one such query before it is stored."""

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from vwjax.data import maps
from vwjax.data.building.site import Site, Thing
from vwjax.data.building.themes import Theme
from vwjax.data.case import Step
from vwjax.data.catalog import Catalog
from vwjax.data.datasets.records import WorldRecord
from vwjax.data.library import Library
from vwjax.utils.files import JsonObject


@dataclass(frozen=True, eq=False)
class Seed:
    record: WorldRecord
    theme: Theme
    library: Library

    @functools.cached_property
    def site(self) -> Site:
        """Copy it before changing it. Scatter rules are left out."""
        catalog = Catalog(self.library, self.record.whitelist(self.library), open_library=False)
        world: Any = maps.read_world(self.record.map, catalog, 1.0)
        assets, things = self.library.assets, []
        for slot in np.flatnonzero(world.scatter == 0).tolist():
            (x, y, z), number = world.position[slot].tolist(), world.asset[slot]
            asset = assets[number] if 0 <= number < len(assets) else None
            size, yaw = tuple(world.size[slot].tolist()), float(world.rotation[slot, 2])
            things.append(Thing(catalog.name(world.name[slot]), asset, x, y, size, yaw, z, slot))
        extent = np.stack([world.position.min(0) - 2, world.position.max(0) + 2])
        low, high = np.where(np.isfinite(world.bounds), world.bounds, extent)[:, :2].tolist()
        return Site((tuple(low), tuple(high)), things)

    @functools.cached_property
    def offers(self) -> dict[str, Thing]:
        """The things that may be added, by name."""
        assets, index = self.library.assets, self.library.index_of_id
        return {
            name: Thing.of(name, assets[index[key]]) for name, key in self.record.offers.items()
        }

    def entity(self, thing: Thing) -> str | None:
        index = self.library.index_of_id.get(thing.asset.id) if thing.asset else None
        return None if index is None else self.library.cards[index].entity

    @functools.cached_property
    def distinct_names(self) -> list[str]:
        """The names that stand for one entity each, and that no other name here contains. With a
        `tower` and a `water tower` in one world, "the tower" could be either."""
        things = [*self.site.things, *self.offers.values()]
        pairs = list(dict.fromkeys((thing.name, self.entity(thing)) for thing in things))
        return [
            name
            for name, entity in pairs
            if entity and sum(f" {name} " in f" {n} " or e == entity for n, e in pairs) == 1
        ]


@dataclass
class Draft:
    text: str = ""
    criteria: list[JsonObject] = field(default_factory=list)
    referents: list[str] = field(default_factory=list)  # how each precise step names its subject
    reasons: list[str] = field(default_factory=list)  # as in `QueryRecord`
    constraints: list[JsonObject] = field(default_factory=list)
    rubric: list[str] = field(default_factory=list)
    solution: list[Step] = field(default_factory=list)
    closing: str | None = None  # the oracle's last reply, where it has something to say
    # How the initial world differs from the seed. For construction, it is an empty plot.
    without: list[int] = field(default_factory=list)
    extra: list[Thing] = field(default_factory=list)
    plot: int | None = None
