"""`vwjax review`"""

from dataclasses import dataclass
from pathlib import Path

import tyro

from vwjax.cli.evaluations import Folders, opened
from vwjax.reports.evaluations import write_review
from vwjax.utils.errors import InputError
from vwjax.utils.outputs import check_own_page


@dataclass(frozen=True)
class ReviewOptions:
    """Write a page on which a person rates shuffled episodes without seeing their scores, for
    `vwjax agreement`."""

    folders: Folders
    out: Path | None = None
    """HTML file to write. By default, it is review.html."""
    limit: int | None = None
    """Number of cases to draw at random from those that every evaluation has played. By default,
    all of them."""
    seed: int = 0
    """Seed for the choice and the order of the episodes."""


def main(arguments: list[str]) -> int:
    options = tyro.cli(ReviewOptions, args=arguments, prog="vwjax review")
    if options.limit is not None and options.limit < 1:
        raise InputError("--limit must be 1 or more")
    out = options.out or Path("review.html")
    if options.out is None:
        check_own_page(out, "vwjax review")
    count = write_review(opened(options.folders), out, options.limit, options.seed)
    print(f"Wrote {out}, with {count} episodes. Its button saves ratings.json.")
    return 0
