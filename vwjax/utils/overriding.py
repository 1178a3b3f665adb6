"""Overrides a function of another library, for the two that offer no hook where vwjax needs one."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType


@contextmanager
def overriding(module: ModuleType, name: str, value: object) -> Iterator[None]:
    """Replaces a module's attribute within a block. It fails if the module no longer has it."""
    original = getattr(module, name)
    setattr(module, name, value)
    try:
        yield
    finally:
        setattr(module, name, original)
