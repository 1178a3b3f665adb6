"""Reads a query's `goal` constraint: the world that must result, and the request's pictures."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from vwjax.data import maps
from vwjax.data.catalog import Catalog
from vwjax.data.constraints import constraint_of_type
from vwjax.data.queries import labels_of
from vwjax.data.value_types import Count, Number
from vwjax.render.cameras import VIEWS
from vwjax.render.ground_marks import GroundMark
from vwjax.sim.world import World, stack_padded
from vwjax.utils.errors import InputError, located
from vwjax.utils.files import JsonObject
from vwjax.utils.records import Lenient, validated
from vwjax.verifier.goals import MAX_OBJECTS, Goal
from vwjax.verifier.passages import Way
from vwjax.verifier.rules import StrictRules

_MAX_MARKS = 32
_Length = Annotated[Number, Field(ge=0)]
_Pair = tuple[Number, Number]


class _Freedom(Lenient):
    """The keys that say how an object may differ from its element. With none it may not."""

    within: _Length = 0
    heights: _Pair | None = None
    degrees: _Length = 0
    symmetry: Count = 1
    on: Count | None = None
    in_yard: bool = False
    movable: bool = False

    @property
    def reach(self) -> float:
        return math.inf if self.movable or self.in_yard else self.within

    def height_range(self, z: float) -> tuple[float, float]:
        return self.heights or ((-StrictRules.collision_depth, math.inf) if self.reach else (z, z))


class _Way(Lenient):
    ends: tuple[_Pair, _Pair]
    width: _Length
    height: _Length


class _WrittenGoal(Lenient):
    objects: list[JsonObject] = Field(min_length=1, max_length=MAX_OBJECTS)
    yard: tuple[_Pair, _Pair] | None = None
    contact: _Length = math.inf
    most_moved: Count = MAX_OBJECTS
    most_movement: _Length = math.inf
    way: _Way = _Way(ends=((0, 0), (0, 0)), width=0, height=0)
    marks: list[GroundMark] = Field(default=[], max_length=_MAX_MARKS)
    pictured: bool = False
    turned: Number = 0


@dataclass(frozen=True, eq=False)
class CaseGoal:
    """A case's goal, and what its request shows."""

    wanted: Goal
    world: World  # its objects, as their elements place them
    marks: tuple[GroundMark, ...]
    is_pictured: bool  # the request's pictures show `world`, and not the initial one
    turned: float  # degrees; with any, it has one picture: the front view, swung so far

    @property
    def has_pictures(self) -> bool:
        return self.is_pictured or bool(self.marks)

    @property
    def views(self) -> tuple[str, ...]:
        """The views that the request's pictures are, or none if they are the policy's own."""
        return VIEWS[:1] if self.turned else ()


def read_goal(query: JsonObject, source: maps.Map, catalog: Catalog) -> CaseGoal | None:
    if not (found := constraint_of_type(query, "goal")):
        return None
    with located(found[0]):
        if len(query["constraints"]) > 1:
            raise InputError("a goal must be its query's only constraint")
        labels_of(query)  # so that a fault in them shows with the case's others
        written = validated(_WrittenGoal, found[1])
        info = {key: each for key, each in source.items() if key == maps.MAP_INFO}
        world: Any = maps.read_world(info | {"goal": {"objects": written.objects}}, catalog, 1.0)
        with located("objects"):
            free = validated(list[_Freedom], written.objects)
        _check(written, free, world)
    rows = {
        **{key: getattr(world, key) for key in ("active", "name", "asset", "size", "position")},
        **{k: [getattr(f, k) for f in free] for k in ("symmetry", "in_yard", "movable")},
        "degrees": [float(each.degrees) for each in free],
        "within": [float(each.reach) for each in free],
        "heights": np.array(list(map(_Freedom.height_range, free, world.position[:, 2])), float),
        "yaw": world.rotation[:, 2],
        "on": [-1 if each.on is None else each.on for each in free],
    }
    fields: dict[str, Any] = {
        **{key: stack_padded([np.asarray(each)], MAX_OBJECTS)[0] for key, each in rows.items()},
        "yard": np.sort(np.array(written.yard or np.zeros((2, 2)), float), axis=0),
        "contact": np.float64(written.contact),
        "most_moved": np.int32(written.most_moved),
        "most_movement": np.float64(written.most_movement),
    }
    way: dict[str, Any] = {key: np.array(each, float) for key, each in written.way}
    shown = tuple(written.marks), written.pictured, written.turned
    return CaseGoal(Goal(**fields, way=Way(**way)), world, *shown)


def _check(written: _WrittenGoal, free: list[_Freedom], world: Any) -> None:
    if any(each.on is not None and each.on >= len(free) for each in free):
        raise InputError("objects: on: expected the number of another object, counted from 0")
    if written.yard is None and any(each.in_yard for each in free):
        raise InputError("yard is missing")
    sides, ends = world.bounds[1, :2], np.array(written.way.ends)
    if written.way.width and not (np.isfinite(sides) & (ends >= 0) & (ends < sides)).all():
        raise InputError("way: the map needs a size, and both ends must be on it")
