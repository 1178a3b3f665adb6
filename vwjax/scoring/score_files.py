"""Scores finished cases in batches, as records that name the objects at fault."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

import jax
import numpy as np

from vwjax.data.checking import check_cases
from vwjax.data.library import Library
from vwjax.data.own_criteria import verify_cases
from vwjax.data.queries import HARD, check_criteria_types
from vwjax.scoring.blame import blamed_objects
from vwjax.scoring.faults import describe_faults
from vwjax.scoring.result_files import FinishedCase, Unreadable
from vwjax.sim.world import Mark, World, take
from vwjax.utils.errors import InputError, located
from vwjax.utils.files import JsonObject
from vwjax.verifier.faults import colliding_pairs
from vwjax.verifier.rules import Rules, StrictRules, VweRules, precision
from vwjax.verifier.verdict import Height, Verdict
from vwjax.verifier.vwe import physics as vwe_physics
from vwjax.verifier.vwe.constants import REPORTED_VOLUME

_CASES_IN_MEMORY = 1024
# A compilation costs as much as thousands of cases, so files share very few shapes.
_CASES_PER_BATCH = 16
_CAPACITIES = (64, 320, 1024, 4096)
_LEAST_CRITERIA = 8


def score_results(
    results: Iterable[FinishedCase | Unreadable], rules: Rules, with_constraints: bool = False
) -> Iterator[JsonObject]:
    """Yields a record for each case, in order. An unreadable case has an `error` and no score.
    Constraints can be checked only with the library that they were written for."""
    remaining = iter(results)
    while block := list(islice(remaining, _CASES_IN_MEMORY)):
        records: dict[int, JsonObject] = {}
        alike: dict[tuple[int, Library], list[tuple[int, FinishedCase]]] = defaultdict(list)
        for index, result in enumerate(_if_checkable(each, rules) for each in block):
            if isinstance(result, Unreadable):
                records[index] = _error_record(result, rules)
            else:
                needed = max(result.case.world.capacity, result.final.capacity)
                capacity = min(c for c in _CAPACITIES if c >= needed)
                alike[capacity, result.case.library].append((index, result))
        for (capacity, _), members in alike.items():
            for start in range(0, len(members), _CASES_PER_BATCH):
                indices, batch = zip(*members[start : start + _CASES_PER_BATCH], strict=True)
                records.update(
                    zip(
                        indices,
                        _score_batch(list(batch), capacity, rules, with_constraints),
                        strict=True,
                    )
                )
        yield from (records[index] for index in range(len(block)))


def _if_checkable(result: FinishedCase | Unreadable, rules: Rules) -> FinishedCase | Unreadable:
    if isinstance(result, FinishedCase):
        try:
            with located(f"case {result.id}"):
                check_criteria_types(result.case.query, result.case.criteria, rules)
                if result.case.goal and result.case.library.lacks_mesh(result.case.world).any():
                    raise InputError("a hard case needs its meshes; name its library with --data")
        except InputError as error:
            return Unreadable(result.id, error)
    return result


def _error_record(result: Unreadable, rules: Rules) -> JsonObject:
    released_zero = result.incomplete_criterion and isinstance(rules, VweRules)
    score = {"total_reward": 0.0, "criteria_pass": [], "scope_violation": False}
    return {"id": result.id, **(score if released_zero else {}), "error": str(result.error)}


def _score_batch(
    results: list[FinishedCase], capacity: int, rules: Rules, with_constraints: bool
) -> Iterator[JsonObject]:
    padded = results + results[:1] * (_CASES_PER_BATCH - len(results))
    # A result folder's initial map may have lost its size, or be absent.
    initials = [
        start if np.isfinite(start.bounds).any() else start.replace(bounds=each.final.bounds)
        for each in padded
        for start in [each.case.world]
    ]
    cases, finals = [each.case for each in padded], [each.final for each in padded]
    found = verify_cases(
        cases, initials, finals, rules, least_capacity=capacity, least_criteria=_LEAST_CRITERIA
    )
    initial, final = found.initial, found.final
    strict = rules if isinstance(rules, StrictRules) else StrictRules()
    checked = [
        each.case
        if with_constraints or each.is_place or each.case.goal
        else replace(each.case, query={})
        for each in padded
    ]
    met = check_cases(checked, initial, final, strict)

    for index, result in enumerate(results):
        (before, after), verdict = take((initial, final), index), found.verdicts[index]
        record = {"id": result.id, "route": HARD if result.case.goal else result.case.route}
        if result.case.route == "verified":
            record |= _intent_record(verdict)
        if result.case.route != "verified" or not isinstance(rules, VweRules):
            record |= _physics_record(before, after, verdict, rules)
        if isinstance(rules, StrictRules) and rules.changes():
            record["strict_changes"] = rules.changes()
        if constraints := met[index]:
            key = "total_reward" if result.is_place or result.case.goal else "constraints_reward"
            record[key] = round(float(constraints.reward), 4)
            record["blame"] = blamed_objects(result.case, after, constraints)
            record |= (
                {"aspects": {k: round(v.item(), 4) for k, v in constraints.aspects.items()}}
                if constraints.aspects
                else {}
            )
        yield record | {
            "faults": describe_faults(
                result.case, before, after, verdict, rules, "height_pass" in record
            )
        }


def _intent_record(verdict: Verdict) -> JsonObject:
    passed = verdict.passed.tolist()
    violation = bool(verdict.scope_violation)
    reward = 0.0 if violation or not passed else round(sum(passed) / len(passed), 4)
    return {"total_reward": reward, "criteria_pass": passed, "scope_violation": violation}


_overlap_volumes = jax.jit(vwe_physics.overlap_volumes, static_argnames="rules")


def _count_collisions(
    initial: World, final: World, verdict: Verdict, rules: Rules
) -> tuple[int, int]:
    """Counts the pairs of names that collide, and the pairs of objects that overlap among them."""
    if isinstance(rules, VweRules):
        with precision(rules):
            volumes = np.asarray(_overlap_volumes(final, rules))
        collide, overlap = (
            np.argwhere(np.triu(volumes >= least))
            for least in (rules.collision_volume, REPORTED_VOLUME)
        )
    else:
        collide = overlap = colliding_pairs(initial, final, verdict, rules)
    names, overlapping = (
        np.sort(final.name[each]).astype(int) @ (2**31, 1) for each in (collide, overlap)
    )
    return len(np.unique(names)), int(np.isin(overlapping, names).sum())


def _physics_record(initial: World, final: World, verdict: Verdict, rules: Rules) -> JsonObject:
    counts = _count_collisions(initial, final, verdict, rules)
    heights = np.bincount(verdict.height, minlength=len(Height))
    record = {
        "collision_pass": bool(verdict.collision_pass),
        "collision_count": counts[0],
        "overlap_count": counts[1],
        "height_pass": bool(verdict.height_pass),
        "height_counts": {h.name.lower(): int(heights[h]) for h in Height if h != Height.UNLISTED},
    }
    if isinstance(rules, VweRules):
        # The released listing names a tall scatter on the ground twice.
        tall = (
            final.active
            & ((final.marks & Mark.TALL_SCATTER) != 0)
            & (verdict.height == Height.GROUND)
        )
        record["height_counts"]["scatter_review"] += int(tall.sum())  # type: ignore[index]
        return record
    return record | {
        "bounds_pass": not verdict.out_of_bounds.any(),
        "judged_as_boxes": int(verdict.judged_as_box.sum()),
    }
