"""A dataset as a source of cases."""

import functools
import random
from collections.abc import Iterator

from vwjax.data.case import Case
from vwjax.data.datasets.dataset import Dataset
from vwjax.data.library import Library
from vwjax.data.queries import labels_of, request_of, type_of
from vwjax.data.sources.buckets import Bucket, Buckets, size_of
from vwjax.data.sources.selection import Selection
from vwjax.data.sources.source import CaseSource, Entry
from vwjax.utils.digests import Inputs
from vwjax.utils.errors import InputError


class StoredCases(CaseSource):
    """The cases of a dataset that a selection allows. `name` is as the user typed it."""

    def __init__(self, name: str, dataset: Dataset, selection: Selection) -> None:
        self.name, self.dataset, self.selection = name, dataset, selection
        self._listed: dict[str, list[Entry]] = {}

    @property
    def library(self) -> Library:
        return self.dataset.library

    @property
    def splits(self) -> tuple[str, ...]:
        return self.dataset.splits

    def size(self, split: str) -> int:
        if split not in self._listed:
            self._listed[split] = self._list(split)
        return len(self._listed[split])

    def case(self, split: str, index: int, *, seed: int = 0, step: int = 0) -> Case:
        size = self.size(split)
        if not 0 <= index < size:
            raise InputError(f"index: the {split} split has {size} cases, counted from 0")
        return self._listed[split][index].read()

    def _entries(self, split: str, count: int, seed: int = 0) -> Iterator[Entry]:
        self.size(split)
        return iter(self._listed[split])

    def _buckets(self, split: str) -> Buckets:
        listed: dict[Bucket, list[Entry]] = {}
        for entry in self._entries(split, 0):
            level = labels_of(entry.query).level
            size = None if level else size_of(entry.read().objects)
            listed.setdefault(Bucket(entry.kind, level, size), []).append(entry)

        def case(entries: list[Entry], index: int, seed: int) -> Case:
            return random.Random(f"{split}-{seed}-{index}").choice(entries).read()

        return {bucket: functools.partial(case, each) for bucket, each in listed.items()}

    def _requests(self) -> list[str]:
        splits = [split for split in ("sft", "rl") if split in self.splits]
        return [request_of(q) for split in splits for q in self.dataset.queries(split).values()]

    def _inputs(self, data_setting: str, assets_setting: str) -> Inputs:
        return self.dataset._digests(f"{data_setting} {self.name}")

    def _list(self, split: str) -> list[Entry]:
        return [
            Entry(key, query, functools.partial(self.dataset.case, split, key), type_of(query))
            for key, query in self.selection.queries(self.dataset, split).items()
        ]
