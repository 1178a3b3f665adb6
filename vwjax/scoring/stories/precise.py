"""Says in words what each criterion of a precise edit asked for, and what happened."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from vwjax.agent.episode import Episode
from vwjax.agent.observations import number_text
from vwjax.data.criteria import Criterion
from vwjax.scoring.changes import Change, Changes, turn_between
from vwjax.verifier.criteria import Kind

_DIRECTIONS = (("right", "left"), ("forward", "back"), ("up", "down"))
_STRAYS_SHOWN = 8


def criterion_lines(episode: Episode) -> Iterator[tuple[str, bool]]:
    """Yields a line for each criterion and one for any unasked change, with whether it was met."""
    case, changes = episode.case, Changes.of(episode)
    verdict: Any = episode.verdict
    for index, own in enumerate(changes.attempts(verdict.passed)):
        kind, passed = case.criteria.kind[index], bool(verdict.passed[index])
        if kind == Kind.UNKNOWN:
            asked = _own_words(case.own_criteria.get(index))
            yield f"{asked}: {'met' if passed else 'not met'}", passed
            continue
        subject = None if kind == Kind.ADD else next(iter(changes.subjects(index)), None)
        happened = _attempt_words(episode, changes, own, subject)
        happened = happened or ("none was added" if kind == Kind.ADD else "not changed")
        if kind == Kind.DELETE:
            # To the verifier, an object that was only turned is one deleted and another added.
            passed &= not verdict.scope_violation or all(each.new is None for each in own)
            if not passed and happened == "deleted" and case.criteria.count[index] == 1:
                happened += ", but another stands in its place"
        name = case.catalog.name(int(case.criteria.name[index]))
        name = name if subject is None else _label(episode, changes, Change(subject))
        yield f"{name}: asked {_asked(case.criteria, index, changes, subject)}, {happened}", passed
    if verdict.scope_violation:
        strays = [each for each in changes.listed if _is_unasked(each, verdict)]
        said = [change_in_words(episode, changes, each) for each in strays]
        said[_STRAYS_SHOWN:] = [f"{len(said) - _STRAYS_SHOWN} more"] * (len(said) > _STRAYS_SHOWN)
        text = "Something was changed unasked, which makes the score 0"
        yield ": ".join(filter(None, [text, "; ".join(said)])), False


def change_in_words(episode: Episode, changes: Changes, change: Change) -> str:
    """Names an object and what happened to it, such as `cart 17 moved 2 m left`."""
    return f"{_label(episode, changes, change)} {_outcome(changes, change)}"


def _attempt_words(
    episode: Episode, changes: Changes, own: list[Change], subject: int | None
) -> str:
    def words(change: Change) -> str:
        if change.old == subject:
            return _outcome(changes, change)
        if change.old is None:
            return f"another was {_outcome(changes, change)}"
        return change_in_words(episode, changes, change)

    return ", and ".join(map(words, own))


def _is_unasked(change: Change, verdict: Any) -> bool:
    was_removed = change.old is not None and verdict.illegally_removed[change.old]
    return bool(was_removed or (change.new is not None and verdict.illegally_added[change.new]))


def _own_words(criterion: Criterion | None) -> str:
    if criterion is None:
        return "A criterion of an unknown type"
    values = {n: number_text(v) if isinstance(v, float) else str(v) for n, v in criterion}
    fields = ", ".join(f"{name} {value}" for name, value in values.items())
    words = " ".join((criterion.__doc__ or f"{criterion.type} ({fields})").split("\n\n")[0].split())
    return re.sub(r"\{(\w+)\}", lambda found: values.get(found[1], found[0]), words).rstrip(".")


def _asked(criteria: Any, index: int, changes: Changes, subject: int | None) -> str:
    kind, target, count = criteria.kind[index], criteria.target[index], criteria.count[index]
    several = f" {count}" * int(count > 1)
    if kind == Kind.ADD:
        within = number_text(float(criteria.tolerance[index]))
        return f"to add{several} within {within} m of {place_in_words(target)}"
    if kind == Kind.DELETE:
        return f"to delete{several}"
    if kind == Kind.MOVE:
        return _offset(target - criteria.origin[index]) or "to stay"
    if subject is None:
        return f"a yaw of {number_text(float(criteria.yaw[index]))}°"
    return _turn(changes.before.rotation[subject, 2], criteria.yaw[index]) or "no turn"


def _label(episode: Episode, changes: Changes, change: Change) -> str:
    is_added = change.old is None
    world, slot = (changes.after, change.new) if is_added else (changes.before, change.old)
    name = episode.case.catalog.name(int(world.name[slot]))
    if episode.settings.tool_dialect.has_instance_ids:
        return f"{name} {world.instance_id[slot]}"
    return name if is_added else f"{name} at {place_in_words(world.position[slot])}"


def _outcome(changes: Changes, change: Change) -> str:
    before, after, old, new = changes.before, changes.after, change.old, change.new
    if new is None:
        return "deleted"
    if old is None:
        return f"added at {place_in_words(after.position[new])}"
    parts = {
        "moved": _offset(after.position[new] - before.position[old]),
        "turned": _turn(before.rotation[old, 2], after.rotation[new, 2]),
    }
    said = " and ".join(f"{verb} {how}" for verb, how in parts.items() if how)
    return said or "resized or tilted"


def place_in_words(position: np.ndarray) -> str:
    x, y, z = map(number_text, position.tolist())
    return f"({x}, {y})" if z == "0" else f"({x}, {y}, {z})"


def _offset(offset: np.ndarray) -> str:
    lengths = zip(offset.round(2).tolist(), _DIRECTIONS, strict=True)
    return " and ".join(f"{number_text(abs(n))} m {names[n < 0]}" for n, names in lengths if n)


def _turn(start: float, end: float) -> str:
    degrees = round(float(turn_between(start, end)), 2)
    direction = "counterclockwise" if -180 < degrees < 0 else "clockwise"
    return f"{number_text(abs(degrees))}° {direction}" if degrees else ""
