"""VibeWorlding in JAX. The names in each package's `__all__` are public; the rest is private."""

from vwjax.utils.errors import InputError, ServiceError

__all__ = ["InputError", "ServiceError"]
