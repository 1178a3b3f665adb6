"""Endless new requests about a built dataset's worlds, from the generator that built it."""

import functools
import random

from vwjax.data.building.holding_out import assets_of_query
from vwjax.data.case import Case
from vwjax.data.datasets.records import QueryRecord
from vwjax.data.datasets.stored import StoredDataset
from vwjax.data.hard.endless import fresh_hard_case, shown_levels
from vwjax.data.hard.stock import Stock
from vwjax.data.library import Library
from vwjax.data.queries import HARD, LEVELS, is_shown_at
from vwjax.data.query_types import HARD_TYPES, QUERY_TYPES
from vwjax.data.sources.buckets import SIZES, Bucket, Buckets
from vwjax.data.sources.selection import Selection
from vwjax.data.sources.source import CaseSource
from vwjax.data.sources.stored import StoredCases
from vwjax.data.sources.training_worlds import NewWorlds, StoredWorlds
from vwjax.data.writing.draft import BUILT_OBJECTS, Seed
from vwjax.data.writing.storing import case_of_record, record_of
from vwjax.utils.digests import Inputs
from vwjax.utils.errors import InputError

_TRAINED = ("sft", "rl")
_TRIES, _TRIES_AS_ASKED, _TRIES_ON_A_SHARED_WORLD = 1000, 100, 8


class FreshCases(CaseSource):
    """A dataset whose training splits have no end. Their types come in the benchmark's proportions.

    Hard types come only if they are named. If no other is, the validation split is fresh too. With
    `shares_worlds`, requests in the rl split are also about the sft split's worlds. With
    `new_worlds`, requests are about worlds that are laid out for them.
    """

    def __init__(
        self,
        stored: StoredCases,
        shares_worlds: bool = False,
        new_worlds: bool = False,
        requests_a_world: int = 1,
    ) -> None:
        if not isinstance(stored.dataset, StoredDataset):
            raise InputError(
                f"data.fresh: {stored.name} is not builtin, nor from `vwjax data build`"
            )
        self._stored, self._dataset = stored, stored.dataset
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
        self._together = {"sft": requests_a_world}
        self._worlds = (
            NewWorlds(self._dataset, chosen.max_edits)
            if new_worlds
            else StoredWorlds(self._dataset, shares_worlds, chosen.max_edits)
        )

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
            return self._hard(split, kind, self._levels[kind], index, seed)
        return self._about_a_world(split, self._types, self._chosen, index, seed)

    def _buckets(self, split: str) -> Buckets:
        chosen, buckets = self._chosen, Buckets()
        for kind, levels in self._levels.items():
            for level in levels:
                buckets[Bucket(kind, level)] = functools.partial(self._hard, split, kind, [level])
        for sized in (chosen.within(*each) for each in SIZES):
            for kind in self._types:
                if self._worlds.has_any(split, _suiting(kind, sized)):
                    make = functools.partial(self._about_a_world, split, [kind], sized)
                    buckets[Bucket(kind, None, sized.sizes)] = make
        return buckets

    def _hard(self, split: str, kind: str, levels: list[int], index: int, seed: int) -> Case:
        asked = (kind, HARD_TYPES[kind], levels, self._stock)
        return fresh_hard_case(*asked, split, seed, index, self._suits)

    def _about_a_world(
        self, split: str, types: list[str], sized: Selection, index: int, seed: int
    ) -> Case:
        """Writes a request about a world of these sizes. Those of a run of `requests_a_world`
        indices are about one world if it allows them, and only the first may plant twins in it."""
        name, together = f"fresh-{split}-{seed}-{index}", self._together.get(split, 1)
        draw, first, worlds = random.Random(name), index - index % together, self._worlds
        for tried in range(_TRIES if worlds.has_any(split, sized) else 0):
            if is_stuck := tried >= _TRIES_AS_ASKED:  # these worlds may allow no such request
                types, sized = self._types, self._chosen
            (kind,) = draw.choices(types, [QUERY_TYPES[each].count for each in types])
            suiting = _suiting(kind, sized)
            suiting = suiting if worlds.has_any(split, suiting) else sized
            shares = together > 1 and tried < _TRIES_ON_A_SHARED_WORLD
            group = f"world-{split}-{seed}-{first}"
            world = worlds.draw(
                split, suiting, random.Random(group) if shares else draw, (seed, first)
            )
            asked = world.as_it_stands if index > first and not is_stuck else world
            if draft := QUERY_TYPES[kind].try_draft(asked, draw):
                record = record_of(name, kind, world.record, draft)
                if self._dataset.held_out_assets.isdisjoint(assets_of_query(record, world)):
                    like = _unchanged(world, group) if shares else None
                    if self._suits(case := case_of_record(record, world, like)):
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


def _suiting(kind: str, chosen: Selection) -> Selection:
    """Narrows the sizes of world to those that a type of query is best written about."""
    return chosen.within(*BUILT_OBJECTS) if QUERY_TYPES[kind].starts_empty else chosen


@functools.lru_cache(maxsize=8)
def _unchanged(world: Seed, name: str) -> Case:
    return case_of_record(QueryRecord(id=name, world=world.record.id, query={}), world)
