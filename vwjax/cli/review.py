"""`vwjax review`"""

from dataclasses import dataclass
from pathlib import Path

import tyro

from vwjax.cli.evaluations import Folders, opened
from vwjax.reports.evaluations import write_review
from vwjax.utils.errors import InputError
from vwjax.utils.outputs import check_own_page


@dataclass(frozen=True)
class Options:
    """Make a blind, shuffled page on which a person rates episodes, for `vwjax agreement`."""

    folders: Folders
    out: Path | None = None
    """The page to write. By default, review.html."""
    limit: int | None = None
    """Cases, drawn at random from those that every evaluation has played."""
    seed: int = 0


def main(arguments: list[str]) -> int:
    options = tyro.cli(Options, args=arguments, prog="vwjax review")
    if options.limit is not None and options.limit < 1:
        raise InputError("--limit must be 1 or more")
    out = options.out or Path("review.html")
    if options.out is None:
        check_own_page(out, "vwjax review")
    count = write_review(opened(options.folders), out, options.limit, options.seed)
    print(f"Wrote {out}, with {count} episodes. Its button saves ratings.json.")
    return 0
