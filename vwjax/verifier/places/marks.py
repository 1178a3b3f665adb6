"""Turns the blame on a place's objects into a check's score. Axes: N slots."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from vwjax.verifier.places.survey import Survey
from vwjax.verifier.traits import Role

_SCENERY = 0.35  # what trees and rocks count for, so that a wood does not excuse what is built


class Mark(NamedTuple):
    score: jax.Array  # [] from 0 to 1
    blame: jax.Array  # [N] how much each object is at fault, from 0 to 1


def falling(share: jax.Array, half: float, free: float = 0) -> jax.Array:
    """Returns 1 up to the share `free`, and a half at `half`. The first faults cost little, and
    the score never reaches 0, so that a worse world always gets less."""
    excess = (share - free).clip(0) / (half - free)
    return 1 / (1 + 0.25 * excess + 0.75 * excess**3)


def by_bulk(seen: Survey, blame: jax.Array, half: float, free: float = 0) -> Mark:
    """Scores a check by the share of the view that the objects at fault take up."""
    weight = seen.bulk * jnp.where(seen.own.are(Role.NATURAL), _SCENERY + (1 - _SCENERY) * blame, 1)
    score = falling((weight * blame).sum() / weight.sum().clip(1e-6), half, free)
    return Mark(score, blame * seen.things * (score < 1))
