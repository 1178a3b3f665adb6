"""Says in words what each criterion or constraint asked for, and what happened."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic import BaseModel

from vwjax.agent.episode import Episode
from vwjax.agent.observations import number_text
from vwjax.agent.transcript import call_counts
from vwjax.clients.chat import FAULTS
from vwjax.data.criteria import Criterion
from vwjax.scoring.changes import Attempt, Changes, turn_between
from vwjax.scoring.judge.ratings import PASS_MARK, WORST_PASSING_TIER
from vwjax.scoring.stories.open_ended import constraint_lines
from vwjax.utils.files import JsonObject
from vwjax.verifier.criteria import Kind

_WAYS = (("right", "left"), ("forward", "back"), ("up", "down"))
_STRAYS_SHOWN = 8


class Finding(BaseModel):
    text: str
    passed: bool | None = None  # None for a remark that decides nothing


def findings_of(episode: Episode) -> list[Finding]:
    is_verified = episode.case.route == "verified"
    return [
        *(_of_criteria(episode) if is_verified else _of_constraints(episode)),
        *_of_boxes(episode),
        *_of_replies(episode),
    ]


def _of_boxes(episode: Episode) -> Iterator[Finding]:
    assert episode.verdict is not None
    if episode.settings.rules == "strict" and (count := episode.verdict.judged_as_box.sum()):
        yield Finding(text=f"Objects that have no mesh, and so were judged as boxes: {count}")


def _of_criteria(episode: Episode) -> Iterator[Finding]:
    case, verdict = episode.case, episode.verdict
    assert verdict is not None
    changes = Changes(episode.worlds[0], episode.worlds[-1], episode.settings.strict)
    for index, attempt in enumerate(changes.attempts(case.criteria, verdict.passed)):
        passed = bool(verdict.passed[index])
        if case.criteria.kind[index] == Kind.UNKNOWN:
            asked = _own_words(case.own_criteria.get(index))
            yield Finding(text=f"{asked}: {'met' if passed else 'not met'}", passed=passed)
        else:
            yield Finding(
                text=_attempt_words(episode, changes, attempt, index, passed), passed=passed
            )
    if verdict.scope_violation:
        strays = [each for each in iter(changes.take_any, None) if _is_unasked(each, verdict)]
        said = [f"{_label(episode, changes, each)} {_outcome(changes, each)}" for each in strays]
        said[_STRAYS_SHOWN:] = [f"{len(said) - _STRAYS_SHOWN} more"] * (len(said) > _STRAYS_SHOWN)
        text = "Something was changed unasked, which makes the score 0"
        yield Finding(text=": ".join(filter(None, [text, "; ".join(said)])), passed=False)


def _is_unasked(change: Attempt, verdict: Any) -> bool:
    was_kept = change.subject is None or not verdict.illegally_removed[change.subject]
    return not was_kept or (change.now is not None and bool(verdict.illegally_added[change.now]))


def _own_words(criterion: Criterion | None) -> str:
    if criterion is None:
        return "A criterion of an unknown type"
    values = {name: _plain(value) for name, value in criterion}
    fields = ", ".join(f"{name} {value}" for name, value in values.items())
    words = " ".join((criterion.__doc__ or f"{criterion.type} ({fields})").split("\n\n")[0].split())
    return re.sub(r"\{(\w+)\}", lambda found: values.get(found[1], found[0]), words).rstrip(".")


def _plain(value: object) -> str:
    return number_text(value) if isinstance(value, float) else str(value)


def _attempt_words(
    episode: Episode, changes: Changes, attempt: Attempt, index: int, passed: bool
) -> str:
    criteria: Any = episode.case.criteria
    kind, target, count = criteria.kind[index], criteria.target[index], criteria.count[index]
    name, happened = (
        episode.case.catalog.name(int(criteria.name[index])),
        _outcome(changes, attempt),
    )
    if attempt.subject is not None:
        name = _label(episode, changes, attempt)
    if kind == Kind.ADD:
        within = number_text(float(criteria.tolerance[index]))
        asked = f"to add {f'{count} ' * int(count > 1)}within {within} m of {_place(target)}"
        happened = "none was added" if attempt.now is None else happened
    elif kind == Kind.DELETE:
        asked = "to delete" + f" {count}" * int(count > 1)
        now = changes.after.active & (changes.after.name == criteria.name[index]) & changes.new
        happened = (
            "changed and not deleted"
            if attempt.is_changed and not passed and now.any()
            else happened
        )
    elif kind == Kind.MOVE:
        asked = _offset(target - criteria.origin[index]) or "to stay"
    elif attempt.subject is None:
        asked = f"a yaw of {number_text(float(criteria.yaw[index]))}°"
    else:
        asked = _turn(changes.before.rotation[attempt.subject, 2], criteria.yaw[index]) or "no turn"
    # Two criteria may be about one object, and the first has then taken its change.
    is_shared = (
        kind != Kind.ADD and not attempt.is_changed and (passed or not _stands(changes, attempt))
    )
    return f"{name}: asked {asked}, {('done' if passed else 'not done') if is_shared else happened}"


def _stands(changes: Changes, attempt: Attempt) -> bool:
    """Whether the attempt's object is still where it was."""
    if attempt.subject is None:
        return False
    before, after = changes.before, changes.after
    gaps = np.linalg.norm(after.position - before.position[attempt.subject], axis=-1)
    return bool((after.active & (after.name == before.name[attempt.subject]) & (gaps < 0.01)).any())


