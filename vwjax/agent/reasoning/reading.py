"""Reads a request against its map, to find the words that each step of a solution answers."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from vwjax.agent.reasoning.selectors import Selector, selectors_in
from vwjax.data.case import Case, Step
from vwjax.data.worlds.site import Point
from vwjax.verifier.selecting import AT_WITHIN

_SAME = 0.01  # metres, which is what the map's text shows


@dataclass(frozen=True)
class Line:
    """What the map says of an object."""

    name: str
    id: int
    x: float
    y: float
    z: float

    @property
    def point(self) -> Point:
        return self.x, self.y


class Reader:
    """The lines of a case's first map by name, in the map's order, and its request."""

    def __init__(self, case: Case) -> None:
        world: Any = case.world
        self.request, self.named = case.request, defaultdict[str, list[Line]](list)
        shown = world.order.argsort()
        shown = shown[(world.active & (world.scatter == 0))[shown]]
        columns = (world.name, world.instance_id, world.position.round(2))
        for name, number, place in zip(*(each[shown].tolist() for each in columns), strict=True):
            line = Line(case.catalog.name(name), number, *place)
            self.named[line.name].append(line)
        self._names = list(self.named)

    def subject(self, step: Step) -> Line | None:
        return next((each for each in self.named[step.name] if each.id == step.instance_id), None)

    def selector(self, step: Step) -> Selector | None:
        """Returns the words of the request that lead to a step's object or place, if any do."""
        for sentence in re.split(r"(?<=[.!?])\s+", self.request):
            if step.name in sentence:
                for each in selectors_in(sentence, self._names, step.kind == "add"):
                    if self._leads_to(each, step):
                        return each
        return None

    def point(self, selector: Selector) -> Point:
        """Returns the place that a selector names, or that it measures from."""
        marks = [self.named[name][0] for name in selector.landmarks]
        x, y = selector.vector
        return x + sum(m.x / len(marks) for m in marks), y + sum(m.y / len(marks) for m in marks)

    def _leads_to(self, selector: Selector, step: Step) -> bool:
        if any(len(self.named[name]) != 1 for name in selector.landmarks):
            return False
        point = self.point(selector)
        if step.kind == "add":
            return len(step.vector) > 1 and math.dist(point, step.vector[:2]) <= _SAME
        if selector.name != step.name or not (subject := self.subject(step)):
            return False
        if selector.kind == "position" and math.dist(subject.point, point) > AT_WITHIN:
            return False

        def score(line: Line) -> float:
            away, along = math.dist(line.point, point), line.x * point[0] + line.y * point[1]
            return {"name": 0, "extreme": along, "farthest": away}.get(selector.kind, -away)

        others = (each for each in self.named[step.name] if each is not subject)
        return all(score(each) < score(subject) - _SAME for each in others)


def with_selectors(case: Case, steps: Sequence[Step]) -> list[Step]:
    """Has each step use the request's own words for its object or place, where a selector can. A
    step keeps its id if an earlier one has changed what the words mean."""
    reader, selected = Reader(case), []
    for step in steps:
        earlier = case.solution[: case.solution.index(step)] if step in case.solution else ()
        found = None if step.stage or step.relation else reader.selector(step)
        if found and {found.name, *found.landmarks}.isdisjoint(each.name for each in earlier):
            step = replace(step, selector=found.words, thought="")
        selected.append(step)
    return selected
