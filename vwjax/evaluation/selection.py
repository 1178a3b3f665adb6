"""The cases that an evaluation plays."""

import functools
import logging
from collections.abc import Callable

from vwjax.data.case import Case
from vwjax.data.sources.selection import Selection, types_named
from vwjax.data.opening import GENERATED, open_dataset
from vwjax.data.tasks.edits import Split
from vwjax.data.sources.generated import CaseGenerator
from vwjax.data.queries import RECONSTRUCTION_SIZE, SIGHT_SIZE, is_shown_at
from vwjax.evaluation.settings import EvalConfig
from vwjax.utils.errors import InputError, located
from vwjax.utils.records import validated


def select_cases(config: EvalConfig) -> dict[str, Callable[[], Case]]:
    """Returns a function for each case id that reads that case."""
    wanted = types_named(config.types)
    chosen = _generated(config, wanted) if config.data == GENERATED else _stored(config, wanted)
    if not chosen:
        is_limited = (config.max_objects, config.max_edits) != (None, None)
        raise InputError(
            f"{config.data}: the {config.split} split has no case of --types {config.types}"
            + " within --max-objects and --max-edits" * is_limited
        )
    return dict(list(chosen.items())[: config.limit])


def _stored(config: EvalConfig, wanted: set[str]) -> dict[str, Callable[[], Case]]:
    dataset = open_dataset(config.data)
    dataset.library.read_small_meshes()
    selection = Selection(wanted, config.max_objects, config.max_edits)
    chosen = selection.queries(
        dataset, config.split, keep_unreadable=True
    )  # they count as unknowns
    size = config.episode.seen_size
    if hidden := [key for key, query in chosen.items() if not is_shown_at(query, size)]:
        logging.getLogger(__name__).warning(
            "%d cases are left out, since views of %d by %d hide their answers. Reconstructions "
            "need %d by %d, and colours %d by %d.",
            *(len(hidden), *config.episode.size, *RECONSTRUCTION_SIZE, *SIGHT_SIZE),
        )
    return {
        case_id: functools.partial(dataset.case, config.split, case_id)
        for case_id in chosen
        if case_id not in hidden
    }


def _generated(config: EvalConfig, wanted: set[str]) -> dict[str, Callable[[], Case]]:
    made = config.generator
    with located("--split"):
        split: Split = validated(Split, config.split)  # type: ignore[arg-type]
    generator = CaseGenerator(made, made.assets, "generator", config.episode.seen_size)
    cases = [generator.case(split, 0, index) for index in range(config.limit or made.cases)]
    cases = [case for case in cases if Selection(wanted, None, None).has_type(case.query)]
    return {case.id: functools.partial(cases.__getitem__, n) for n, case in enumerate(cases)}
