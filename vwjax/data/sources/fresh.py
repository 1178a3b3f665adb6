"""Endless new requests about a built dataset's worlds, from the generator that built it."""

import functools
import random
from dataclasses import replace

from vwjax.data import maps
from vwjax.data.building.holding_out import assets_of_query
from vwjax.data.building.seeds import seed_of
from vwjax.data.case import Case
from vwjax.data.datasets.stored import StoredDataset
from vwjax.data.hard.endless import fresh_hard_case, shown_levels
from vwjax.data.hard.stock import Stock
from vwjax.data.library import Library
from vwjax.data.queries import HARD, LEVELS, is_shown_at
from vwjax.data.query_types import HARD_TYPES, QUERY_TYPES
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

    Hard types come only if they are named. If no other is, the validation split is fresh too. With
    `shares_worlds`, requests in the rl split are also about the sft split's worlds.
    """

    def __init__(self, stored: StoredCases, shares_worlds: bool = False) -> None:
        if not isinstance(stored.dataset, StoredDataset):
            raise InputError(
                f"data.fresh: {stored.name} is not builtin, nor from `vwjax data build`"
            )
        self._stored, self._dataset, self._shares_worlds = stored, stored.dataset, shares_worlds
        self._chosen = chosen = stored.selection
        wanted = QUERY_TYPES if "all" in chosen.types else chosen.types
        self._types = [
            kind
            for kind in wanted
            if kind in QUERY_TYPES
            and is_shown_at({"query_type": kind}, chosen.view_size)
            and not chosen.levels
        ]
        self._levels = {
            kind: levels
            for kind, form in HARD_TYPES.items()
            if {kind, HARD} & {*chosen.types}
            and (levels := shown_levels(form, sorted(chosen.levels or LEVELS), chosen.view_size))
        }
        if not (self._types or self._levels):
            raise InputError(
                "data.types: views of this size hide the answer of every chosen type and level"
            )
        self._endless = _TRAINED if self._types else (*_TRAINED, "val")
        self._worlds: dict[str, list[tuple[Seed, int]]] = {}

    @property
    def library(self) -> Library:
        return self._stored.library

    @property
    def splits(self) -> tuple[str, ...]:
        return self._stored.splits

    def size(self, split: str) -> int | None:
        return None if split in self._endless else self._stored.size(split)

    def case(self, split: str, index: int, *, seed: int = 0, step: int = 0) -> Case:
        if split not in self._endless:
            return self._stored.case(split, index)
        if index < 0:
            raise InputError("index: cases are counted from 0")
        # Two indices share a type, so that twins come together.
        kinds = [*self._levels, *[""] * len(self._types)]
        if kind := random.Random(f"kind-{split}-{seed}-{index // 2}").choice(kinds):
            asked = (kind, HARD_TYPES[kind], self._levels[kind], self._stock)
            return fresh_hard_case(*asked, split, seed, index, self._suits)
        return self._about_a_seed_world(split, f"fresh-{split}-{seed}-{index}")

    def _about_a_seed_world(self, split: str, name: str) -> Case:
        draw, sized = random.Random(name), self._sized(split)
        small, (least, most) = [world for world, _ in sized], BUILT_OBJECTS
        buildable = [world for world, objects in sized if least <= objects <= most]
        for _ in range(_TRIES if small else 0):
            (kind,) = draw.choices(self._types, [QUERY_TYPES[each].count for each in self._types])
            world = draw.choice(buildable * QUERY_TYPES[kind].starts_empty or small)
            if draft := QUERY_TYPES[kind].try_draft(world, draw):
                record = record_of(name, kind, world.record, draft)
                is_seen = self._dataset.held_out_assets.isdisjoint(assets_of_query(record, world))
                if is_seen and self._suits(case := case_of_record(record, world)):
                    return self._dataset.for_training(case)
        raise InputError(
            f"{self._dataset.name}: the {split} split has no world that suits data.types, "
            "data.referents and the limits on objects"
        )

    def _suits(self, case: Case) -> bool:
        chosen = self._chosen
        is_shown = is_shown_at(case.query, chosen.view_size)
        return is_shown and chosen.has_labels(case.query) and chosen.has_size(case.objects)

    @functools.cached_property
    def _stock(self) -> Stock:
        held = self._dataset.held_out_assets
        self.library.read_small_meshes()
        return Stock(self.library, (each for each in self.library.assets if each.id not in held))

    def _requests(self) -> list[str]:
        return self._stored._requests()

    def _inputs(self, data_setting: str, assets_setting: str) -> Inputs:
        return self._stored._inputs(data_setting, assets_setting)

    def _sized(self, split: str) -> list[tuple[Seed, int]]:
        """Returns the split's seed worlds of the chosen sizes, with their numbers of objects."""
        if split not in self._worlds:
            splits = _TRAINED if split == "rl" and self._shares_worlds else (split,)
            dataset, edits = self._dataset, self._stored.selection.max_edits
            self._worlds[split] = [
                (replace(seed_of(world, dataset.themes, self.library), most_edits=edits), objects)
                for world in dataset.worlds.values()
                if world.split in splits
                and self._chosen.has_size(objects := len(maps.listed_elements(world.map)))
            ]
        return self._worlds[split]
