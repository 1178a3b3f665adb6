"""Imports that only an extra provides."""

import importlib
import importlib.util
from types import ModuleType

from vwjax.errors import InputError


def require(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise _missing(error.name or module, extra) from None


def check_installed(module: str, extra: str) -> None:
    """Without the time that importing it takes."""
    if importlib.util.find_spec(module) is None:
        raise _missing(module, extra)


def _missing(module: str, extra: str) -> InputError:
    return InputError(
        f'{module} is not installed; in a clone of vwjax, run: pip install ".[{extra}]"'
    )
