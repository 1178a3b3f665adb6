"""Requests without end on a split's worlds, from the generator that built the dataset."""

import random
from collections.abc import Sequence

from vwjax.data import maps
from vwjax.data.writing.draft import BUILT_OBJECTS
from vwjax.data.writing.storing import BUILT_TYPES, draft_of, record_of
from vwjax.data.building.seeds import seed_of
from vwjax.data.building.split_writer import QUERIES
from vwjax.data.case import Case
from vwjax.data.datasets.records import case_from_record
from vwjax.data.datasets.stored import THEMES, StoredDataset
from vwjax.data.queries import is_shown_at
from vwjax.data.themes import Theme, builtin_themes, check_names, read_themes
from vwjax.utils.errors import InputError

_TRIES = 1000


class FreshRequests:
    """The types come in the benchmark's proportions. A case follows from its name alone."""

    def __init__(
        self,
        dataset: StoredDataset,
        splits: Sequence[str],
        types: Sequence[str],
        max_objects: int | None,
        max_edits: int,
        view_size: tuple[int, int] | None = None,
    ) -> None:
        self._types = [kind for kind in types if is_shown_at({"query_type": kind}, view_size)]
        if not self._types:
            raise InputError("data.types: views of this size hide a reconstruction's answer")
        self._max_edits, self._view_size = max_edits, view_size
        self._max_objects = maps.MAX_ELEMENTS if max_objects is None else max_objects
        self._place, library = f"{dataset.name}: the {splits[0]} split", dataset.library
        themes = _themes_of(dataset)
        sized = [
            (
                seed_of(world, themes, library),
                len(maps.listed_elements(world.map)),
            )
            for world in dataset.worlds.values()
            if world.split in splits
        ]
        self._small = [seed for seed, objects in sized if objects <= self._max_objects]
        most = min(self._max_objects, BUILT_OBJECTS[1])
        self._buildable = [seed for seed, objects in sized if BUILT_OBJECTS[0] <= objects <= most]

    def case(self, name: str) -> Case:
        draw = random.Random(name)
        for _ in range(_TRIES):
            (kind,) = draw.choices(self._types, [QUERIES[each] for each in self._types])
            if not (seeds := self._buildable * (kind in BUILT_TYPES) or self._small):
                continue
            seed = draw.choice(seeds)
            if draft := draft_of(kind, seed, draw, self._max_edits):
                record = record_of(name, kind, seed.record, draft)
                case = case_from_record(
                    record, seed.planned if record.follows_plan else seed.record, seed.library
                )
                if case.objects <= self._max_objects and is_shown_at(case.query, self._view_size):
                    return case
        raise InputError(f"{self._place} has no world that suits data.types and data.max_objects")


def _themes_of(dataset: StoredDataset) -> dict[str, Theme]:
    """A dataset before version 3 has no file of themes. It had the built-in ones if its library
    has their things."""
    if (dataset.folder / THEMES).exists():
        return read_themes(dataset.folder / THEMES)
    try:
        check_names(builtin_themes(), dataset.library)
    except InputError:
        return {}
    return builtin_themes()
