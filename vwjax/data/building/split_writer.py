"""Writes the queries of a split. Any one can be written without writing most of the others."""

import logging
import random
from collections import Counter
from collections.abc import Iterator, Sequence

from vwjax.data.building.holding_out import assets_of_query
from vwjax.data.building.seeds import PendingSeed, apportioned
from vwjax.data.datasets.records import QueryRecord
from vwjax.data.query_types import QUERY_TYPES
from vwjax.data.writing.draft import BUILT_OBJECTS, Seed
from vwjax.data.writing.storing import record_of

_SPLIT_QUERIES = {"sft": 5567, "rl": 1007, "test": 254}  # the paper's numbers
# The splits that the paper lacks, and their queries of the types that have no number of their own.
_EXTRA_QUERIES = {"val": 250, "test-large": 1000}
_TRIES_A_WORLD, _WORLDS_TRIED = 8, 30


def _quotas(split: str, scale: float) -> dict[str, int]:
    """Returns a split's number of queries of each type."""
    types = QUERY_TYPES.items()
    if split in _SPLIT_QUERIES:
        shares, at = list(_SPLIT_QUERIES.values()), list(_SPLIT_QUERIES).index(split)
        return {name: apportioned(round(each.count * scale), shares)[at] for name, each in types}
    own = {name: round(t.extra_counts[split] * scale) for name, t in types if t.extra_counts}
    others = {name: each.count for name, each in types if name not in own}
    counts = apportioned(round(_EXTRA_QUERIES[split] * scale), list(others.values()))
    return dict(zip(others, counts, strict=True)) | own


def _from(worlds: list[PendingSeed], start: int) -> list[PendingSeed]:
    return [worlds[(start + step) % len(worlds)] for step in range(len(worlds))]


def _by_theme(worlds: list[PendingSeed], number: int) -> list[PendingSeed]:
    """Orders the worlds for a construction, with those of one theme first. The themes take turns,
    so that a policy gains nothing by always building the commonest."""
    themes = list(dict.fromkeys(each.theme for each in worlds))
    rounds, turn = divmod(number, len(themes))
    own = [each for each in worlds if each.theme == themes[turn]]
    return _from(own, rounds) + [each for each in _from(worlds, number) if each not in own]


class SplitWriter:
    """Writes one split's queries. Each query has a home world, and depends only on the earlier ones
    of its type and home. Every split has every type that its worlds allow."""

    def __init__(
        self,
        split: str,
        seeds: Sequence[PendingSeed],
        seed: int,
        scale: float,
        unusable: frozenset[str] = frozenset(),
    ) -> None:
        """Plans the split. No query will use an asset whose id is in `unusable`."""
        self.split, self._seed, self._unusable = split, seed, unusable
        self.kinds = [k for k, count in _quotas(split, scale).items() for _ in range(max(count, 1))]
        random.Random(f"order-{seed}-{split}").shuffle(self.kinds)
        own = [each for each in seeds if each.split == split]
        least, most = BUILT_OBJECTS
        buildable = [each for each in own if least <= each.objects <= most] or own
        self._turns: list[list[PendingSeed]] = []  # each query's worlds, from its home on
        taken: Counter[str] = Counter()
        for counted in (kind * QUERY_TYPES[kind].starts_empty for kind in self.kinds):
            worlds = _by_theme(buildable, taken[counted]) if counted else _from(own, taken[counted])
            self._turns.append((worlds * 4)[: min(_WORLDS_TRIED, max(len(worlds), 4))])
            taken[counted] += 1
        self._written: dict[int, tuple[QueryRecord, Seed] | None] = {}
        self._asked: dict[PendingSeed, set[object]] = {}
        self._failures: Counter[str] = Counter()

    def query(self, number: int) -> tuple[QueryRecord, Seed] | None:
        """Returns a query and its world, or None if the worlds allow no more of its type."""
        keys = [(kind, worlds[0]) for kind, worlds in zip(self.kinds, self._turns, strict=True)]
        for earlier in (n for n in range(number + 1) if keys[n] == keys[number]):
            if earlier not in self._written:
                self._written[earlier] = self._write(earlier)
        return self._written[number]

    def queries(self) -> Iterator[QueryRecord]:
        for number in range(len(self.kinds)):
            self._written[number] = written = self._write(number)
            yield from written[:1] if written else ()
        for kind in sorted(self._failures):
            logging.getLogger(__name__).warning(
                "The %s worlds allow fewer %s queries than were wanted.", self.split, kind
            )

    def _write(self, number: int) -> tuple[QueryRecord, Seed] | None:
        kind, worlds = self.kinds[number], self._turns[number]
        draw = random.Random(f"query-{self._seed}-{self.split}-{number}")
        asked = self._asked.setdefault(worlds[0], set())
        for world in (each.get() for each in worlds if not self._failures[kind] > 2):
            drafts = (QUERY_TYPES[kind].try_draft(world, draw) for _ in range(_TRIES_A_WORLD))
            for draft in filter(None, drafts):
                record = record_of(f"{self.split}-{number + 1:04}", kind, world.record, draft)
                if self._unusable & assets_of_query(record, world):
                    continue
                if (
                    key := (world, draft.text, repr((record.extra, draft.constraints)))
                ) not in asked:
                    asked.add(key)
                    return record, world
        self._failures[kind] += 1
        return None
