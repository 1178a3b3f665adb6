"""`vwjax review`"""

from dataclasses import dataclass
from pathlib import Path

import tyro

from vwjax.cli.evaluations import Folders, opened, page_for, written
from vwjax.reports.evaluations import write_review
from vwjax.utils.errors import InputError


@dataclass(frozen=True)
class ReviewOptions:
    """Write a page on which a person rates shuffled episodes without seeing their scores, for
    `vwjax agreement`."""

    folders: Folders
    out: Path | None = None
    """HTML file to write, or a folder for review.html. By default, the current folder."""
    limit: int | None = None
    """Number of cases to draw at random from each evaluation. Evaluations of the same cases draw
    the same ones. By default, all of them."""
    seed: int = 0
    """Seed for the choice and the order of the episodes."""


def main(arguments: list[str]) -> int:
    options = tyro.cli(ReviewOptions, args=arguments, prog="vwjax review")
    if options.limit is not None and options.limit < 1:
        raise InputError("--limit must be 1 or more")
    out = page_for(options.out, "review.html", "vwjax review")
    count = write_review(opened(options.folders), out, options.limit, options.seed)
    print(f"{written(out)}, with {count} episodes. Its button saves ratings.json.")
    return 0
