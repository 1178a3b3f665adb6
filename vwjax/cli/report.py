"""`vwjax report`"""

from dataclasses import dataclass
from pathlib import Path

import tyro

from vwjax.analysis.evaluating.pages import write_report
from vwjax.cli.evaluations import Folders, opened


@dataclass(frozen=True)
class Options:
    """Make one offline page of evaluations: a leaderboard, and their episodes turn by turn."""

    folders: Folders
    out: Path = Path("report.html")
    episodes: int = 300
    """To show of each evaluation, at most. The tables are of all."""


def main(arguments: list[str]) -> int:
    options = tyro.cli(Options, args=arguments, prog="vwjax report")
    write_report(opened(options.folders), options.out, max(options.episodes, 0))
    print(f"Wrote {options.out}")
    return 0
