"""Imports that only an extra provides."""

import importlib
from types import ModuleType

from vwjax.errors import InputError


def require(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f'{error.name} is not installed; in a clone of vwjax, run: pip install ".[{extra}]"'
        ) from None
