"""What a module of `data.tasks` defines: a type of query for datasets, or a generated task."""

import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from vwjax.data.case import Case
from vwjax.data.library import Library
from vwjax.data.writing.draft import Draft, Seed
from vwjax.data.writing.wishes import UnmetError


@dataclass(frozen=True)
class QueryType:
    """A type of query that is written about a seed world."""

    # Writes a request, with its checks and the oracle's solution. It raises `UnmetError` if the
    # world does not allow one.
    draft: Callable[[Seed, random.Random], Draft]
    count: int  # in the benchmark's sft, rl and test splits together
    # The number in val or test-large, if it is not in proportion to `count`.
    extra_counts: Mapping[str, int] = field(default_factory=dict)
    starts_empty: bool = False  # the agent gets empty ground, and not the seed world
    brief: str = ""  # for a language model that writes such a query, if one can

    def try_draft(self, seed: Seed, draw: random.Random) -> Draft | None:
        """Drafts a query, or returns None if the world does not allow one."""
        try:
            return self.draft(seed, draw)
        except UnmetError:
            return None


@dataclass(frozen=True)
class Task:
    """A generator of cases, each in a world of its own."""

    # Its first argument is the case's id, from which all of its draws follow. The others are those
    # of a user's task.
    generate: Callable[..., Case]
    library: Callable[[], Library] | None = None  # if it cannot use any other
