"""The two rule sets. They are static arguments of the kernels, so each compiles once."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Literal

import jax


@dataclass(frozen=True, kw_only=True)
class VweRules:
    """The rules of VWE-Bench's released scorer, including its loopholes. They need float64."""

    check_scope: bool = True
    collision_slack: float = 0.5
    collision_volume: float = 10.0


@dataclass(frozen=True, kw_only=True)
class StrictRules:
    """The default rules, which close the released scorer's loopholes. Lengths are in metres, and
    angles in degrees."""

    check_scope: bool = True
    collision_slack: float = 0.5
    collision_volume: float = 10.0
    collision_share: float = 0.5  # of the larger box
    support_gap: float = 0.25
    subject_radius: float = 0.1  # how far from its stated place a criterion finds its object
    still_length: float = 0.001  # a smaller change of position or size is no change
    still_angle: float = 0.01
    reach: float = 1000.0  # the bounds, each way from the origin, of a map that states none
    allowance: float = 1e-4  # added at thresholds, so that rounding never decides


Rules = VweRules | StrictRules
RulesName = Literal["vwe", "strict"]
RULE_SETS: dict[str, type[Rules]] = {"vwe": VweRules, "strict": StrictRules}


def precision(rules: Rules) -> AbstractContextManager[object]:
    """Returns the context in which worlds that `rules` score are stepped and verified."""
    return jax.enable_x64(True) if isinstance(rules, VweRules) else nullcontext()
