"""Runs users' criteria after the built-in kernels, and joins their results to the verdicts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from vwjax.data.case import Case
from vwjax.data.criteria import IS_NAME, Criterion
from vwjax.sim.world import World, take
from vwjax.utils.errors import InputError, located
from vwjax.utils.files import JsonObject
from vwjax.utils.plugins import load_plugin, users_code
from vwjax.verifier.pairs import VerifiedPairs, verify_pairs
from vwjax.verifier.rules import Rules, precision
from vwjax.verifier.verdict import Verdict

Constants = tuple[tuple[str, object], ...]  # the fields that are not numbers
Answer = tuple[np.ndarray, ...]  # whether it is met [], may_change [N] and may_add [N]


def load_criteria(addresses: Iterable[str], setting: str) -> None:
    """Runs the files that define these criteria, which makes their types known."""
    for address in addresses:
        with located(setting):
            form = load_plugin(address)
            if not (
                isinstance(form, type) and issubclass(form, Criterion) and hasattr(form, "type")
            ):
                raise InputError(
                    f"{address}: expected a subclass of vwjax.data.Criterion with a `type`"
                )


def verify_cases(
    cases: Sequence[Case],
    initials: Sequence[World],
    finals: Sequence[World],
    rules: Rules,
    **padding: int,
) -> VerifiedPairs:
    """Does what `verify_pairs` does, with all of each case's criteria."""
    found = verify_pairs(initials, finals, [case.criteria for case in cases], rules, **padding)
    verdicts = with_own_criteria(cases, found.initial, found.final, found.verdicts, rules)
    return replace(found, verdicts=verdicts)


def with_own_criteria(
    cases: Sequence[Case], initial: World, final: World, verdicts: list[Verdict], rules: Rules
) -> list[Verdict]:
    """Completes the verdicts on a batch [B, N]. Criteria of one class and shape run in one call."""
    alike = defaultdict(list)
    for number, case in enumerate(cases):
        for index, criterion in case.own_criteria.items():
            constants, arrays = _fields(criterion, case)
            shapes = tuple((name, each.shape) for name, each in arrays.items())
            alike[type(criterion), constants, shapes].append((number, index, arrays))
    answers: dict[int, dict[int, Answer]] = defaultdict(dict)
    for (form, constants, _), members in alike.items():
        padded = members + members[:1] * ((1 << (len(members) - 1).bit_length()) - len(members))
        worlds = take((initial, final), np.array([number for number, *_ in padded]))
        stacked = jax.tree.map(lambda *each: np.stack(each), *(arrays for *_, arrays in padded))
        with users_code(f"the criterion {form.type}"), precision(rules):
            found = jax.device_get(_answer(form, constants, stacked, *worlds))
        for place, (number, index, _) in enumerate(members):
            answers[number][index] = tuple(each[place] for each in found)
    return [
        _completed(verdict, answers[n], initial.name[n], final.name[n]) if n in answers else verdict
        for n, verdict in enumerate(verdicts)
    ]


def _fields(criterion: Criterion, case: Case) -> tuple[Constants, dict[str, np.ndarray]]:
    constants, arrays = [], {}
    for name, value in criterion:
        if IS_NAME in type(criterion).model_fields[name].metadata:
            value = case.catalog.name_number(value)
        if np.asarray(value).dtype.kind in "fiu":
            arrays[name] = np.asarray(value)
        else:
            constants.append((name, tuple(value) if isinstance(value, list) else value))
    return tuple(constants), arrays


@partial(jax.jit, static_argnums=(0, 1))
def _answer(
    form: type[Criterion], constants: Constants, arrays: JsonObject, initial: World, final: World
) -> tuple[jax.Array, ...]:
    def one(arrays: JsonObject, before: World, after: World) -> tuple[jax.Array, ...]:
        criterion = form.model_construct(None, **arrays | dict(constants))
        found = {
            "check": (criterion.check(before, after), ()),
            "may_change": (criterion.may_change(before), before.active.shape),
            "may_add": (criterion.may_add(after), after.active.shape),
        }
        for method, (value, shape) in found.items():
            if value is None or jnp.shape(value) != shape or jnp.result_type(value) != jnp.bool:
                raise TypeError(f"{method} must return booleans of shape {shape}, not {value}")
        return tuple(jnp.asarray(value) for value, _ in found.values())

    return jax.vmap(one)(arrays, initial, final)


def _completed(
    verdict: Any, answers: dict[int, Answer], initial_names: Any, final_names: Any
) -> Verdict:
    met, may_change, may_add = map(np.array, zip(*answers.values(), strict=True))
    passed, changed = verdict.passed.copy(), verdict.illegally_removed & may_change.any(0)
    passed[list(answers)] = met
    # An object that was moved or turned is both removed and added, under one name.
    added, allowed = (
        verdict.illegally_added & ~may_add.any(0),
        Counter(initial_names[changed].tolist()),
    )
    for slot in np.flatnonzero(added):
        added[slot] = allowed[int(final_names[slot])] <= 0
        allowed[int(final_names[slot])] -= 1
    removed = verdict.illegally_removed & ~changed
    reward = passed.mean(dtype=verdict.reward.dtype) * (not (removed.any() or added.any()))
    return verdict.replace(
        passed=passed, illegally_removed=removed, illegally_added=added, reward=reward
    )
