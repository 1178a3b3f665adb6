"""Finds what changed between two worlds, and which change was an attempt at which criterion.
Objects are matched by name and pose."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from vwjax.verifier.criteria import Kind
from vwjax.verifier.rules import StrictRules


def turn_between(start: Any, end: Any) -> Any:
    """Returns the shorter turn in degrees, which is positive if it is clockwise."""
    return (end - start + 180) % 360 - 180


@dataclass(frozen=True)
class Attempt:
    subject: int | None = None  # the initial slot that the criterion is about
    is_changed: bool = False  # whether that object is no longer as it was
    now: int | None = None  # the final slot of what became of it, or of what was added


class Changes:
    """Masks of the initial objects that are `gone` from their pose, and the final ones that are
    `new`. Taking a change clears it from them."""

    def __init__(self, before: Any, after: Any, rules: StrictRules) -> None:
        self.before, self.after, self._rules = before, after, rules
        namesakes = (before.name[:, None] == after.name) & before.active[:, None] & after.active
        old, new = np.nonzero(namesakes)
        for field in ("position", "size", "rotation"):
            gap = getattr(before, field)[old] - getattr(after, field)[new]
            is_angle = field == "rotation"
            limit = (rules.still_angle if is_angle else rules.still_length) + rules.allowance
            same = (np.abs(turn_between(0, gap) if is_angle else gap) <= limit).all(-1)
            old, new = old[same], new[same]
        self.gone, self.new = np.array(before.active), np.array(after.active)
        self.gone[old] = self.new[new] = False

    def attempts(self, criteria: Any, passed: Any) -> list[Attempt]:
        """Takes the changes that belong to each criterion. Those that passed choose first."""
        order = np.argsort(~passed, kind="stable").tolist()
        found = {index: self._attempt(criteria, index) for index in order}
        return [found[index] for index in range(len(order))]

    def take_any(self) -> Attempt | None:
        """Takes one more change, and returns None if there is none left."""
        if self.gone.any():
            self.gone[slot := int(self.gone.argmax())] = False
            return Attempt(
                slot, True, self._take_new(self.before.name[slot], self.before.position[slot])
            )
        if self.new.any():
            self.new[slot := int(self.new.argmax())] = False
            return Attempt(now=slot)
        return None

    def _attempt(self, criteria: Any, index: int) -> Attempt:
        kind, name = criteria.kind[index], criteria.name[index]
        origin, target = criteria.origin[index], criteria.target[index]
        if kind == Kind.ADD:
            return Attempt(now=self._take_new(name, target))
        near = np.linalg.norm(self.before.position - origin, axis=-1) <= self._rules.subject_radius
        subjects = self.before.active & near & (self.before.name == name)
        if not (subjects & self.gone).any():
            return Attempt(int(subjects.argmax()) if subjects.any() else None)
        self.gone[slot := int((subjects & self.gone).argmax())] = False
        place = target if kind == Kind.MOVE else origin
        return Attempt(slot, True, None if kind == Kind.DELETE else self._take_new(name, place))

    def _take_new(self, name: int, place: np.ndarray) -> int | None:
        if not (namesakes := self.new & (self.after.name == name)).any():
            return None
        gaps = np.linalg.norm(self.after.position - place, axis=-1)
        self.new[slot := int(np.where(namesakes, gaps, np.inf).argmin())] = False
        return slot
