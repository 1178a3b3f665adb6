"""What a verified query asks for, as arrays."""

import enum
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from flax import struct

from vwjax.sim.world import NO_ASSET, stack_padded


class Kind(enum.IntEnum):
    """What a criterion asks for. The comments give each kind's name in `query.json`."""

    PADDING = 0
    ADD = 1  # `proximity`
    DELETE = 2  # `exact_match`
    MOVE = 3  # `position_delta`
    ROTATE = 4  # `rotation_z`
    UNKNOWN = 5  # fails, and stays in the denominator


class Criteria(struct.PyTreeNode, kw_only=True):
    """The C criteria of one verified query, or of a batch along leading axes. `Case.criteria` has a
    case's."""

    kind: jax.Array  # [C] int32 of `Kind`
    name: jax.Array  # [C] int32, as `World.name`
    asset: jax.Array  # [C] int32: the asset that an add's name stands for, or NO_ASSET
    count: jax.Array  # [C] int32 objects to add or delete
    origin: jax.Array  # [C, 3] where the object stood
    target: jax.Array  # [C, 3] where it should stand
    yaw: jax.Array  # [C]
    tolerance: jax.Array  # [C] metres, or degrees for a rotation
    length: jax.Array  # [C] the longest side of the asset to add, or 0 if any size will do


_DEFAULTS: dict[str, Any] = {
    "kind": np.int32(Kind.UNKNOWN),
    "name": np.int32(-1),
    "asset": np.int32(NO_ASSET),
    "count": np.int32(1),
    "origin": np.zeros(3),
    "target": np.zeros(3),
    "yaw": np.float64(0),
    "tolerance": np.float64(0),
    "length": np.float64(0),
}


def criteria_from_rows(rows: Sequence[Mapping[str, object]]) -> Criteria:
    """Builds float64 criteria on the host. Each row gives the fields that its kind uses."""
    return Criteria(**columns_of(rows, _DEFAULTS))


def columns_of(rows: Sequence[Mapping[str, object]], blanks: dict[str, Any]) -> dict[str, Any]:
    return {
        field: np.array([row.get(field, blank) for row in rows], blank.dtype).reshape(
            len(rows), *blank.shape
        )
        for field, blank in blanks.items()
    }


def stack_criteria(criteria: Sequence[Criteria], *, at_least: int = 1) -> Criteria:
    """Pads the criteria of several queries, and stacks them on the host.

    Args:
        criteria: The criteria of each of B queries.
        at_least: The least length to pad to. A fixed one lets different batches share a compiled
            program.

    Returns:
        Criteria of shape [B, C], where C is a power of two.
    """
    length = 1 << (max(at_least, *(len(each.kind) for each in criteria)) - 1).bit_length()
    return jax.tree.map(lambda *arrays: stack_padded(arrays, length), *criteria)
