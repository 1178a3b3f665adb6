"""Narrows a dataset to its small worlds and short requests, for training and for evaluation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from vwjax.data.case import Case
from vwjax.data.tasks.queries import edit_count


@dataclass(frozen=True)
class SizeLimits:
    max_objects: int | None
    max_edits: int | None

    def allow(self, query: dict[str, Any], read_case: Callable[[], Case]) -> bool:
        """The case is read only if its objects must be counted."""
        if self.max_edits and edit_count(query) > self.max_edits:
            return False
        return self.max_objects is None or read_case().world.capacity <= self.max_objects
