"""Classifies why a precise edit failed, from what moved where."""

from typing import Any

import numpy as np

from vwjax.scoring.changes import Attempt, Changes, turn_between
from vwjax.scoring.result import FAILURE_MODES
from vwjax.sim.world import World
from vwjax.verifier.criteria import Criteria, Kind
from vwjax.verifier.rules import StrictRules
from vwjax.verifier.verdict import Verdict

_ALIGNED = np.cos(np.radians(45))


def failure_modes(
    criteria: Criteria, initial: World, final: World, verdict: Verdict, rules: StrictRules
) -> list[str]:
    if verdict.reward == 1:
        return []
    changes = Changes(initial, final, rules)
    if (criteria.kind == Kind.UNKNOWN).any():  # which changes belong to those is not known
        is_idle = not (changes.gone.any() or changes.new.any())
        return ["over_editing"] * bool(verdict.scope_violation) + ["no_action"] * is_idle
    attempts, failed = changes.attempts(criteria, verdict.passed), np.flatnonzero(~verdict.passed)
    modes = [_mode(changes, attempts[index], criteria, index) for index in failed.tolist()]
    # A step that was not done to its object was done to another, if any change is left over.
    modes = [mode or ("wrong_object" if changes.take_any() else "no_action") for mode in modes]
    if verdict.scope_violation and (changes.take_any() or not len(failed)):
        modes.append("over_editing")
    return [mode for mode in FAILURE_MODES if mode in modes]


def _mode(changes: Changes, attempt: Attempt, criteria: Any, index: int) -> str | None:
    """Says how a failed attempt went wrong, or returns None if there was no attempt."""
    kind, origin = criteria.kind[index], criteria.origin[index]
    if kind == Kind.ADD:
        return None if attempt.now is None else "wrong_distance"
    if attempt.now is None:
        return "over_editing" if attempt.is_changed else None
    if kind == Kind.ROTATE:
        start = changes.before.rotation[attempt.subject, 2]
        turned = turn_between(start, changes.after.rotation[attempt.now, 2])
        if turned * turn_between(start, criteria.yaw[index]) < 0:
            return "reversed_direction"
        return "wrong_distance" if turned else "wrong_axis"
    moved, asked = changes.after.position[attempt.now] - origin, criteria.target[index] - origin
    cosine = moved @ asked / max(np.linalg.norm(moved) * np.linalg.norm(asked), 1e-12)
    if abs(cosine) <= _ALIGNED:
        return "wrong_axis"
    return "reversed_direction" if cosine < 0 else "wrong_distance"
