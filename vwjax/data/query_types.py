"""Collects the types of query and the generated tasks that the modules of `data.tasks` define.

A module there may define `QUERY_TYPE`, `HARD_TYPE` and `TASK`. Each takes the module's name, and a
hard type is a task too.
"""

import importlib
import pkgutil
from typing import Any

from vwjax.data import tasks
from vwjax.data.hard.endless import hard_task
from vwjax.data.hard.puzzle import HardType
from vwjax.data.queries import PAPER_TYPES
from vwjax.data.writing.definitions import QueryType, Task


def defined(attribute: str) -> dict[str, Any]:
    """Returns each module's value of an attribute. The paper's types come first, in its order."""
    names = dict.fromkeys([*PAPER_TYPES, *(m.name for m in pkgutil.iter_modules(tasks.__path__))])
    modules = {name: importlib.import_module(f"{tasks.__name__}.{name}") for name in names}
    return {name: getattr(m, attribute) for name, m in modules.items() if hasattr(m, attribute)}


QUERY_TYPES: dict[str, QueryType] = defined("QUERY_TYPE")
HARD_TYPES: dict[str, HardType] = defined("HARD_TYPE")
TYPE_NAMES = (*QUERY_TYPES, *HARD_TYPES)
TASKS: dict[str, Task] = defined("TASK") | {k: hard_task(k, t) for k, t in HARD_TYPES.items()}
