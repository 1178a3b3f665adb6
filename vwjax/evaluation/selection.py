"""The cases that an evaluation plays."""

import logging

from vwjax.data.queries import RECONSTRUCTION_SIZE, SIGHT_SIZE, is_shown_at
from vwjax.data.sources.opening import selected_source
from vwjax.data.sources.selection import Selection, types_named
from vwjax.data.sources.source import CaseSource, PendingCase
from vwjax.evaluation.settings import EvalConfig
from vwjax.utils.errors import InputError


def source_of(config: EvalConfig) -> CaseSource:
    limits = (types_named(config.types), config.max_objects, config.max_edits)
    selection = Selection(*limits, keeps_unreadable=True)  # they count as unknowns
    return selected_source(config.data, config.generator, selection, config.episode.seen_size)


def select_cases(config: EvalConfig) -> dict[str, PendingCase]:
    """Returns a function for each case id that reads that case."""
    source, by_type = source_of(config), Selection(types_named(config.types))
    source.library.read_small_meshes()
    listed = source._entries(config.split, config.limit or config.generator.cases)
    chosen = {each.id: each for each in listed if not each.query or by_type.has_type(each.query)}
    # A generator asks only for what the views show.
    size = config.episode.seen_size if source._is_varied else None
    if hidden := [key for key, each in chosen.items() if not is_shown_at(each.query, size)]:
        logging.getLogger(__name__).warning(
            "%d cases are left out, since views of %d by %d hide their answers. Reconstructions "
            "need %d by %d, and colours %d by %d.",
            *(len(hidden), *config.episode.size, *RECONSTRUCTION_SIZE, *SIGHT_SIZE),
        )
    if not (shown := [each for key, each in chosen.items() if key not in hidden]):
        is_limited = (config.max_objects, config.max_edits) != (None, None)
        raise InputError(
            f"{config.data}: the {config.split} split has no case of --types {config.types}"
            + " within --max-objects and --max-edits" * is_limited
        )
    return {each.id: each.read for each in shown[: config.limit]}
