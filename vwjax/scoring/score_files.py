"""Scores finished cases in batches, as records that name the objects at fault."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import jax
import numpy as np

from vwjax.data.case import Case
from vwjax.data.constraints import traits_of
from vwjax.data.tasks.queries import check_criteria_types
from vwjax.scoring.faults import describe_faults
from vwjax.scoring.result_files import Result, Unreadable
from vwjax.sim.world import Mark, stack_worlds, take
from vwjax.utils.errors import InputError, located
from vwjax.verifier.constraints import check_constraints, constraints_from_rows
from vwjax.verifier.criteria import stack_criteria
from vwjax.verifier.rules import Rules, VweRules, precision
from vwjax.verifier.verdict import Height, Verdict
from vwjax.verifier.verify import count_collisions, verify_batch

Record = dict[str, Any]

_CASES_IN_MEMORY = 1024
# A compilation costs as much as thousands of cases, so files share very few shapes.
_CASES_PER_BATCH = 16
_CAPACITIES = (64, 320, 1024, 4096)
_LEAST_CRITERIA = 8


def score_results(
    results: Iterable[Result | Unreadable], rules: Rules, with_constraints: bool = False
) -> Iterator[Record]:
    """A record for each result, in order. One that could not be read has `error` and no score.
    Constraints can be checked only with the library that they were written for."""
    remaining = iter(results)
    while block := list(islice(remaining, _CASES_IN_MEMORY)):
        records: dict[int, Record] = {}
        by_capacity: dict[int, list[tuple[int, Result]]] = defaultdict(list)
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


def _if_checkable(result: Result | Unreadable, rules: Rules) -> Result | Unreadable:
    if isinstance(result, Result):
        try:
            with located(f"case {result.id}"):
                check_criteria_types(result.case.query, result.case.criteria, rules)
        except InputError as error:
            return Unreadable(result.id, error)
    return result


def _error_record(result: Unreadable, rules: Rules) -> Record:
    released_zero = result.incomplete_criterion and isinstance(rules, VweRules)
    score = {"total_reward": 0.0, "criteria_pass": [], "scope_violation": False}
    return {"id": result.id, **(score if released_zero else {}), "error": str(result.error)}


def _score_batch(
    results: list[Result], capacity: int, rules: Rules, with_constraints: bool
) -> Iterator[Record]:
    padded = results + results[:1] * (_CASES_PER_BATCH - len(results))
    worlds = [world for each in padded for world in (each.case.world, each.final)]
    stacked = stack_worlds(worlds, room=capacity - max(world.capacity for world in worlds))
    initial, final = take(stacked, np.s_[0::2]), take(stacked, np.s_[1::2])
    # A result folder's initial map may have lost its size, or be absent.
    stated = np.isfinite(initial.bounds).any((1, 2), keepdims=True)
    initial = initial.replace(bounds=np.where(stated, initial.bounds, final.bounds))
    criteria = stack_criteria([each.case.criteria for each in padded], at_least=_LEAST_CRITERIA)
    verdicts = verify_batch(initial, final, criteria, rules)
    listed = [each.case.constraints if with_constraints else None for each in padded]
    if any(listed):
        asked = [each or constraints_from_rows([]) for each in listed]
        met = check_constraints(initial, final, asked, traits_of(results[0].case.library))

    for index, result in enumerate(results):
        before, after, verdict = take((initial, final, verdicts), index)
        record = {"id": result.id, "route": result.case.route}
        if result.case.route == "verified":
            record |= _intent_record(result.case, verdict)
        if result.case.route != "verified" or not isinstance(rules, VweRules):
            with precision(rules):
                counts = jax.device_get(count_collisions(before, after, rules))
            record |= _physics_record(after, verdict, counts, rules)
        if listed[index]:
            record["constraints_reward"] = round(float(met.reward[index]), 4)
        yield record | {
            "faults": describe_faults(result.case, before, after, verdict, "height_pass" in record)
        }


def _intent_record(case: Case, verdict: Verdict) -> Record:
    passed = verdict.passed[: len(case.criteria.kind)].tolist()
    violation = bool(verdict.scope_violation)
    reward = 0.0 if violation or not passed else round(sum(passed) / len(passed), 4)
    return {"total_reward": reward, "criteria_pass": passed, "scope_violation": violation}


def _physics_record(final: Any, verdict: Verdict, counts: tuple[Any, Any], rules: Rules) -> Record:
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
