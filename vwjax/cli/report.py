"""`vwjax report`"""

from dataclasses import dataclass
from pathlib import Path

import tyro

from vwjax.cli.evaluations import Folders, opened, page_for, written
from vwjax.reports import training_run
from vwjax.reports.evaluations import write_report


@dataclass(frozen=True)
class ReportOptions:
    """Write a page that compares evaluations, and shows their episodes turn by turn. Given one
    training run, write its report as it now stands. The page needs no network."""

    folders: Folders
    out: Path | None = None
    """HTML file to write, or a folder for report.html. By default, the current folder."""
    episodes: int = 300
    """Maximum number of episodes to show from each evaluation. The tables always cover all of
    them."""


def main(arguments: list[str]) -> int:
    options = tyro.cli(ReportOptions, args=arguments, prog="vwjax report")
    is_run = len(options.folders) == 1 and (options.folders[0] / "metrics.jsonl").is_file()
    out = page_for(
        options.out, "report.html", training_run.TITLE if is_run else "vwjax evaluations"
    )
    if is_run:
        training_run.write_report(options.folders[0], out)
    else:
        write_report(opened(options.folders), out, max(options.episodes, 0))
    print(written(out))
    return 0
