"""Cases of the built-in benchmark, each written when it is asked for. They equal the stored ones,
and need no wait for the rest to be built."""

import functools

from vwjax.data.worlds.place_rules import place_like
from vwjax.data.building.seeds import PendingSeed, generated_seeds
from vwjax.data.worlds.site import Thing
from vwjax.data.building.split_writer import SplitWriter
from vwjax.data.case import Case
from vwjax.data.datasets.records import case_from_record
from vwjax.data.everyday import variants_of
from vwjax.data.variants import benchmark_library
from vwjax.data.themes import builtin_themes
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


def benchmark_case(split: str, index: int) -> Case:
    writer = _writer(split)
    if index >= len(writer.kinds) or not (written := writer.query(index)):
        raise InputError(f"index: the {split} split has {len(writer.kinds)} tasks, counted from 0")
    record, seed = written
    return case_from_record(
        record, seed.planned if record.follows_plan else seed.record, seed.library
    )
