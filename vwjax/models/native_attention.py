"""Calls the C++ attention in `native/` through `jax.ffi`. Axes are as in attention.py.

XLA's CPU code computes and stores the score of every query with every key. This kernel skips the
keys that a query cannot see, so a row that holds many episodes costs no more than they do apart.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from vwjax import native
from vwjax.models.visibility import Visibility

_FORWARD, _BACKWARD = "VwjaxAttend", "VwjaxAttendBackward"
WIDEST_VECTOR = 16  # floats; a head's size must be a multiple of it

Heads = tuple[jax.Array, jax.Array, jax.Array]


def available() -> bool:
    is_built = native.load("vwjax.models._kernels", _FORWARD, _BACKWARD) is not None
    return is_built and jax.default_backend() == "cpu"


def fits(query: jax.Array) -> bool:
    return query.shape[-1] % WIDEST_VECTOR == 0


def attend(
    query: jax.Array,
    key: jax.Array,
    value: jax.Array,
    seen: Visibility | None,
    max_lanes: int = WIDEST_VECTOR,
) -> jax.Array:
    """Computes `attention.attend` with the C++ kernel, for the same shapes."""
    (rows, length, heads, size), (_, key_heads, keys, _) = query.shape, key.shape
    # The kernel trusts these shapes, so a mismatch must fail here.
    expected = (rows, key_heads, keys, size)
    if not key.shape == value.shape == expected or heads % key_heads or not fits(query):
        raise ValueError(f"cannot attend from {query.shape} to {key.shape} and {value.shape}")
    sizes, ranges = (length, keys, keys), seen or np.array([0, 0, 1])
    whole = (jnp.full((rows, n), each, jnp.int32) for n, each in zip(sizes, ranges, strict=True))
    exact = (each.astype(jnp.float32) for each in (query, key, value))
    mixed = _attend(max_lanes, tuple(exact), Visibility(*whole))
    return mixed.astype(value.dtype).reshape(rows, length, -1)


def _options(max_lanes: int) -> dict[str, np.int32]:
    return {"threads": np.int32(native.usable_cores()), "max_lanes": np.int32(max_lanes)}


def _like(array: jax.Array) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(array.shape, array.dtype)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _attend(max_lanes: int, heads: Heads, seen: Visibility) -> jax.Array:
    return jax.ffi.ffi_call(_FORWARD, _like(heads[0]))(*heads, *seen, **_options(max_lanes))


def _forward(
    max_lanes: int, heads: Heads, seen: Visibility
) -> tuple[jax.Array, tuple[Heads, Visibility]]:
    return _attend(max_lanes, heads, seen), (heads, seen)


def _backward(
    max_lanes: int, kept: tuple[Heads, Visibility], slope: jax.Array
) -> tuple[tuple[jax.Array, ...], None]:
    heads, seen = kept
    call = jax.ffi.ffi_call(_BACKWARD, list(map(_like, heads)))
    return tuple(call(*heads, *seen, slope, **_options(max_lanes))), None


_attend.defvjp(_forward, _backward)
