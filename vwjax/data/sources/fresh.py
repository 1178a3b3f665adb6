"""Endless new requests about a built dataset's worlds, from the generator that built it."""

import random
from dataclasses import replace

from vwjax.data import maps
from vwjax.data.building.seeds import seed_of
from vwjax.data.case import Case
from vwjax.data.datasets.stored import StoredDataset
from vwjax.data.library import Library
from vwjax.data.queries import is_shown_at
from vwjax.data.query_types import QUERY_TYPES
from vwjax.data.sources.source import CaseSource
from vwjax.data.sources.stored import StoredCases
from vwjax.data.writing.draft import BUILT_OBJECTS, Seed
from vwjax.data.writing.storing import case_of_record, record_of
from vwjax.utils.digests import Inputs
from vwjax.utils.errors import InputError

_TRAINED = ("sft", "rl")
_TRIES = 1000


class FreshCases(CaseSource):
    """A dataset whose training splits have no end. Their types come in the benchmark's proportions.
    With `shares_worlds`, requests in the rl split are also about the sft split's worlds."""

    def __init__(self, stored: StoredCases, shares_worlds: bool = False) -> None:
        if not isinstance(stored.dataset, StoredDataset):
            raise InputError(
                f"data.fresh: {stored.name} is not builtin, nor from `vwjax data build`"
            )
        self._stored, self._dataset, self._shares_worlds = stored, stored.dataset, shares_worlds
        chosen, self._view_size = stored.selection, stored.selection.view_size
        wanted = QUERY_TYPES if "all" in chosen.types else chosen.types
        self._types = [
            kind for kind in wanted if is_shown_at({"query_type": kind}, self._view_size)
        ]
        if not self._types:
            raise InputError("data.types: views of this size hide a reconstruction's answer")
        self._max_objects = maps.MAX_ELEMENTS if chosen.max_objects is None else chosen.max_objects
        self._worlds: dict[str, list[tuple[Seed, int]]] = {}

    @property
    def library(self) -> Library:
        return self._stored.library

    @property
    def splits(self) -> tuple[str, ...]:
        return self._stored.splits

    def size(self, split: str) -> int | None:
        return None if split in _TRAINED else self._stored.size(split)

    def case(self, split: str, index: int, *, seed: int = 0, step: int = 0) -> Case:
        if split not in _TRAINED:
            return self._stored.case(split, index)
        if index < 0:
            raise InputError("index: cases are counted from 0")
        draw, sized = random.Random(name := f"fresh-{split}-{seed}-{index}"), self._sized(split)
        small, (least, most) = [world for world, _ in sized], BUILT_OBJECTS
        buildable = [world for world, objects in sized if least <= objects <= most]
        for _ in range(_TRIES if small else 0):
            (kind,) = draw.choices(self._types, [QUERY_TYPES[each].count for each in self._types])
            world = draw.choice(buildable * QUERY_TYPES[kind].starts_empty or small)
            if draft := QUERY_TYPES[kind].try_draft(world, draw):
                case = case_of_record(record_of(name, kind, world.record, draft), world)
                if case.objects <= self._max_objects and is_shown_at(case.query, self._view_size):
                    return case
        raise InputError(
            f"{self._dataset.name}: the {split} split has no world that suits data.types and "
            "data.max_objects"
        )

    def _requests(self) -> list[str]:
        return self._stored._requests()

    def _inputs(self, data_setting: str, assets_setting: str) -> Inputs:
        return self._stored._inputs(data_setting, assets_setting)

    def _sized(self, split: str) -> list[tuple[Seed, int]]:
        """Returns the split's seed worlds that are small enough, with their numbers of objects."""
        if split not in self._worlds:
            splits = _TRAINED if split == "rl" and self._shares_worlds else (split,)
            dataset, edits = self._dataset, self._stored.selection.max_edits
            self._worlds[split] = [
                (replace(seed_of(world, dataset.themes, self.library), most_edits=edits), objects)
                for world in dataset.worlds.values()
                if world.split in splits
                and (objects := len(maps.listed_elements(world.map))) <= self._max_objects
            ]
        return self._worlds[split]
