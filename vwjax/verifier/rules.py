"""The two rule sets. They are static arguments of the kernels, so each compiles once."""

import math
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass
from typing import Literal

import jax

from vwjax.utils.errors import InputError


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
    """Give 0 to a precise edit that changes anything unasked."""
    collision_depth: float = 0.1
    """Two objects collide if no shift of this length frees one from the other."""
    flat_height: float = 0.5
    """Terrain that is no taller than this is flat ground, which never collides."""
    collision_slack: float = 0.5
    """For an asset with no mesh, which is judged as a box: the length taken off each side of the
    space that two boxes share, before its volume is found."""
    collision_volume: float = 10.0
    """Two boxes collide if they share this many cubic metres."""
    collision_share: float = 0.5
    """Two boxes also collide if they share more than this part of the larger one."""
    support_gap: float = 0.25
    """Largest gap between an object and the ground, or a supported object beneath it."""
    subject_radius: float = 0.1
    """How far from its stated place a criterion finds its object."""
    still_length: float = 0.001
    """A smaller change of position or size is no change."""
    still_angle: float = 0.01
    """A smaller turn is no change."""
    reach: float = 1000.0
    """How far a map that states no size reaches from the origin, in each direction."""
    allowance: float = 1e-4
    """Tolerance that is added to each threshold, so that rounding never decides a result."""

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not 0 <= value < math.inf:
                raise InputError(f"{name} must be finite and 0 or more, not {value}")

    def changes(self) -> dict[str, float]:
        """Returns the fields that differ from the defaults."""
        return {name: v for name, v in asdict(self).items() if v != getattr(StrictRules, name)}


Rules = VweRules | StrictRules
RulesName = Literal["vwe", "strict"]
RULE_SETS: dict[str, type[Rules]] = {"vwe": VweRules, "strict": StrictRules}


def precision(rules: Rules) -> AbstractContextManager[object]:
    """Returns the context in which worlds that `rules` score are stepped and verified."""
    return jax.enable_x64(True) if isinstance(rules, VweRules) else nullcontext()


def changes_in_words(changes: dict[str, float] | None) -> str:
    """Returns a sentence that names the changed thresholds, or nothing if there are none."""
    said = ", ".join(f"{name} = {value}" for name, value in (changes or {}).items())
    return f"The strict rules were changed: {said}." * bool(said)