def _label(episode: Episode, changes: Changes, change: Attempt) -> str:
    world, slot = (
        (changes.after, change.now) if change.subject is None else (changes.before, change.subject)
    )
    name = episode.case.catalog.name(int(world.name[slot]))
    if episode.settings.tool_dialect.has_instance_ids:
        return f"{name} {world.instance_id[slot]}"
    return name if change.subject is None else f"{name} at {_place(world.position[slot])}"


def _outcome(changes: Changes, change: Attempt) -> str:
    before, after, old, now = changes.before, changes.after, change.subject, change.now
    if now is None:
        return "deleted" if change.is_changed else "not changed"
    if old is None:
        return f"added at {_place(after.position[now])}"
    parts = {
        "moved": _offset(after.position[now] - before.position[old]),
        "turned": _turn(before.rotation[old, 2], after.rotation[now, 2]),
    }
    return (
        " and ".join(f"{verb} {how}" for verb, how in parts.items() if how) or "resized or tilted"
    )


def _place(position: np.ndarray) -> str:
    x, y, z = map(number_text, position.tolist())
    return f"({x}, {y})" if z == "0" else f"({x}, {y}, {z})"


def _offset(offset: np.ndarray) -> str:
    lengths = zip(offset.round(2).tolist(), _WAYS, strict=True)
    return " and ".join(f"{number_text(abs(n))} m {ways[n < 0]}" for n, ways in lengths if n)


def _turn(start: float, end: float) -> str:
    degrees = round(float(turn_between(start, end)), 2)
    return f"{number_text(abs(degrees))}° {'counter' * (-180 < degrees < 0)}clockwise" * bool(
        degrees
    )


def _of_constraints(episode: Episode) -> Iterator[Finding]:
    verdict: Any = episode.constraints
    if verdict is None:
        return
    ends, rules = (episode.worlds[0], episode.worlds[-1]), episode.settings.strict
    for text, passed in constraint_lines(episode.case, ends[0], ends[1], verdict, rules):
        yield Finding(text=text, passed=bool(passed))
    physics: Any = episode.verdict
    if (physics.collision_pass and physics.height_pass) or episode.case.place:
        return
    said = "Something collides, floats or is off the map"
    if episode.case.hidden:
        yield Finding(text=f"{said}, and so matches nothing", passed=False)
    elif not verdict.reward:
        yield Finding(text=f"{said}, which makes the constraints' score 0", passed=False)


def _of_replies(episode: Episode) -> Iterator[Finding]:
    for turn, reply in enumerate(episode.replies, start=1):
        calls, malformed = call_counts(reply.text, episode.settings)
        if reply.fault:
            yield Finding(text=f"In turn {turn}, {FAULTS[reply.fault]}")
        if malformed:
            counts = (
                "no valid call" if calls == malformed else f"{malformed} malformed of {calls} calls"
            )
            yield Finding(text=f"The reply in turn {turn} had {counts}")
        elif turn == 1 and not calls:
            yield Finding(text="The first reply had no valid call, so the episode ended there")


def judges_findings(ratings: JsonObject) -> list[Finding]:
    """Returns all that the judge found, each with its notes on that subject."""
    tier = ratings["retrieval_tier"]
    verdicts = {
        "height": ("Heights", ratings["height"]),
        "ecology": ("Ecology", ratings["ecology"]),
        **{
            name: (f"{name.capitalize()}, {ratings[name]} of 5", ratings[name] >= PASS_MARK)
            for name in ("understanding", "reasoning")
        },
        **(
            {"retrieval": (f"Retrieval, worst tier {tier}", tier <= WORST_PASSING_TIER)}
            if tier
            else {}
        ),
    }
    findings = []
    for name, (title, passed) in verdicts.items():
        notes = [n.removeprefix(f"{name}: ") for n in ratings["notes"] if n.startswith(f"{name}:")]
        findings.append(Finding(text=f"{title}: {'; '.join(notes) or 'no fault'}", passed=passed))
    if not ratings["handles_infeasible"]:
        text = "Part of the request cannot be built, and the reply does not say so"
        findings.append(Finding(text=text, passed=False))
    return findings
