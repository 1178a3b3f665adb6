"""Jitted checks of a finished world: criteria, scope, collisions and support."""

from vwjax.verifier.constraints import ConstraintVerdict
from vwjax.verifier.criteria import Criteria, Kind, stack_criteria
from vwjax.verifier.rules import StrictRules, VweRules
from vwjax.verifier.verdict import Height, Verdict
from vwjax.verifier.verify import verify, verify_batch

__all__ = [
    "ConstraintVerdict",
    "Criteria",
    "Height",
    "Kind",
    "StrictRules",
    "Verdict",
    "VweRules",
    "stack_criteria",
    "verify",
    "verify_batch",
]
