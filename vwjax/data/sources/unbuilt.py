"""Cases of the built-in benchmark, each written when it is asked for. They equal the stored ones,
and need no wait for the rest to be built."""

import functools

from vwjax.data.building.seeds import PendingSeed, generated_seeds
from vwjax.data.building.split_writer import SplitWriter
from vwjax.data.case import Case
from vwjax.data.everyday import variants_of
from vwjax.data.library import Library
from vwjax.data.sources.source import CaseSource
from vwjax.data.themes import builtin_themes
from vwjax.data.variants import benchmark_library
from vwjax.data.worlds.place_rules import place_like
from vwjax.data.worlds.site import Thing
from vwjax.data.writing.storing import case_of_record
from vwjax.utils.errors import InputError


@functools.cache
def _seeds() -> list[PendingSeed]:
    return generated_seeds(benchmark_library(), list(builtin_themes().values()), seed=0, scale=1)


@functools.cache
def _writer(split: str) -> SplitWriter:
    return SplitWriter(split, _seeds(), seed=0, scale=1)


def compile_ahead() -> None:
    """Compiles the kernel that writing a construction needs."""
    lamp = Thing.of("lamp", variants_of(benchmark_library())["lamp"][0])
    for count in (1, 65):  # plans come in two sizes
        place_like([lamp] * count, 30, benchmark_library())


class UnbuiltBenchmark(CaseSource):
    @property
    def library(self) -> Library:
        return benchmark_library()

    def size(self, split: str) -> int:
        return len(_writer(split).kinds)

    def case(self, split: str, index: int, *, seed: int = 0, step: int = 0) -> Case:
        size = self.size(split)
        if not (0 <= index < size and (written := _writer(split).query(index))):
            raise InputError(f"index: the {split} split has {size} cases, counted from 0")
        return case_of_record(*written)
