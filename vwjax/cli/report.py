"""`vwjax report`"""

from dataclasses import dataclass
from pathlib import Path

import tyro

from vwjax.cli.evaluations import Folders, opened
from vwjax.reports.evaluations import write_report
from vwjax.utils.outputs import check_own_page


@dataclass(frozen=True)
class Options:
    """Make one offline page of evaluations: a leaderboard, and their episodes turn by turn."""

    folders: Folders
    out: Path | None = None
    """The page to write. By default, report.html."""
    episodes: int = 300
    """To show of each evaluation, at most. The tables are of all."""


def main(arguments: list[str]) -> int:
    options = tyro.cli(Options, args=arguments, prog="vwjax report")
    out = options.out or Path("report.html")
    if options.out is None:
        check_own_page(out, "vwjax evaluations")
    write_report(opened(options.folders), out, max(options.episodes, 0))
    print(f"Wrote {out}")
    return 0
