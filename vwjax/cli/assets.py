"""`vwjax assets`"""

import json as json_module
import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from vwjax.cli.generation import GenerateOptions
from vwjax.data.importing.asset_table import read_table
from vwjax.data.importing.importer import Import
from vwjax.data.importing.model_file import Up
from vwjax.data.library import builtin_library
from vwjax.data.library_files import read_library
from vwjax.utils.errors import InputError
from vwjax.utils.files import exclusive
from vwjax.utils.text import printable

_LINE_EVERY = 100  # files, where no bar can be drawn


@dataclass(frozen=True)
class ImportOptions:
    """Make an asset library from glTF, GLB and OBJ files. The exit status is 1 if any file
    failed."""

    src: tyro.conf.Positional[Path]
    """Folder to search for models at any depth, or a single model file."""
    out: Path
    """Folder of the library. If you run the same command again, it resumes."""
    scale: float = 1.0
    """Length in metres of one unit in the files."""
    table: Path | None = None
    """CSV file that has the column id, and any of name, category, x, y and z. Lengths are in
    metres."""
    up: Up = "y"
    """Axis that points up in the files."""


@dataclass(frozen=True)
class ListOptions:
    """List a library's assets."""

    assets: Path | None = None
    """Folder of the library. By default, the built-in library is listed."""
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print one line of JSON for each asset."""


Options = (
    Annotated[ImportOptions, tyro.conf.subcommand("import")]
    | Annotated[GenerateOptions, tyro.conf.subcommand("generate")]
    | Annotated[ListOptions, tyro.conf.subcommand("list")]
)


def main(arguments: list[str]) -> int:
    options = tyro.cli(Options, args=arguments, prog="vwjax assets")  # type: ignore[call-overload]
    if isinstance(options, GenerateOptions):
        return options.run()
    return _list(options) if isinstance(options, ListOptions) else _import(options)


def _list(options: ListOptions) -> int:
    for asset in (read_library(options.assets) if options.assets else builtin_library()).assets:
        if options.json:
            named = {"id": asset.id, "name": asset.name, "category": asset.category}
            print(json_module.dumps({**named, "size_m": asset.size, "faces": asset.faces}))
        else:
            size = " x ".join(f"{length:.3g}" for length in asset.size)
            named_cells = f"{asset.id:30} {asset.name:30} {asset.category:14}"
            print(printable(f"{named_cells} {size + ' m':26} {asset.faces:7,} faces"))
    return 0


def _import(options: ImportOptions) -> int:
    if not 0 < options.scale < math.inf:
        raise InputError("--scale must be a number above 0")
    table = read_table(options.table) if options.table else {}
    console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)
    if not options.src.exists():
        raise InputError(f"{options.src}: no such file or folder")
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    progress = Progress(*columns, console=console, disable=not console.is_terminal)
    counts: Counter[str] = Counter()
    with exclusive(options.out, "import"), progress:
        job = Import(options.src, options.out, table, options.scale, options.up)
        if job.unused_rows:
            console.print(
                printable(f"{options.table}: no model has id {', '.join(job.unused_rows)}")
            )
        for outcome in progress.track(job.run(), len(job.paths), description="Importing"):
            for problem in [outcome.error] if outcome.error else outcome.warnings:
                console.print(printable(f"{outcome.path}: {problem}"))
            counts["failed" if outcome.error else "new" if outcome.converted else "kept"] += 1
            if progress.disable and outcome.converted and counts.total() % _LINE_EVERY == 0:
                console.print(f"{counts.total()}/{len(job.paths)}")
    repeats = len(job.second_formats)
    print(
        f"{options.out}: {counts['new']} imported, {counts['kept']} up to date, "
        f"{counts['failed']} failed" + f", {repeats} skipped as a second format" * bool(repeats)
    )
    return 1 if counts["failed"] else 0
