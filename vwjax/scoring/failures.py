"""Classifies why a precise edit failed, from what moved where. Objects are matched by name and
pose."""

from typing import Any

import numpy as np

from vwjax.scoring.result import FAILURE_MODES
from vwjax.sim.world import World
from vwjax.verifier.criteria import Criteria, Kind
from vwjax.verifier.rules import StrictRules
from vwjax.verifier.verdict import Verdict

_ALIGNED = np.cos(np.radians(45))
_RULES = StrictRules()


def failure_modes(criteria: Criteria, initial: World, final: World, verdict: Verdict) -> list[str]:
    if verdict.reward == 1:
        return []
    changes = _Changes(initial, final)
    failed = np.flatnonzero(~verdict.passed).tolist()
    for index in np.flatnonzero(verdict.passed).tolist():
        changes.explain(criteria, index)
    modes = [changes.explain(criteria, index) for index in failed]
    # A step that was not done to its object was done to another, if any change is left over.
    modes = [mode or ("wrong_object" if changes.take_any() else "no_action") for mode in modes]
    if verdict.scope_violation and (changes.take_any() or not failed):
        modes.append("over_editing")
    return [mode for mode in FAILURE_MODES if mode in modes]


def _turn(start: float, end: float) -> float:
    return (end - start + 180) % 360 - 180


class _Changes:
    """The initial objects that are no longer as they were, and the final ones that are new."""

    def __init__(self, before: Any, after: Any) -> None:
        self._before, self._after = before, after
        same = (before.name[:, None] == after.name) & before.active[:, None] & after.active
        for field in ("position", "size", "rotation"):
            gap = getattr(before, field)[:, None] - getattr(after, field)
            gap = _turn(0, gap) if field == "rotation" else gap
            same &= (np.abs(gap) <= _RULES.still_length).all(-1)
        self._gone, self._new = before.active & ~same.any(1), after.active & ~same.any(0)

    def explain(self, criteria: Any, index: int) -> str | None:
        """Takes the changes that were an attempt at a criterion, and says how it would be wrong."""
        kind, name = criteria.kind[index], criteria.name[index]
        origin, target = criteria.origin[index], criteria.target[index]
        if kind == Kind.ADD:
            return None if self._take_new(name, target) is None else "wrong_distance"
        near = np.linalg.norm(self._before.position - origin, axis=-1) <= _RULES.subject_radius
        if not (subjects := self._gone & near & (self._before.name == name)).any():
            return None
        self._gone[slot := subjects.argmax()] = False
        if (
            kind == Kind.DELETE
            or (now := self._take_new(name, target if kind == Kind.MOVE else origin)) is None
        ):
            return "over_editing"
        if kind == Kind.ROTATE:
            start = self._before.rotation[slot, 2]
            turned, wanted = (
                _turn(start, self._after.rotation[now, 2]),
                _turn(start, criteria.yaw[index]),
            )
            return (
                "reversed_direction"
                if turned * wanted < 0
                else "wrong_distance"
                if turned
                else "wrong_axis"
            )
        moved, asked = self._after.position[now] - origin, target - origin
        cosine = moved @ asked / max(np.linalg.norm(moved) * np.linalg.norm(asked), 1e-12)
        if abs(cosine) <= _ALIGNED:
            return "wrong_axis"
        return "reversed_direction" if cosine < 0 else "wrong_distance"

    def take_any(self) -> bool:
        if self._gone.any():
            self._gone[slot := self._gone.argmax()] = False
            self._take_new(self._before.name[slot], self._before.position[slot])
            return True
        found = bool(self._new.any())
        if found:
            self._new[self._new.argmax()] = False
        return found

    def _take_new(self, name: int, place: np.ndarray) -> int | None:
        if not (namesakes := self._new & (self._after.name == name)).any():
            return None
        gaps = np.linalg.norm(self._after.position - place, axis=-1)
        self._new[slot := int(np.where(namesakes, gaps, np.inf).argmin())] = False
        return slot
