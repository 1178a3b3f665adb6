"""Jitted checks of a finished world: criteria, scope, collisions and support."""

from vwjax.verifier.constraints import ConstraintVerdict
from vwjax.verifier.criteria import Criteria, Kind, stack_criteria
from vwjax.verifier.faults import Fault, measure_faults
from vwjax.verifier.resting import rest_height
from vwjax.verifier.rules import StrictRules, VweRules
from vwjax.verifier.shape_tables import shapes_for
from vwjax.verifier.verdict import Height, Verdict
from vwjax.verifier.verify import verify, verify_batch

__all__ = [
    "ConstraintVerdict",
    "Criteria",
    "Fault",
    "Height",
    "Kind",
    "StrictRules",
    "Verdict",
    "VweRules",
    "measure_faults",
    "rest_height",
    "shapes_for",
    "stack_criteria",
    "verify",
    "verify_batch",
]
