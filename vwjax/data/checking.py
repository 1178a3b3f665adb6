"""Gives a batch of cases the rewards of their constraints, each type by its own kernel."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from vwjax.data.case import Case
from vwjax.data.constraints import traits_of
from vwjax.data.places import no_place
from vwjax.sim.world import World, stack_padded, unstack
from vwjax.verifier.constraints import ConstraintVerdict, check_constraints, constraints_from_rows
from vwjax.verifier.criteria import criteria_from_rows, stack_criteria
from vwjax.verifier.matching import COUNTS, f_score, match_hidden
from vwjax.verifier.places import CHECKS, score_places
from vwjax.verifier.rules import StrictRules
from vwjax.verifier.verify import verify_batch

_LEAST_HIDDEN = 8


def check_cases(
    cases: Sequence[Case], initial: World, final: World, rules: StrictRules
) -> list[ConstraintVerdict | None]:
    """Returns a verdict for each case that has constraints.

    The reward is the share met of those that the initial world did not meet, times the score of any
    `place`. It is 0 if one that was met is now broken, or if `strict` finds a physical fault. A
    `match` pays its F-score alone. Each kernel takes the whole batch, so that its shape does not
    depend on how many cases need it.
    """
    if all(case.constraints is None for case in cases):
        return [None] * len(cases)
    listed = [case.constraints or constraints_from_rows([]) for case in cases]
    counted = check_constraints(initial, final, listed, traits_of(cases[0].library), rules)
    none_asked = stack_criteria([criteria_from_rows([])] * len(cases))
    physics: Any = verify_batch(initial, final, none_asked, rules)
    is_sound = physics.collision_pass & physics.height_pass
    places, matches = _places(cases, final, rules), _matches(cases, initial, final, rules)

    verdicts: list[ConstraintVerdict | None] = []
    for index, (case, found) in enumerate(zip(cases, unstack(counted), strict=True)):
        asked = len(listed[index].rule)
        own: Any = jax.tree.map(lambda x, asked=asked: x[:asked] if x.ndim else x, found)
        reward, aspects = own.reward * is_sound[index], {}
        if case.hidden:
            reward, aspects = (
                f_score(matches[index]),
                dict(zip(COUNTS, matches[index], strict=True)),
            )
        elif case.place is not None:
            share = own.met.all() if own.met_at_start.all() else own.reward
            reward = share * places[index].prod() * is_sound[index]
            aspects = dict(zip(CHECKS, places[index], strict=True))
        verdicts.append(own.replace(reward=reward, aspects=aspects) if asked else None)
    return verdicts


def _places(cases: Sequence[Case], final: World, rules: StrictRules) -> Any:
    if all(case.place is None for case in cases):
        return None
    library, padding = cases[0].library, no_place(cases[0].library)
    places = jax.tree.map(lambda *own: np.stack(own), *(case.place or padding for case in cases))
    return np.asarray(score_places(final, places, traits_of(library), rules))


def _matches(cases: Sequence[Case], initial: World, final: World, rules: StrictRules) -> Any:
    if not (asked := [case.hidden.objects for case in cases if case.hidden]):
        return None
    length = max(_LEAST_HIDDEN, 1 << (max(len(each.active) for each in asked) - 1).bit_length())
    padded = (case.hidden.objects if case.hidden else asked[0] for case in cases)
    hidden = jax.tree.map(lambda *own: stack_padded(own, length), *padded)
    return np.asarray(match_hidden(initial, final, hidden, traits_of(cases[0].library), rules))
