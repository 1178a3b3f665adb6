"""Turns observations into a network's inputs, knowing only their specs."""

import math
from typing import Any

import jax
import jax.numpy as jnp

from vwjax.envs.specs import Bounds
from vwjax.envs.state import EnvObservation
from vwjax.utils.errors import InputError

OBJECT_FIELDS = ("active", "name", "position", "yaw", "size")

_LARGEST_VOCABULARY = 2**16


def features(field: jax.Array, spec: Bounds) -> jax.Array:
    """Encodes a field along a new last axis. An integer is one-hot, and a number or a pixel is
    scaled to [-1, 1] by its bounds."""
    is_integer = jnp.issubdtype(spec.dtype, jnp.signedinteger)
    span = spec.maximum - spec.minimum
    if not span < (_LARGEST_VOCABULARY if is_integer else math.inf):
        raise InputError(
            f"a field of the observation runs from {spec.minimum} to {spec.maximum}, which is too "
            "wide to encode. Give its generator `ranges`; see docs/environments.md"
        )
    if is_integer:
        return jax.nn.one_hot(field - int(spec.minimum), spec.size)
    return ((field.astype(jnp.float32) - spec.minimum) * (2 / (span or 1)) - 1)[..., None]


def flat_features(seen: EnvObservation, spec: Any) -> jax.Array:
    """Encodes one whole observation as a vector. Free slots are zeros."""
    # A map's bounds may be infinite, and the scaled positions need none.
    encoded: Any = jax.tree.map(features, seen.replace(bounds=None), spec.replace(bounds=None))
    objects = [getattr(encoded, name).reshape(len(seen.active), -1) for name in OBJECT_FIELDS]
    rest = jax.tree.leaves(encoded.replace(**dict.fromkeys(OBJECT_FIELDS)))
    parts = [jnp.concatenate(objects, -1) * seen.active[:, None], *rest]
    return jnp.concatenate([each.ravel() for each in parts])
