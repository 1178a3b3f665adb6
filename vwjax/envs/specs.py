"""The shapes, dtypes and ranges of observations and actions."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

Ranges = Mapping[str, tuple[float, float]]  # by a field's path, such as `request.op`


@dataclass(frozen=True)
class Bounds:
    """The shape and dtype of one field of an observation or an action, and its least and greatest
    value."""

    shape: tuple[int, ...]
    dtype: DTypeLike
    minimum: float
    maximum: float

    @property
    def size(self) -> int:
        """The size of an integer field's vocabulary, which runs from `minimum` to `maximum`."""
        if jnp.issubdtype(self.dtype, jnp.floating):
            raise TypeError("only a field of integers has a vocabulary")
        return int(self.maximum - self.minimum) + 1


def choice_among(count: int) -> Bounds:
    return Bounds((), jnp.int32, 0, count - 1)


def path_of(keys: jax.tree_util.KeyPath) -> str:
    return jax.tree_util.keystr(keys, simple=True, separator=".")


def bounded(shapes: Any, ranges: Ranges) -> Any:
    """Replaces each array of a tree with its `Bounds`. A field that `ranges` leaves out may take
    any value of its dtype."""

    def bounds(keys: jax.tree_util.KeyPath, field: jax.ShapeDtypeStruct) -> Bounds:
        least, most = ranges.get(path_of(keys)) or _range_of(field.dtype)
        return Bounds(field.shape, field.dtype, least, most)

    return jax.tree.map_with_path(bounds, shapes)


def _range_of(dtype: DTypeLike) -> tuple[float, float]:
    if jnp.issubdtype(dtype, jnp.floating):
        return -math.inf, math.inf
    return (0, 1) if dtype == jnp.bool else (jnp.iinfo(dtype).min, jnp.iinfo(dtype).max)
