"""Calls the C++ attention in `native/` through `jax.ffi`. Axes are as in attention.py.

XLA's CPU code computes and stores the score of every query with every key. This kernel skips the
keys that a mask hides, so a row that holds many episodes costs no more than they do apart.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from vwjax import native

_FORWARD, _BACKWARD = "VwjaxAttend", "VwjaxAttendBackward"
WIDEST_VECTOR = 16  # floats; a head's size must be a multiple of it

Heads = tuple[jax.Array, jax.Array, jax.Array]


def available() -> bool:
    is_built = native.load("vwjax.models._kernels", _FORWARD, _BACKWARD) is not None
    return is_built and jax.default_backend() == "cpu"


def attend(
    query: jax.Array,
    key: jax.Array,
    value: jax.Array,
    mask: jax.Array | None,
    max_lanes: int = WIDEST_VECTOR,
) -> jax.Array:
    """Computes `attention.attend` with the C++ kernel, for the same shapes."""
    (rows, length, heads, size), (_, key_heads, keys, _) = query.shape, key.shape
    # The kernel trusts these shapes, so a mismatch must fail here.
    expected = (rows, key_heads, keys, size)
    if not key.shape == value.shape == expected or heads % key_heads or size % WIDEST_VECTOR:
        raise ValueError(f"cannot attend from {query.shape} to {key.shape} and {value.shape}")
    seen = jnp.zeros((0, 0, 0)) if mask is None else jnp.broadcast_to(mask, (rows, length, keys))
    exact = (each.astype(jnp.float32) for each in (query, key, value))
    mixed = _attend(max_lanes, tuple(exact), seen.astype(bool))
    return mixed.astype(value.dtype).reshape(rows, length, -1)


def _options(max_lanes: int) -> dict[str, np.int32]:
    return {"threads": np.int32(native.usable_cores()), "max_lanes": np.int32(max_lanes)}


def _like(array: jax.Array) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(array.shape, array.dtype)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _attend(max_lanes: int, heads: Heads, mask: jax.Array) -> jax.Array:
    return jax.ffi.ffi_call(_FORWARD, _like(heads[0]))(*heads, mask, **_options(max_lanes))


def _forward(
    max_lanes: int, heads: Heads, mask: jax.Array
) -> tuple[jax.Array, tuple[Heads, jax.Array]]:
    return _attend(max_lanes, heads, mask), (heads, mask)


def _backward(
    max_lanes: int, kept: tuple[Heads, jax.Array], slope: jax.Array
) -> tuple[tuple[jax.Array, ...], None]:
    heads, mask = kept
    call = jax.ffi.ffi_call(_BACKWARD, list(map(_like, heads)))
    return tuple(call(*heads, mask, slope, **_options(max_lanes))), None


_attend.defvjp(_forward, _backward)
