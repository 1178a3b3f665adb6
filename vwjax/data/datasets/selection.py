"""Narrows a dataset's split by type and size, for training and for evaluation."""

import functools
from collections.abc import Callable, Collection
from dataclasses import dataclass

from vwjax.data.case import Case
from vwjax.data.datasets.dataset import Dataset
from vwjax.data.tasks.queries import edit_count, route_of, type_of
from vwjax.utils.errors import InputError
from vwjax.utils.files import JsonObject

GROUPS = ("verified", "unverified", "all")


@dataclass(frozen=True)
class Selection:
    types: Collection[str]  # query types, or `GROUPS` of them
    max_objects: int | None
    max_edits: int | None

    def queries(
        self, dataset: Dataset, split: str, keep_unreadable: bool = False
    ) -> dict[str, JsonObject]:
        """Returns the chosen queries by id. An unreadable case may be of any type and size, so it
        is an error, or with `keep_unreadable` it is chosen."""
        split, chosen = dataset._known(split), {}
        listed = (
            dataset._queries(split, lambda _: {}) if keep_unreadable else dataset.queries(split)
        )
        for case_id, query in listed.items():
            try:
                if not query or self._allows(
                    query, functools.partial(dataset.case, split, case_id)
                ):
                    chosen[case_id] = query
            except InputError:
                if not keep_unreadable:
                    raise
                chosen[case_id] = query
        return chosen

    def has_type(self, query: JsonObject) -> bool:
        """A reconstruction is in neither of the paper's two groups."""
        group = "verified" if route_of(query) == "verified" else "unverified"
        groups = {"all"} if type_of(query) == "reconstruction" else {"all", group}
        return not groups.union([type_of(query)]).isdisjoint(self.types)

    def _allows(self, query: JsonObject, read_case: Callable[[], Case]) -> bool:
        """The case is read only if its objects must be counted."""
        if not self.has_type(query):
            return False
        if self.max_edits and edit_count(query) > self.max_edits:
            return False
        return self.max_objects is None or read_case().objects <= self.max_objects
