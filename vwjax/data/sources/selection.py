"""Narrows a dataset's split by type, level, referent and size, and by what the views can show."""

import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from vwjax.data.case import Case
from vwjax.data.datasets.dataset import Dataset
from vwjax.data.maps import MAX_ELEMENTS
from vwjax.data.queries import HARD, edit_count, is_hard, is_shown_at, labels_of, route_of, type_of
from vwjax.data.query_types import TYPE_NAMES
from vwjax.utils.errors import InputError
from vwjax.utils.files import JsonObject

GROUPS = ("verified", "unverified", HARD, "all")


def types_named(text: str) -> set[str]:
    """Reads the value of `--types`."""
    return words_among(text, [*GROUPS, *TYPE_NAMES], "--types")


def words_among(text: str, known: Sequence[str], flag: str) -> set[str]:
    """Reads a flag's value, which has commas between its words."""
    wanted = {word.strip() for word in text.split(",")}
    if unknown := sorted(wanted - {*known}):
        raise InputError(f"{flag}: {unknown[0]!r} is not one of {', '.join(known)}")
    return wanted


@dataclass(frozen=True)
class Selection:
    types: Collection[str] = ("all",)  # query types, or `GROUPS` of them
    max_objects: int | None = None
    max_edits: int | None = None
    view_size: tuple[int, int] | None = None  # a query whose answer it hides is left out
    # An unreadable case may be of any type and size, so it is either chosen or an error.
    keeps_unreadable: bool = False
    min_objects: int | None = None
    levels: Collection[int] = ()  # with any, only hard queries are chosen
    referents: Collection[str] = ()  # with any, every step must use one of them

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
        """Whether a query is of a chosen type or group. A reconstruction or a hard query is in
        neither of the paper's two groups."""
        group = (
            HARD
            if is_hard(query)
            else "verified"
            if route_of(query) == "verified"
            else "unverified"
        )
        groups = {"all"} if type_of(query) == "reconstruction" else {"all", group}
        return not groups.union([type_of(query)]).isdisjoint(self.types)

    def has_labels(self, query: JsonObject) -> bool:
        """Whether a query has a chosen level and chosen referents."""
        used = query.get("referents")
        if self.referents and not (
            used and isinstance(used, list) and all(each in self.referents for each in used)
        ):
            return False
        return not self.levels or labels_of(query).level in self.levels

    def has_size(self, objects: int) -> bool:
        return (self.min_objects or 0) <= objects and (
            self.max_objects is None or objects <= self.max_objects
        )

    def within(self, least: int, most: int) -> "Selection":
        """Returns the same selection, narrowed to worlds of these numbers of objects."""
        most = most if self.max_objects is None else min(most, self.max_objects)
        return replace(self, min_objects=max(least, self.min_objects or 0), max_objects=most)

    @property
    def sizes(self) -> tuple[int, int]:
        """The fewest and the most objects in a world that it allows."""
        return self.min_objects or 0, MAX_ELEMENTS if self.max_objects is None else self.max_objects

    def _allows(self, query: JsonObject, read_case: Callable[[], Case]) -> bool:
        """Whether a query is within every limit. The case is read only if its objects must be
        counted."""
        if not (
            self.has_type(query) and self.has_labels(query) and is_shown_at(query, self.view_size)
        ):
            return False
        if self.max_edits and edit_count(query) > self.max_edits:
            return False
        return (self.max_objects is None and not self.min_objects) or self.has_size(
            read_case().objects
        )
