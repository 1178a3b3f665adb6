"""`vwjax audit`"""

import json as json_module
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro
from rich.console import Console
from rich.table import Table

from vwjax.auditing.page import PAGE, check_folder, write_audit
from vwjax.auditing.searching import ANSWERS, audit
from vwjax.auditing.settings import AuditSettings
from vwjax.cli import flags
from vwjax.cli.terminal import progress
from vwjax.data.opening import check_data
from vwjax.utils.text import printable

_WIDTH = 120


@dataclass(frozen=True)
class AuditOptions:
    """Search for answers that get a high reward though they use little or nothing of the request.

    It prints the best mean reward that it found for each type of query, and makes a page of the
    highest-scoring worlds. To audit a task of your own, give `generated` and --generator.task.
    """

    data: tyro.conf.Positional[str]
    """Dataset: builtin, a folder, or generated."""
    out: Path
    """Folder for the page, its worlds and audit.json."""
    settings: Annotated[AuditSettings, tyro.conf.arg(name="")]
    json: flags.Json = False


def main(arguments: list[str]) -> int:
    settings, arguments = flags.with_part_options(AuditSettings(), arguments)
    default = AuditOptions(tyro.MISSING, tyro.MISSING, settings)
    options = flags.parse(AuditOptions, arguments, "audit", default)
    check_data(options.data)
    check_folder(options.out)
    options.out.mkdir(parents=True, exist_ok=True)
    with progress("Rounds" if options.settings.rounds else "Seconds") as update:
        found = audit(options.data, options.settings, update)
    figures = write_audit(options.out, options.data, options.settings, found)
    if options.json:
        print(json_module.dumps(figures))
        return 0
    table = Table("type", *ANSWERS, box=None, pad_edge=False)
    for kind, means in figures["by_type"].items():
        cells = ("-" if means[name] is None else f"{means[name]:.2f}" for name in ANSWERS)
        table.add_row(printable(kind), *cells)
    print(f"Best mean reward, from {found.worlds_scored:,} worlds in {found.seconds:.0f} s\n")
    Console(markup=False, width=_WIDTH).print(table)
    print(f"\nThe highest-scoring worlds are in {options.out / PAGE}")
    return 0
