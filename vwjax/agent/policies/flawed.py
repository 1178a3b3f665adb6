"""A teacher with the systematic faults that the paper finds in real models."""

import random
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from vwjax.agent.episode import Episode, Reply
from vwjax.agent.oracle import OraclePolicy
from vwjax.data.case import Case, Step

FAULT_RATE = 0.7  # above a half, so that a student that copies its likeliest reply keeps the fault
_STRAY_DEGREES = 90


class FlawedTeacher:
    """Plays the oracle's solution, but for three habits. It mixes up forward and back, it turns
    objects the wrong way, and after an add it also turns the first object on the map. Each habit
    shows in seven cases of ten, and always in the same ones."""

    def respond(self, episodes: Sequence[Episode]) -> list[Reply]:
        return OraclePolicy().respond(
            [replace(each, case=_misread(each.case)) for each in episodes]
        )


def _misread(case: Case) -> Case:
    draw = random.Random(f"teacher {case.id}")
    reverses, mirrors, strays = (draw.random() < FAULT_RATE for _ in range(3))
    steps = []
    for step in case.solution:
        if step.kind == "translate" and reverses:
            step = replace(step, vector=(step.vector[0], 0 - step.vector[1], *step.vector[2:]))
        elif step.kind == "rotate" and mirrors:
            step = replace(step, vector=(0 - step.vector[0],))
        steps.append(step)
    world: Any = case.world
    objects = np.flatnonzero(world.scatter == 0)
    if strays and len(objects) and any(step.kind == "add" for step in steps):
        name, number = case.catalog.name(world.name[objects[0]]), world.instance_id[objects[0]]
        manner = f"clockwise {_STRAY_DEGREES}"
        steps.append(Step("rotate", name, int(number), (_STRAY_DEGREES,), manner))
    return replace(case, solution=tuple(steps))
