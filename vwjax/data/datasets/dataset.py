"""The interface that every dataset has."""

import abc
from collections.abc import Callable, Hashable, Iterator
from typing import NoReturn

from vwjax.data.case import Case
from vwjax.data.library import Library
from vwjax.utils.digests import Inputs
from vwjax.utils.errors import InputError
from vwjax.utils.files import JsonObject


def _raise(error: InputError) -> NoReturn:
    raise error


class Dataset(abc.ABC):
    """Cases in named splits, all of which share one library. Get one from `open_dataset`."""

    name: str
    splits: tuple[str, ...]

    @property
    @abc.abstractmethod
    def library(self) -> Library: ...

    def queries(self, split: str) -> dict[str, JsonObject]:
        """Returns the `query.json` of each case in a split, by the case's id. It reads no map, so
        it is quick."""
        return self._queries(self._known(split), _raise)

    def case(self, split: str, case_id: str) -> Case:
        """Reads one case. It raises `InputError` if the split has no such case, or if its files are
        wrong."""
        if case_id not in self._ids(self._known(split)):
            raise InputError(f"{self.name}: the {split} split has no case {case_id!r}")
        return self._case(split, case_id)

    def cases(self, split: str) -> Iterator[Case]:
        """Yields every case of a split in order, reading each as it goes."""
        return (self._case(split, case_id) for case_id in self._ids(self._known(split)))

    def _known(self, split: str) -> str:
        if split not in self.splits:
            raise InputError(f"{self.name}: has no split {split!r}, only {', '.join(self.splits)}")
        return split

    def _digests(self, name: str) -> Inputs:
        """Returns what a run records of it, under this name."""
        return {name: self._digest()}

    @abc.abstractmethod
    def _digest(self) -> str:
        """Returns a hash that changes when any case or asset does."""

    @abc.abstractmethod
    def _ids(self, split: str) -> JsonObject:
        """Returns the split's case ids in order, each with whatever locates the case."""

    @abc.abstractmethod
    def _queries(
        self, split: str, on_error: Callable[[InputError], JsonObject]
    ) -> dict[str, JsonObject]:
        """Returns the split's queries. An unreadable one is replaced by what `on_error` returns."""

    @abc.abstractmethod
    def _case(self, split: str, case_id: str) -> Case: ...

    @abc.abstractmethod
    def _world_ids(self) -> list[str]: ...

    @abc.abstractmethod
    def _world(self, world_id: str) -> Case:
        """Returns a seed world, as a case that asks for nothing."""

    @abc.abstractmethod
    def _worlds_of(self, split: str) -> set[Hashable]:
        """Returns a key for each seed world that the split's cases come from."""
