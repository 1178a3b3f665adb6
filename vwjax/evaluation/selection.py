"""The cases that an evaluation plays."""

import logging

from vwjax.data.hard.puzzle import FINE_SIZE
from vwjax.data.queries import LEVELS, RECONSTRUCTION_SIZE, SIGHT_SIZE, is_shown_at
from vwjax.data.sources.opening import selected_source
from vwjax.data.sources.selection import Selection, types_named, words_among
from vwjax.data.sources.source import CaseSource, PendingCase
from vwjax.data.writing.phrasing import REFERENTS
from vwjax.evaluation.settings import EvalConfig
from vwjax.utils.errors import InputError


def _selection(config: EvalConfig) -> Selection:
    levels = words_among(config.levels, list(map(str, LEVELS)), "--levels") if config.levels else ()
    return Selection(
        types_named(config.types),
        config.max_objects,
        config.max_edits,
        keeps_unreadable=True,  # they count as unknowns
        min_objects=config.min_objects,
        levels=set(map(int, levels)),
        referents=words_among(config.referents, REFERENTS, "--referents")
        if config.referents
        else (),
    )


def source_of(config: EvalConfig) -> CaseSource:
    size = config.episode.seen_size
    return selected_source(config.data, config.generator, _selection(config), size)


def select_cases(config: EvalConfig) -> dict[str, PendingCase]:
    """Returns a function for each case id that reads that case."""
    source, wanted = source_of(config), _selection(config)
    source.library.read_small_meshes()
    listed = source._entries(config.split, config.limit or config.generator.cases)
    if source.size(config.split) is None:  # a dataset has been narrowed already
        listed = (e for e in listed if wanted.has_type(e.query) and wanted.has_labels(e.query))
    chosen = {each.id: each for each in listed}
    # A generator asks only for what the views show.
    size = config.episode.seen_size if source._is_varied else None
    if hidden := [key for key, each in chosen.items() if not is_shown_at(each.query, size)]:
        logging.getLogger(__name__).warning(
            "%d cases are left out, since views of %d by %d hide their answers. Reconstructions "
            "need %d by %d, colours %d by %d, and hard cases up to %d by %d.",
            *(len(hidden), *config.episode.size, *RECONSTRUCTION_SIZE, *SIGHT_SIZE, *FINE_SIZE),
        )
    if not (shown := [each for key, each in chosen.items() if key not in hidden]):
        limits = ("levels", "referents", "min_objects", "max_objects", "max_edits")
        given = [f"--{key.replace('_', '-')}" for key in limits if getattr(config, key) is not None]
        raise InputError(
            f"{config.data}: the {config.split} split has no case of --types {config.types}"
            + f" within {' and '.join(given)}" * bool(given)
        )
    return {each.id: each.read for each in shown[: config.limit]}
