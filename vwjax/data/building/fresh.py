"""Requests without end on a split's worlds, from the generator that built the dataset."""

import random
from collections.abc import Sequence
from dataclasses import replace

from vwjax.data import maps
from vwjax.data.building.build import QUERIES
from vwjax.data.building.draft import Seed
from vwjax.data.building.drafting import draft_of, record_of
from vwjax.data.building.themes import Theme, builtin_themes, variants_of
from vwjax.data.case import Case
from vwjax.data.datasets.records import case_from_record
from vwjax.data.datasets.stored import StoredDataset
from vwjax.data.tasks.queries import CONSTRUCTION_TYPES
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
    ) -> None:
        self._types, self._max_edits = types, max_edits
        self._max_objects = maps.MAX_ELEMENTS if max_objects is None else max_objects
        self._place, library = f"{dataset.name}: the {splits[0]} split", dataset.library
        self._seeds = [
            Seed(world, _theme(world.theme, dataset), library)
            for world in dataset.worlds.values()
            if world.split in splits
        ]
        self._small = [
            seed
            for seed in self._seeds
            if sum(1 for _ in maps.elements(seed.record.map)) <= self._max_objects
        ]

    def case(self, name: str) -> Case:
        draw = random.Random(name)
        for _ in range(_TRIES):
            (kind,) = draw.choices(self._types, [QUERIES[each] for each in self._types])
            # A construction starts from empty ground, however large its seed world is.
            if not (seeds := self._seeds if kind in CONSTRUCTION_TYPES else self._small):
                continue
            seed = draw.choice(seeds)
            if draft := draft_of(kind, seed, draw, self._max_edits):
                record = record_of(name, kind, seed.record, draft)
                case = case_from_record(record, seed.record, seed.library)
                if case.world.capacity <= self._max_objects:
                    return case
        raise InputError(f"{self._place} has no world that suits data.types and data.max_objects")


def _theme(name: str, dataset: StoredDataset) -> Theme:
    """A user's library may share a built-in theme's name, and lack its things."""
    theme, known = builtin_themes().get(name, Theme(name)), variants_of(dataset.library)
    return replace(theme, misfits=tuple(each for each in theme.misfits if each in known))
