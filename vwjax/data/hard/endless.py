"""Hard cases without end, for training and for `--data generated`."""

import functools
import random
from collections.abc import Callable, Sequence
from dataclasses import replace

from vwjax.data.case import Case
from vwjax.data.hard.puzzle import HardType
from vwjax.data.hard.stock import Stock
from vwjax.data.hard.writing import write_hard
from vwjax.data.library import Library
from vwjax.data.queries import LEVELS, is_large_enough
from vwjax.data.writing.definitions import Task
from vwjax.utils.errors import InputError

_TRIES = 40


def shown_levels(form: HardType, levels: Sequence[int], size: tuple[int, int] | None) -> list[int]:
    """Returns those of the levels whose answers views of this size show."""
    return [each for each in levels if is_large_enough(size, form.view_size(each))]


def fresh_hard_case(
    kind: str,
    form: HardType,
    levels: Sequence[int],
    stock: Stock,
    split: str,
    seed: int,
    index: int,
    suits: Callable[[Case], bool] = lambda case: True,
) -> Case:
    """Writes the case at an index. Twins have the indices 2n and 2n + 1."""
    number, twin = divmod(index, 1 + form.has_twins)
    world, failures = f"{kind}-{split}-{seed}-{number}", 0
    draw = random.Random(world)
    for tried in range(_TRIES):
        cases = _written(kind, form, draw.choice(levels), stock, split, world, tried)
        if cases and all(map(suits, cases)):
            return cases[twin]
        if (failures := failures + (not cases)) > len(levels):
            break
    raise InputError(f"no {kind} case can be made from these assets, within the chosen limits")


@functools.lru_cache(maxsize=4)  # so that twins are written once
def _written(
    kind: str, form: HardType, level: int, stock: Stock, split: str, world: str, tried: int
) -> list[Case]:
    records = write_hard(kind, form, level, stock, split, world, tried)
    return [each.case(stock.library) for each in records]


@functools.lru_cache(maxsize=4)
def _whole_stock(library: Library) -> Stock:
    library.read_small_meshes()
    return Stock(library, library.assets)


def hard_task(kind: str, form: HardType) -> Task:
    """Returns a hard type as a task, whose option `levels` chooses among the five."""

    def generate(
        case_id: str,
        split: str,
        seed: int,
        index: int,
        library: Library,
        view_size: tuple[int, int] | None,
        levels: list[int] | None = None,
    ) -> Case:
        if not set(levels or ()) <= set(LEVELS):
            raise InputError(f"the task {kind}: levels: expected numbers from 1 to 5")
        if not (shown := shown_levels(form, levels or LEVELS, view_size)):
            width, height = form.view_size(min(levels or LEVELS))
            raise InputError(f"the task {kind} needs views of {width} by {height} or more")
        case = fresh_hard_case(kind, form, shown, _whole_stock(library), split, seed, index)
        return replace(case, id=case_id, query=case.query | {"task": kind})

    return Task(generate)
