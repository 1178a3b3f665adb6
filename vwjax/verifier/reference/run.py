"""Calls the reference of either rule set on a world's arrays."""

from collections.abc import Callable
from functools import partial

from vwjax.sim.world import World
from vwjax.verifier.criteria import Criteria
from vwjax.verifier.reference import strict, vwe
from vwjax.verifier.reference.records import ReferenceFindings, criteria_of, items_of
from vwjax.verifier.rules import Rules, VweRules


def prepared(
    initial: World, final: World, criteria: Criteria, rules: Rules
) -> Callable[[], ReferenceFindings]:
    """Converts a case for the plain Python verifier, and returns a function that checks it, so that
    a benchmark need not time the conversion."""
    before, after, asked = items_of(initial), items_of(final), criteria_of(criteria)
    if isinstance(rules, VweRules):
        return partial(vwe.verify, before, after, asked, rules)
    return partial(strict.verify, before, after, initial.bounds.tolist(), asked, rules)
