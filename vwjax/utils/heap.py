"""Tunes the heap. Its settings affect the whole process, so only our own processes make them."""

import ctypes
import gc
import platform

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8  # from glibc's malloc.h


def keep_freed_memory() -> None:
    """Makes glibc reuse large blocks, which it would otherwise give back to the system.

    On a CPU, XLA allocates a program's working memory at every call, and the page faults cost a
    third of a large model's update. Only the first arena keeps large blocks, so call this before
    any thread starts.
    """
    if platform.libc_ver()[0] == "glibc":
        for option, value in ((_ARENA_MAX, 1), (_MMAP_MAX, 0), (_TRIM_THRESHOLD, -1)):
            ctypes.CDLL(None).mallopt(option, value)


def collect_less_often() -> None:
    """Lets a step's episodes end before Python takes them for long-lived objects. Those set off
    full collections, each of which takes most of a second once JAX has traced its programs."""
    gc.set_threshold(100_000)


def release_freed_memory() -> None:
    """Gives the system back what has been freed, after work whose blocks will not be reused."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
