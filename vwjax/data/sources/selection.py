"""Narrows a dataset's split by type, by size and by what the views can show."""

import functools
from collections.abc import Callable, Collection
from dataclasses import dataclass

from vwjax.data.case import Case
from vwjax.data.datasets.dataset import Dataset
from vwjax.data.queries import edit_count, is_shown_at, route_of, type_of
from vwjax.data.query_types import QUERY_TYPES
from vwjax.utils.errors import InputError
from vwjax.utils.files import JsonObject

GROUPS = ("verified", "unverified", "all")


def types_named(text: str) -> set[str]:
    """Reads the value of `--types`."""
    wanted = {kind.strip() for kind in text.split(",")}
    if unknown := sorted(wanted - {*GROUPS, *QUERY_TYPES}):
        raise InputError(
            f"--types: {unknown[0]!r} is not one of {', '.join([*GROUPS, *QUERY_TYPES])}"
        )
    return wanted


@dataclass(frozen=True)
class Selection:
    types: Collection[str] = ("all",)  # query types, or `GROUPS` of them
    max_objects: int | None = None
    max_edits: int | None = None
    view_size: tuple[int, int] | None = None  # a query whose answer it hides is left out
    # An unreadable case may be of any type and size, so it is either chosen or an error.
    keeps_unreadable: bool = False

    def queries(self, dataset: Dataset, split: str) -> dict[str, JsonObject]:
        """Returns the chosen queries by id."""
        split, chosen = dataset._known(split), {}
        listed = (
            dataset._queries(split, lambda _: {})
            if self.keeps_unreadable
            else dataset.queries(split)
        )
        for case_id, query in listed.items():
            try:
                if not query or self._allows(
                    query, functools.partial(dataset.case, split, case_id)
                ):
                    chosen[case_id] = query
            except InputError:
                if not self.keeps_unreadable:
                    raise
                chosen[case_id] = query
        return chosen

    def has_type(self, query: JsonObject) -> bool:
        """Whether a query is of a chosen type or group. A reconstruction is in neither of the
        paper's two groups."""
        group = "verified" if route_of(query) == "verified" else "unverified"
        groups = {"all"} if type_of(query) == "reconstruction" else {"all", group}
        return not groups.union([type_of(query)]).isdisjoint(self.types)

    def _allows(self, query: JsonObject, read_case: Callable[[], Case]) -> bool:
        """Whether a query is within every limit. The case is read only if its objects must be
        counted."""
        if not (self.has_type(query) and is_shown_at(query, self.view_size)):
            return False
        if self.max_edits and edit_count(query) > self.max_edits:
            return False
        return self.max_objects is None or read_case().objects <= self.max_objects
