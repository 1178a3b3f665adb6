"""Classifies why a precise edit failed, from what moved where."""

from typing import Any

import numpy as np

from vwjax.scoring.changes import Change, Changes, turn_between
from vwjax.scoring.result import FAILURE_MODES
from vwjax.verifier.criteria import Criteria, Kind
from vwjax.verifier.verdict import Verdict

_ALIGNED = np.cos(np.radians(45))


def failure_modes(criteria: Criteria, changes: Changes, verdict: Verdict) -> list[str]:
    """Returns the ways in which a precise edit missed full marks."""
    if (criteria.kind == Kind.UNKNOWN).any():  # which changes belong to those is not known
        is_idle = not changes.listed
        return ["over_editing"] * bool(verdict.scope_violation) + ["no_action"] * is_idle
    attempts, modes, left = changes.attempts(verdict.passed), [], set(changes.listed)
    for index in np.argsort(~verdict.passed, kind="stable").tolist():
        own = [each for each in attempts[index] if each in left]
        left -= set(own)
        modes += [] if verdict.passed[index] else [_mode(changes, own, criteria, index)]
    # A step that was not done to its object was done to another, if any change is left over.
    undone = modes.count(None)
    modes += ["wrong_object"] * bool(undone and left) + ["no_action"] * (undone > len(left))
    if verdict.scope_violation and (len(left) > undone or not modes):
        modes.append("over_editing")
    return [mode for mode in FAILURE_MODES if mode in modes]


def _mode(changes: Changes, own: list[Change], criteria: Any, index: int) -> str | None:
    """Says how a failed criterion's changes went wrong, or returns None if it has none."""
    kind, origin = criteria.kind[index], criteria.origin[index]
    if not own:
        return None
    if kind == Kind.ADD:
        return "wrong_distance"
    old, new = own[0].old, own[-1].new
    if new is None or kind == Kind.DELETE:
        return "over_editing"
    if kind == Kind.ROTATE:
        start = changes.before.rotation[old, 2]
        turned = turn_between(start, changes.after.rotation[new, 2])
        if turned * turn_between(start, criteria.yaw[index]) < 0:
            return "reversed_direction"
        return "wrong_distance" if turned else "wrong_axis"
    moved, asked = changes.after.position[new] - origin, criteria.target[index] - origin
    cosine = moved @ asked / max(np.linalg.norm(moved) * np.linalg.norm(asked), 1e-12)
    if abs(cosine) <= _ALIGNED:
        return "wrong_axis"
    return "reversed_direction" if cosine < 0 else "wrong_distance"
