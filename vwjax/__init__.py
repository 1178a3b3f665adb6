"""VibeWorlding in JAX. The names in each package's `__all__` are public; the rest is private."""

from typing import TYPE_CHECKING

from vwjax.utils.errors import InputError, ServiceError

if TYPE_CHECKING:
    from vwjax.envs.registry import make

__all__ = ["InputError", "ServiceError", "make"]


def __getattr__(name: str) -> object:
    """Imports `make` on first use, since commands must set up JAX before it is imported."""
    if name != "make":
        raise AttributeError(f"module 'vwjax' has no attribute {name!r}")
    from vwjax.envs.registry import make

    return make
