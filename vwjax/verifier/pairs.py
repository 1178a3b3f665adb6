"""Verifies worlds of different sizes together, by padding them into one batch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vwjax.sim.world import World, stack_worlds, take, unstack
from vwjax.verifier.criteria import Criteria, criteria_from_rows, stack_criteria
from vwjax.verifier.rules import Rules, StrictRules
from vwjax.verifier.verdict import Verdict
from vwjax.verifier.verify import verify_batch


@dataclass(frozen=True)
class VerifiedPairs:
    initial: World  # [B, N], as it was padded
    final: World  # [B, N]
    verdicts: list[Verdict]  # each has the N slots of its worlds, and only its own criteria


def stack_pairs(
    initials: Sequence[World], finals: Sequence[World], least_capacity: int = 0
) -> tuple[World, World]:
    """Returns two batches that have the same capacity."""
    worlds = [*initials, *finals]
    both = stack_worlds(worlds, room=max(least_capacity - max(w.capacity for w in worlds), 0))
    return take(both, np.s_[: len(initials)]), take(both, np.s_[len(initials) :])


def verify_pairs(
    initials: Sequence[World],
    finals: Sequence[World],
    criteria: Sequence[Criteria],
    rules: Rules,
    *,
    least_capacity: int = 0,
    least_criteria: int = 1,
) -> VerifiedPairs:
    """Verifies each final world against its initial one. Padding up to `least_capacity` and
    `least_criteria` lets many batches share one compiled program."""
    initial, final = stack_pairs(initials, finals, least_capacity)
    batch = verify_batch(initial, final, stack_criteria(criteria, at_least=least_criteria), rules)
    return VerifiedPairs(initial, final, unpadded(batch, criteria))


def verify_alone(world: World, rules: StrictRules) -> VerifiedPairs:
    """Verifies one world as if it had been built from nothing, so inherited faults show too."""
    nothing = world.replace(active=np.zeros_like(world.active))
    return verify_pairs([nothing], [world], [criteria_from_rows([])], rules)


def unpadded(verdicts: Verdict, criteria: Sequence[Criteria]) -> list[Verdict]:
    """Splits a batch of verdicts, and drops the results of the criteria that were padding."""
    pairs = zip(unstack(verdicts), criteria, strict=True)
    return [verdict.replace(passed=verdict.passed[: len(own.kind)]) for verdict, own in pairs]
