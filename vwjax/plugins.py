"""Users' own code, which a setting names as `FILE.py:NAME` or `MODULE:NAME`."""

import functools
import importlib
import runpy
from pathlib import Path
from typing import Any

from vwjax.errors import InputError


def load_plugin(address: str) -> Any:
    source, _, name = address.rpartition(":")
    if not source:
        raise InputError(f"{address}: expected FILE.py:NAME or MODULE:NAME")
    try:
        names = _run(Path(source).resolve()) if source.endswith(".py") else _import(source)
    except Exception as error:  # whatever is wrong with their code
        raise InputError(f"{source}: {type(error).__name__}: {error}") from None
    if name not in names:
        raise InputError(f"{source}: defines no {name}")
    return names[name]


@functools.cache
def _run(path: Path) -> dict[str, Any]:
    return runpy.run_path(str(path))


def _import(module: str) -> dict[str, Any]:
    return vars(importlib.import_module(module))
