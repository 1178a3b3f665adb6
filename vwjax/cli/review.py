"""`vwjax review`"""

from dataclasses import dataclass
from pathlib import Path

import tyro

from vwjax.analysis.evaluating.pages import write_review
from vwjax.cli.evaluations import Folders, opened
from vwjax.errors import InputError


@dataclass(frozen=True)
class Options:
    """Make a blind, shuffled page on which a person rates episodes, for `vwjax agreement`."""

    folders: Folders
    out: Path = Path("review.html")
    limit: int | None = None
    """Cases, drawn at random from those that every evaluation has played."""
    seed: int = 0


def main(arguments: list[str]) -> int:
    options = tyro.cli(Options, args=arguments, prog="vwjax review")
    if options.limit is not None and options.limit < 1:
        raise InputError("--limit must be 1 or more")
    count = write_review(opened(options.folders), options.out, options.limit, options.seed)
    print(f"Wrote {options.out}, with {count} episodes. Its button saves ratings.json.")
    return 0
