"""Worlds, criteria and verdicts as Python objects."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from vwjax.sim.shapes import Shape
from vwjax.sim.world import drawn_assets
from vwjax.verifier.criteria import Kind
from vwjax.verifier.verdict import Height

Point = Sequence[float]


@dataclass(eq=False, slots=True)
class Item:
    slot: int
    name: int
    asset: int
    position: Point
    rotation: Point
    size: Point
    scatter: int
    exempt: int
    extend: Point
    marks: int
    shape: Shape | None = None


@dataclass(eq=False, slots=True)
class ReferenceCriterion:
    kind: int
    name: int
    asset: int
    count: int
    origin: Point
    target: Point
    yaw: float
    tolerance: float
    length: float


@dataclass
class ReferenceFindings:
    """The fields of `Verdict`, with slot numbers in place of masks."""

    passed: list[bool]
    illegally_removed: set[int]
    illegally_added: set[int]
    colliding: set[int]
    height: dict[int, Height]
    out_of_bounds: set[int]

    @property
    def reward(self) -> float:
        if self.illegally_removed or self.illegally_added or not self.passed:
            return 0.0
        return sum(self.passed) / len(self.passed)


def items_of(world: Any) -> list[Item]:
    """Returns the elements of one world on the host, in map order."""
    slots = np.flatnonzero(world.active)
    slots = slots[np.argsort(world.order[slots], kind="stable")]
    columns = [getattr(world, field.name)[slots].tolist() for field in fields(Item)[1:-1]]
    if world.shapes is not None:
        columns.append([world.shapes.shape_of(asset) for asset in drawn_assets(world)[slots]])
    return [Item(*row) for row in zip(slots.tolist(), *columns, strict=True)]


def criteria_of(criteria: Any) -> list[ReferenceCriterion]:
    columns = [getattr(criteria, field.name).tolist() for field in fields(ReferenceCriterion)]
    return [
        ReferenceCriterion(*row) for row in zip(*columns, strict=True) if row[0] != Kind.PADDING
    ]


def distance(a: Point, b: Point) -> float:
    x, y, z = a[0] - b[0], a[1] - b[1], a[2] - b[2]
    return math.sqrt(x * x + y * y + z * z)


def angle_between(a: float, b: float) -> float:
    turn = abs(a - b) % 360
    return min(turn, 360 - turn)
