"""What every dataset offers."""

import abc
from collections.abc import Callable, Iterator
from typing import Any

from vwjax.data.case import Case
from vwjax.data.library import Library
from vwjax.utils.errors import InputError


def _raise(error: InputError) -> None:
    raise error


class Dataset(abc.ABC):
    """Made by `open_dataset`. All of its cases share its library."""

    name: str
    splits: tuple[str, ...]

    @property
    @abc.abstractmethod
    def library(self) -> Library: ...

    def queries(self, split: str) -> dict[str, dict[str, Any]]:
        """The `query.json` of each case, by its id. It reads no map."""
        return self._queries(self._known(split), _raise)

    def case(self, split: str, case_id: str) -> Case:
        if case_id not in self._ids(self._known(split)):
            raise InputError(f"{self.name}: the {split} split has no case {case_id!r}")
        return self._case(split, case_id)

    def cases(self, split: str) -> Iterator[Case]:
        return (self._case(split, case_id) for case_id in self._ids(self._known(split)))

    def _known(self, split: str) -> str:
        if split not in self.splits:
            raise InputError(f"{self.name}: has no split {split!r}, only {', '.join(self.splits)}")
        return split

    @abc.abstractmethod
    def _digest(self) -> str:
        """It changes when any case or asset does."""

    @abc.abstractmethod
    def _ids(self, split: str) -> dict[str, Any]:
        """In order, with whatever locates each."""

    @abc.abstractmethod
    def _queries(
        self, split: str, on_error: Callable[[InputError], Any]
    ) -> dict[str, dict[str, Any]]:
        """What `on_error` returns stands for a query that cannot be read."""

    @abc.abstractmethod
    def _case(self, split: str, case_id: str) -> Case: ...

    @abc.abstractmethod
    def _world_ids(self) -> list[str]: ...

    @abc.abstractmethod
    def _world(self, world_id: str) -> Case:
        """A seed world, as a case that asks for nothing."""

    @abc.abstractmethod
    def _worlds_of(self, split: str) -> set[Any]:
        """What identifies each seed world that the split's cases come from."""
