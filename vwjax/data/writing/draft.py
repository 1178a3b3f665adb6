"""The inputs and output of writing a query: a seed world, and a draft that is not yet stored."""

import functools
import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from vwjax.data.case import Step
from vwjax.data.datasets.records import WorldRecord, case_on
from vwjax.data.library import Library
from vwjax.data.places import place_of, rivals_among
from vwjax.data.themes import Theme
from vwjax.data.worlds.place_rules import place_like, place_marks
from vwjax.data.worlds.plans import at_its_smallest, plan_of, thing_of
from vwjax.data.worlds.site import Site, Thing
from vwjax.data.worlds.visibility import pixels_of
from vwjax.data.writing.phrasing import Style
from vwjax.utils.files import JsonObject

# The sizes of seed world that constructions are written from. A smaller one hardly reads as a
# place.
BUILT_OBJECTS = (14, 80)
_MOST_STEPS = 96  # as many adds as default settings leave turns for, with no layout tool
_VIEW_SIZE, _LEAST_PIXELS = (640, 360), 9


@dataclass(frozen=True, eq=False)
class Seed:
    record: WorldRecord
    theme: Theme
    library: Library
    rivals: Collection[Theme]  # all of its dataset's themes
    most_edits: int | None = None  # in a precise request about it
    style: Style | None = None  # of a precise request, if not that of its split
    takes_twins: bool = True  # whether a precise request may plant objects that differ in colour

    @functools.cached_property
    def as_it_stands(self) -> "Seed":
        """The same seed, for precise requests that leave its map as it is."""
        same = replace(self, takes_twins=False)
        vars(same)["site"] = self.site  # which takes a rendering to make
        return same

    @functools.cached_property
    def site(self) -> Site:
        """The world's objects and free ground, without scatter rules. Copy it before changing
        it."""
        case = case_on(self.record.map, self.record.id, {}, self.record, self.library)
        world: Any = case.world
        in_sight = (pixels_of(case, world, _VIEW_SIZE) >= _LEAST_PIXELS).tolist()
        assets, things = self.library.assets, []
        for slot in np.flatnonzero(world.scatter == 0).tolist():
            (x, y, z), number = world.position[slot].tolist(), world.asset[slot]
            asset = assets[number] if 0 <= number < len(assets) else None
            size, yaw = tuple(world.size[slot].tolist()), float(world.rotation[slot, 2])
            name = case.catalog.name(world.name[slot])
            things.append(Thing(name, asset, x, y, size, yaw, z, slot, is_visible=in_sight[slot]))
        extent = np.stack([world.position.min(0) - 2, world.position.max(0) + 2])
        low, high = np.where(np.isfinite(world.bounds), world.bounds, extent)[:, :2].tolist()
        return Site((tuple(low), tuple(high)), things)

    def would_show(self, thing: Thing) -> bool:
        """Whether an object on free ground would be large enough in the top view."""
        return thing.size[0] * thing.size[1] * (_VIEW_SIZE[1] / self.side) ** 2 >= 2 * _LEAST_PIXELS

    @property
    def side(self) -> int:
        """The side of a plot that would hold it."""
        return max(math.ceil(np.ptp(self.site.bounds, axis=0).max()), 1)

    @functools.cached_property
    def on_plot(self) -> list[Thing]:
        """The world's objects that are in the library, named by their entities, on a plot that
        starts at 0."""
        left, back = self.site.bounds[0]
        known = ((thing, self.entity(thing)) for thing in self.site.things)
        return [replace(t.at(t.x - left, t.y - back), name=name) for t, name in known if name]

    @functools.cached_property
    def plan(self) -> list[tuple[Step, Thing]]:
        """The oracle's steps that build it, each with the object that it adds. A world that is too
        large has none."""
        if len(self.site.things) > BUILT_OBJECTS[1]:
            return []
        plan = self._with_things(self.record.plan)
        # A stored plan is used only if it still gets full marks.
        if not (plan and (not self.theme.entities or self._gets_full_marks(plan))):
            completes = bool(self.theme.entities)
            plan = self._with_things(
                plan_of(self.on_plot, self.side, self.theme, self.library, completes)
            )
        return plan * (len(plan) <= _MOST_STEPS)

    def _with_things(self, steps: list[Step]) -> list[tuple[Step, Thing]]:
        return [(step, thing_of(step, self.library)) for step in steps]

    def _gets_full_marks(self, plan: list[tuple[Step, Thing]]) -> bool:
        """Whether a plan passes every check of its place, whichever hits of a search the oracle
        takes."""
        place = place_of(self.theme, self.library)
        rivals = rivals_among(self.rivals, self.library)
        return all(
            min(place_marks(things, self.side, place, rivals, self.library)[0].values()) == 1
            for things in ([thing for _, thing in plan], [at_its_smallest(*each) for each in plan])
        )

    @property
    def planned(self) -> WorldRecord:
        return self.record.model_copy(update={"plan": [step for step, _ in self.plan]})

    @functools.cached_property
    def place(self) -> JsonObject | None:
        """The constraint that makes a world its kind of place, if the oracle's plan meets it."""
        if not self.theme.entities:
            things = [at_its_smallest(*each) for each in self.plan]
            return place_like(things, self.side, self.library)
        return {"type": "place"} if self._gets_full_marks(self.plan) else None

    @functools.cached_property
    def offers(self) -> dict[str, Thing]:
        """The objects that may be added, by name."""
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
    room: int = 0  # for added objects, if it needs more than an episode may have
    follows_plan: bool = False  # the solution is the seed world's plan
    searches: list[str] = field(default_factory=list)  # the names in it that the oracle looks up
