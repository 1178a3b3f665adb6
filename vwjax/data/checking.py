"""Gives a batch of cases the rewards of their constraints, each type by its own kernel."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from vwjax.data.case import Case
from vwjax.data.places import rivals_of
from vwjax.data.traits import traits_of
from vwjax.sim.world import World, stack_padded, take, unstack
from vwjax.verifier.constraints import ConstraintVerdict, check_constraints, constraints_from_rows
from vwjax.verifier.criteria import criteria_from_rows, stack_criteria
from vwjax.verifier.goals import BLAMES, MEASURES, check_goals
from vwjax.verifier.matching import COUNTS, match_hidden, match_reward
from vwjax.verifier.places.batches import score_batch
from vwjax.verifier.places.scoring import CHECKS
from vwjax.verifier.rules import StrictRules
from vwjax.verifier.shape_tables import without_shapes
from vwjax.verifier.siting import real_clashes
from vwjax.verifier.verdict import Height
from vwjax.verifier.verify import verify_batch

_LEAST_CONSTRAINTS, _LEAST_HIDDEN = 16, 8


def check_cases(
    cases: Sequence[Case], initial: World, final: World, rules: StrictRules
) -> list[ConstraintVerdict | None]:
    """Returns a verdict for each case that has constraints."""
    if all(case.constraints is None for case in cases):
        return [None] * len(cases)
    verdicts: list[ConstraintVerdict | None] = []
    for case, found in zip(
        cases, unstack(Checker(cases).check(initial, final, rules)), strict=True
    ):
        if case.constraints is None:
            verdicts.append(None)
            continue
        asked = len(case.constraints.rule)
        own = MEASURES if case.goal else COUNTS if case.hidden else CHECKS if case.place else ()
        others = BLAMES if case.goal else found.blame.keys() - CHECKS
        verdicts.append(
            found.replace(
                **{key: getattr(found, key)[:asked] for key in ("scores", "met_at_start", "found")},
                aspects={name: found.aspects[name] for name in own},
                blame={k: v for k, v in found.blame.items() if k in own or k in others},
            )
        )
    return verdicts


class Checker:
    """The constraints of some cases as arrays, so that many batches of worlds can be checked."""

    def __init__(self, cases: Sequence[Case]) -> None:
        self._library = cases[0].library
        listed = [case.constraints or constraints_from_rows([]) for case in cases]
        length = max(_LEAST_CONSTRAINTS, *(len(each.rule) for each in listed))
        self._constraints = jax.tree.map(lambda *own: stack_padded(own, length), *listed)
        self._no_criteria = stack_criteria([criteria_from_rows([])] * len(cases))
        self._builds = np.array([case.place is not None for case in cases])
        places = [case.place for case in cases if case.place]
        self._places = jax.tree.map(lambda *own: np.stack(own), *places) if places else None
        self._rebuilds = np.array([case.hidden is not None for case in cases])
        self._hidden = _stacked_hidden(cases) if self._rebuilds.any() else None
        self._has_goal = np.array([case.goal is not None for case in cases])
        goals = [case.goal.wanted for case in cases if case.goal]
        self._goals: Any = jax.tree.map(lambda *own: np.stack(own), *goals) if goals else None

    def check(self, initial: World, final: World, rules: StrictRules) -> ConstraintVerdict:
        """Checks a world [B, N] for each case, and returns one verdict for the batch.

        A place multiplies the reward by its checks, and a match or a goal replaces it. Any other
        case gets 0 for a physical fault. Foliage may mingle wherever a request gives no exact
        places.
        """
        found = (
            self._unchecked() if self._has_goal.all() else self._open_ended(initial, final, rules)
        )
        return found if self._goals is None else self._with_goals(found, final, rules)

    def _unchecked(self) -> Any:
        shape = self._constraints.rule.shape
        arrays: dict[str, Any] = {
            "scores": np.ones(shape, np.float32),
            "met_at_start": np.ones(shape, bool),
            "found": np.zeros(shape, np.int32),
            "reward": np.zeros(shape[0], np.float32),
        }
        return ConstraintVerdict(**arrays)

    def _with_goals(self, found: Any, final: World, rules: StrictRules) -> ConstraintVerdict:
        rows = self._has_goal
        own: Any = check_goals(take(final, rows), self._goals, rules)

        def merged(earlier: Any, values: np.ndarray) -> np.ndarray:
            whole = np.zeros((len(rows), *values.shape[1:]), np.float32) + earlier
            whole[rows] = values
            return whole

        earlier = np.zeros((len(rows), 0), bool) if found.missing is None else found.missing
        length = max(earlier.shape[1], own.missing.shape[1])
        missing = stack_padded(list(earlier), length)
        missing[rows] = stack_padded(own.missing, length)
        return found.replace(
            reward=merged(found.reward, own.passed),
            aspects=found.aspects | {name: merged(0, getattr(own, name)) for name in MEASURES},
            blame=found.blame | {k: merged(found.blame.get(k, 0), getattr(own, k)) for k in BLAMES},
            missing=missing,
        )

    def _open_ended(self, initial: World, final: World, rules: StrictRules) -> ConstraintVerdict:
        # In a place, a fault counts even if the map began with it.
        inherited = initial.replace(active=initial.active & ~self._builds[:, None])
        physics: Any = verify_batch(inherited, final, self._no_criteria, rules)
        (initial, final), traits = without_shapes(initial, final), traits_of(self._library)
        found: Any = jax.device_get(
            check_constraints(initial, final, self._constraints, traits, rules)
        )
        unsupported, colliding = physics.height == Height.FLAGGED, physics.colliding
        is_loose = self._constraints.loose.any(-1) | self._rebuilds
        if (colliding.any(-1) & is_loose).any():
            real = np.asarray(real_clashes(final, traits, colliding))
            colliding = np.where(is_loose[:, None], real, colliding)
        reward = found.reward * ~(unsupported | colliding).any(-1)
        aspects, blame = dict[str, Any](), dict(found.blame)

        if self._places is not None:
            builds = self._builds
            scores = np.ones((len(builds), len(CHECKS)), np.float32)
            blames = np.zeros((*scores.shape, final.capacity), np.float32)
            built = take((final, physics.colliding, unsupported), builds)
            scores[builds], blames[builds] = score_batch(
                *built, self._places, rivals_of(self._library), traits
            )
            share = np.where(found.met_at_start.all(-1), found.scores.prod(-1), found.reward)
            reward = np.where(builds, share * scores.prod(-1), reward)
            aspects |= dict(zip(CHECKS, scores.T, strict=True))
            blame |= dict(zip(CHECKS, blames.swapaxes(0, 1), strict=True))
        if self._hidden is not None:
            at_fault = unsupported | colliding
            counts, missing, extra = jax.device_get(
                match_hidden(initial, final, at_fault, self._hidden, traits, rules)
            )
            found, blame["extra"] = (
                found.replace(missing=missing),
                1.0 * extra * self._rebuilds[:, None],
            )
            reward = np.where(self._rebuilds, match_reward(counts), reward)
            aspects |= dict(zip(COUNTS, counts.T, strict=True))
        return found.replace(reward=reward, aspects=aspects, blame=blame)


def _stacked_hidden(cases: Sequence[Case]) -> Any:
    asked = [case.hidden.objects for case in cases if case.hidden]
    length = max(_LEAST_HIDDEN, 1 << (max(len(each.active) for each in asked) - 1).bit_length())
    padded = (case.hidden.objects if case.hidden else asked[0] for case in cases)
    return jax.tree.map(lambda *own: stack_padded(own, length), *padded)
