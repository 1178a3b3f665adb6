"""The edits that meet a verified query's criteria, or rebuild a hidden world."""

from dataclasses import replace
from typing import Any

import numpy as np

from vwjax.data.case import DIRECTIONS, Case, Step
from vwjax.data.hidden_worlds import HiddenWorld
from vwjax.verifier.criteria import Criteria, Kind
from vwjax.verifier.rules import StrictRules

_RADIUS = StrictRules.subject_radius  # a solution belongs to its case, and not to a run's rules


def with_solution(case: Case) -> Case:
    """Adds the solution that follows from the case's criteria, or its hidden world. There is none
    if a criterion names an object that is not there, or an asset that is not on offer."""
    if case.hidden:
        return replace(case, solution=_rebuilding(case, case.hidden))
    criteria = case.criteria
    steps = [step for index in range(len(criteria.kind)) for step in _steps(case, criteria, index)]
    return case if None in steps else replace(case, solution=tuple(filter(None, steps)))


def _rebuilding(case: Case, hidden: HiddenWorld) -> tuple[Step, ...]:
    """Returns the steps that add each object of a hidden world. Of the yaws that look the same, it
    takes the least."""
    objects: Any = hidden.objects
    names = hidden.world.name[-len(objects.yaw) :].tolist()
    places = np.column_stack([objects.position, _least_yaws(objects)])
    return tuple(
        Step("add", case.catalog.name(name), None, _plain(place), stage="copy")
        for name, place in zip(names, places, strict=True)
    )


def steps_to_play(case: Case) -> tuple[Step, ...]:
    """Returns the case's solution. In a reconstruction, an object that could hit another at the
    solution's simpler yaw gets its true one back."""
    if not case.hidden:
        return case.solution
    objects: Any = case.hidden.objects
    sizes: Any = case.hidden.world.size[-len(objects.yaw) :]
    true, simple = (_reach(sizes, yaws) for yaws in (objects.yaw, _least_yaws(objects)))
    apart = np.abs(objects.position[:, None, :2] - objects.position[:, :2])
    meets = (apart < simple[:, None] + np.maximum(true, simple)).all(-1)
    is_tight = (meets.sum(-1) > 1) & ~np.isclose(simple, true).all(-1)
    return tuple(
        replace(step, vector=(*step.vector[:3], *_plain(yaw[None]))) if tight else step
        for step, yaw, tight in zip(case.solution, objects.yaw, is_tight, strict=True)
    )


def _least_yaws(objects: Any) -> np.ndarray:
    return np.where(objects.symmetry, objects.yaw % (360 / objects.symmetry.clip(1)), 0)


def _reach(sizes: np.ndarray, yaws: np.ndarray) -> np.ndarray:
    """Returns half of each footprint's extent along x and y, [T, 2]."""
    cos, sin = (np.abs(part(np.radians(yaws)))[:, None] for part in (np.cos, np.sin))
    return (cos * sizes[:, :2] + sin * sizes[:, 1::-1]) / 2


def _steps(case: Case, criteria: Criteria, index: int) -> list[Step | None]:
    world = case.world
    kind, count, origin = criteria.kind[index], int(criteria.count[index]), criteria.origin[index]
    if kind == Kind.UNKNOWN or count > world.capacity + 1:
        return [None]
    name = case.catalog.name(int(criteria.name[index]))
    if kind == Kind.ADD:
        place = _plain(criteria.target[index])
        step = Step("add", name, None, place, f"x {place[0]}, y {place[1]}")
        return [step if case.catalog.offer(name) else None] * count

    moves = (criteria.kind == Kind.MOVE) & (criteria.name == criteria.name[index])
    arrivals = moves & (np.linalg.norm(criteria.target - origin, axis=-1) <= _RADIUS)
    if kind == Kind.ROTATE and arrivals.any():  # it is named by where a move takes it
        origin = criteria.origin[arrivals.argmax()]
    namesakes = (world.name == criteria.name[index]) & (world.scatter == 0)
    slots = np.flatnonzero(
        namesakes & (np.linalg.norm(world.position - origin, axis=-1) <= _RADIUS)
    )
    if len(slots) < count:
        return [None]
    ids = world.instance_id[slots[:count]].tolist()
    if kind == Kind.DELETE:
        return [Step("delete", name, each) for each in ids]
    if kind == Kind.ROTATE:
        (turn,) = _plain([(criteria.yaw[index] - world.rotation[slots[0], 2] + 180) % 360 - 180])
        manner = f"{'counter' * (turn < 0)}clockwise {abs(turn)}"
        return [Step("rotate", name, ids[0], (turn,), manner)]
    offset = _plain(criteria.target[index] - world.position[slots[0]])
    ways = ((word, np.dot(offset[:2], unit)) for word, unit in DIRECTIONS.items())
    manner = " ".join(f"{word} {length:g}" for word, length in ways if length > 0)
    return [Step("translate", name, ids[0], offset, manner)]


def _plain(numbers: Any) -> tuple[float, ...]:
    """Rounds numbers as a person would write them, and drops a z of 0."""
    rounded = [round(float(number), 4) for number in numbers]
    written = tuple(int(number) if number.is_integer() else number for number in rounded)
    return written[:2] if written[2:] == (0,) else written
