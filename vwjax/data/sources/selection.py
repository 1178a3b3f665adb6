"""Narrows a dataset's split by type, by size and by what the views can show."""

import functools
from collections.abc import Callable, Collection
from dataclasses import dataclass

from vwjax.data.case import Case
from vwjax.data.datasets.dataset import Dataset
from vwjax.data.queries import QUERY_TYPES, edit_count, is_shown_at, route_of, type_of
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
    types: Collection[str]  # query types, or `GROUPS` of them
    max_objects: int | None
    max_edits: int | None
    view_size: tuple[int, int] | None = None  # a query whose answer it hides is left out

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
        if not (self.has_type(query) and is_shown_at(query, self.view_size)):
            return False
        if self.max_edits and edit_count(query) > self.max_edits:
            return False
        return self.max_objects is None or read_case().objects <= self.max_objects
