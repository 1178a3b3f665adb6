"""`vwjax bench`"""

import json as json_module
from dataclasses import dataclass
from typing import Any, Literal

import tyro
from rich.console import Console
from rich.table import Table

from vwjax.analysis.bench import render, verifier
from vwjax.cli.devices import warn_if_gpu_unused
from vwjax.errors import InputError


@dataclass(frozen=True)
class Options:
    """Time vwjax beside a baseline. Compilation is reported apart."""

    suite: tyro.conf.Positional[Literal["verifier", "render"]]
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print a line of JSON a case."""
    worlds: int = 4096
    """In a batch of the verifier."""
    objects: tuple[int, ...] = (64, 258)
    """In a world. Each size is a case."""


def main(arguments: list[str]) -> int:
    options = tyro.cli(Options, args=arguments, prog="vwjax bench")
    if options.worlds < 1 or min(options.objects, default=0) < 4:
        raise InputError("--worlds must be at least 1, and --objects at least 4")
    warn_if_gpu_unused()
    if options.suite == "verifier":
        cases = verifier.run(options.worlds, options.objects)
    else:
        cases = render.run(options.objects)
    if options.json:
        for case in cases:
            print(json_module.dumps(case), flush=True)
    else:
        with Console(stderr=True).status("Timing"):
            table = _table(list(cases))
        Console().print(table)
    return 0


def _table(cases: list[dict[str, Any]]) -> Table:
    table = Table("case", "ours", "baseline", "unit", "ratio", "compile", box=None)
    for case in cases:
        for rules, row in case.get("by_rules", {"": case}).items():
            table.add_row(
                f"{case['case']} {rules}",
                f"{row['ours']:,.2f}",
                f"{row['baseline']:,.2f} ({case['against']})",
                case["unit"],
                f"{row['ratio']:,.1f}x",
                f"{row['compile_s']:.1f} s",
            )
    return table
