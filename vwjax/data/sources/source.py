"""The interface through which training, evaluations, audits and servers get their cases."""

import abc
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from vwjax.data.case import Case
from vwjax.data.library import Library
from vwjax.data.sources.buckets import Bucket, Buckets
from vwjax.utils.digests import Inputs
from vwjax.utils.files import JsonObject

PendingCase = Callable[[], Case]  # reads or generates a case when it is called


@dataclass(frozen=True)
class Entry:
    """What is known of a case before its map is read."""

    id: str
    query: JsonObject  # empty if it cannot be read
    read: PendingCase
    kind: str


class CaseSource(abc.ABC):
    """A library, and the case at each index of a split. Get one from `open_source`."""

    # Whether its worlds come in many sizes, and its requests may need a search or arithmetic.
    _is_varied = True

    @property
    @abc.abstractmethod
    def library(self) -> Library:
        """The assets that all of its cases use."""

    @abc.abstractmethod
    def size(self, split: str) -> int | None:
        """Returns the number of cases in a split, or None if it has no end."""

    @abc.abstractmethod
    def case(self, split: str, index: int, *, seed: int = 0, step: int = 0) -> Case:
        """Returns a case. The same arguments always give the same one.

        Args:
            split: The name of a split, such as `rl` or `test`.
            index: The case's number in the split, from 0.
            seed: In a split that has no end, each seed gives other cases.
            step: The GRPO step, which the weights of a mix of tasks may depend on.

        Raises:
            InputError: If there is no such split or index, or the case's files are wrong.
        """

    @property
    def splits(self) -> tuple[str, ...]:
        """The names of its splits."""
        return ("sft", "rl", "val", "test")

    def _entries(self, split: str, count: int, seed: int = 0) -> Iterator[Entry]:
        """Lists all of a split, or the first `count` cases of one that has no end."""
        for index in range(self.size(split) or count):
            read = functools.cache(functools.partial(self.case, split, index, seed=seed))
            yield Entry(read().id, read().query, read, self._kind_of(read()))

    def _entries_by_task(self, split: str, count: int, seed: int = 0) -> Iterator[Entry]:
        """Lists as `_entries` does, but with `count` cases of each task if it mixes several."""
        return self._entries(split, count, seed)

    def _buckets(self, split: str) -> Buckets:
        """Divides a training split among the buckets of a curriculum."""
        return {Bucket("all"): lambda index, seed: self.case(split, index, seed=seed)}

    def _requests(self) -> list[str]:
        """Returns the requests of its training splits, if it has them without making the cases."""
        return []

    def _kind_of(self, case: Case) -> str:
        """Returns the name under which a case is counted in metrics."""
        return case.query_type

    def _inputs(self, data_setting: str, assets_setting: str) -> Inputs:
        """Returns a digest of the dataset or library that it reads, under that setting's name."""
        return {}
