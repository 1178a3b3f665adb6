"""Scores finished cases in batches, as records that name the objects at fault."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice

import jax
import numpy as np

from vwjax.data.checking import check_cases
from vwjax.data.own_criteria import verify_cases
from vwjax.data.tasks.queries import check_criteria_types
from vwjax.scoring.faults import describe_faults
from vwjax.scoring.result_files import FinishedCase, Unreadable
from vwjax.sim.world import Mark, World, take
from vwjax.utils.errors import InputError, located
from vwjax.utils.files import JsonObject
from vwjax.verifier.rules import Rules, StrictRules, VweRules, precision
from vwjax.verifier.verdict import Height, Verdict
from vwjax.verifier.verify import count_collisions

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
        by_capacity: dict[int, list[tuple[int, FinishedCase]]] = defaultdict(list)
        for index, result in enumerate(_if_checkable(each, rules) for each in block):
            if isinstance(result, Unreadable):
                records[index] = _error_record(result, rules)
            else:
                needed = max(result.case.world.capacity, result.final.capacity)
                by_capacity[min(c for c in _CAPACITIES if c >= needed)].append((index, result))
        for capacity, members in by_capacity.items():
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
    met = check_cases(cases, initial, final, strict) if with_constraints else [None] * len(cases)

    for index, result in enumerate(results):
        (before, after), verdict = take((initial, final), index), found.verdicts[index]
        record = {"id": result.id, "route": result.case.route}
        if result.case.route == "verified":
            record |= _intent_record(verdict)
        if result.case.route != "verified" or not isinstance(rules, VweRules):
            with precision(rules):
                counts = jax.device_get(count_collisions(before, after, rules))
            record |= _physics_record(after, verdict, counts, rules)
        if isinstance(rules, StrictRules) and rules.changes():
            record["strict_changes"] = rules.changes()
        if constraints := met[index]:
            record["constraints_reward"] = round(float(constraints.reward), 4)
            record |= (
                {"aspects": {k: round(v.item(), 4) for k, v in constraints.aspects.items()}}
                if constraints.aspects
                else {}
            )
        yield record | {
            "faults": describe_faults(result.case, before, after, verdict, "height_pass" in record)
        }


def _intent_record(verdict: Verdict) -> JsonObject:
    passed = verdict.passed.tolist()
    violation = bool(verdict.scope_violation)
    reward = 0.0 if violation or not passed else round(sum(passed) / len(passed), 4)
    return {"total_reward": reward, "criteria_pass": passed, "scope_violation": violation}


def _physics_record(
    final: World, verdict: Verdict, counts: tuple[jax.Array, jax.Array], rules: Rules
) -> JsonObject:
    heights = np.bincount(verdict.height, minlength=len(Height))
    record = {
        "collision_pass": bool(verdict.collision_pass),
        "collision_count": int(counts[0]),
        "overlap_count": int(counts[1]),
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
    return record | {"bounds_pass": not verdict.out_of_bounds.any()}
