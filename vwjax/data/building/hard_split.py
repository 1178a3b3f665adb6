"""Writes a dataset's hard split."""

import logging
from collections.abc import Collection, Iterator

from vwjax.data.datasets.hard_records import HardRecord
from vwjax.data.hard.stock import Stock
from vwjax.data.hard.writing import write_hard
from vwjax.data.library import Library
from vwjax.data.queries import HARD, LEVELS
from vwjax.data.query_types import HARD_TYPES

_QUERIES_A_TYPE = 200
_MOST_FAILURES = 2  # in a row, of one type and level on one stock


def hard_count(scale: float) -> int:
    """Returns the number of queries that are wanted. Each type has an even number, for twins."""
    return 2 * max(round(_QUERIES_A_TYPE * scale / 2), 1) * len(HARD_TYPES)


def hard_records(
    library: Library, held_out: Collection[str], seed: int, scale: float
) -> Iterator[HardRecord]:
    """Yields the queries. Types and levels take turns, and so do the seen and the held-out assets,
    so that the start of the split is a fair sample. Where the assets allow no more of a type and
    level, the others make up the number."""
    stocks = {
        label: Stock(library, (a for a in library.assets if (a.id in held_out) == is_held))
        for label, is_held in (("seen", False), ("unseen", True))
    }
    cells = [(kind, level) for level in LEVELS for kind in HARD_TYPES]
    failures = {(*cell, label): 0 for cell in cells for label in stocks}
    written = worlds = rounds = 0

    def write(kind: str, level: int) -> list[HardRecord]:
        nonlocal worlds
        for label in ("unseen", "seen")[(rounds + level) % 2 == 0 :]:
            if stocks[label].kinds and failures[key := (kind, level, label)] < _MOST_FAILURES:
                world = f"{HARD}-{(worlds := worlds + 1):04}"
                found = write_hard(kind, HARD_TYPES[kind], level, stocks[label], HARD, world, seed)
                failures[key] = 0 if found else failures[key] + 1
                if found:
                    return [
                        r.model_copy(update={"query": r.query | {"assets": label}}) for r in found
                    ]
        return []

    wanted = hard_count(scale)
    while written < wanted:
        before = written
        for kind, level in cells:
            for _ in range(1 if HARD_TYPES[kind].has_twins else 2):
                records = write(kind, level) if written < wanted else []
                written += len(records)
                yield from records
        if written == before:
            break
        rounds += 1
    failed = (cell for cell in cells if failures[*cell, "seen"] >= _MOST_FAILURES)
    if lacking := [f"{kind} {level}" for kind, level in failed] or ["any"] * (not written):
        logging.getLogger(__name__).warning(
            "These assets allow too few hard queries of these types and levels: %s.",
            ", ".join(lacking),
        )
