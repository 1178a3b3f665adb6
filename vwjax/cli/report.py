"""`vwjax report`"""

from dataclasses import dataclass
from pathlib import Path

import tyro

from vwjax.cli.evaluations import Folders, opened
from vwjax.reports import training_run
from vwjax.reports.evaluations import write_report
from vwjax.utils.outputs import check_own_page


@dataclass(frozen=True)
class ReportOptions:
    """Write a page that compares evaluations, and shows their episodes turn by turn. Given one
    training run, write its report as it now stands. The page needs no network."""

    folders: Folders
    out: Path | None = None
    """HTML file to write. By default, it is report.html."""
    episodes: int = 300
    """Maximum number of episodes to show from each evaluation. The tables always cover all of
    them."""


def main(arguments: list[str]) -> int:
    options = tyro.cli(ReportOptions, args=arguments, prog="vwjax report")
    out = options.out or Path("report.html")
    is_run = len(options.folders) == 1 and (options.folders[0] / "metrics.jsonl").is_file()
    if options.out is None:
        check_own_page(out, training_run.TITLE if is_run else "vwjax evaluations")
    if is_run:
        training_run.write_report(options.folders[0], out)
    else:
        write_report(opened(options.folders), out, max(options.episodes, 0))
    print(f"Wrote {out}")
    return 0
