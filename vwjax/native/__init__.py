"""Loads the C++ kernels that `setup.py` builds, and registers them with `jax.ffi`."""

import ctypes
import functools
import importlib.util
import os

import jax

__all__: list[str] = []


@functools.cache
def load(module: str, *handlers: str) -> ctypes.CDLL | None:
    """Imports a compiled module, and registers each handler under its own name. It returns None if
    the install had no compiler."""
    spec = importlib.util.find_spec(module)
    if spec is None:
        return None
    library = ctypes.CDLL(spec.origin)
    for name in handlers:
        jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(library[name]), platform="cpu")
    return library


def core_numbers() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def usable_cores() -> int:
    return len(core_numbers())
