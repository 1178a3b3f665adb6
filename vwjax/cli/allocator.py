"""Keeps a large model's working memory between steps on a CPU."""

import ctypes
import importlib.util
import platform

# mallopt's parameters, from glibc's malloc.h.
_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8


def keep_freed_memory() -> None:
    """Tells glibc to reuse freed memory, which speeds up training on a CPU. XLA asks for gigabytes
    at each call, which glibc maps afresh and then gives back, and page faults are slow in a virtual
    machine. Only the main arena can hold such a block, so this must run before JAX starts its
    threads."""
    if platform.libc_ver()[0] != "glibc" or importlib.util.find_spec("jax_plugins"):
        return
    for parameter, value in ((_TRIM_THRESHOLD, -1), (_MMAP_MAX, 0), (_ARENA_MAX, 1)):
        ctypes.CDLL(None).mallopt(parameter, value)
