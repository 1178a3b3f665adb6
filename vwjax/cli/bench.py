"""`vwjax bench`"""

import json as json_module
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import tyro
from rich.console import Console

from vwjax.cli.devices import warn_if_gpu_unused
from vwjax.data.library_files import read_library
from vwjax.profiling.benchmarks import blender, env, render, verifier
from vwjax.profiling.benchmarks.table import table_of
from vwjax.profiling.benchmarks.timing import Row
from vwjax.profiling.benchmarks.workloads import check_workload, fine_library


@dataclass(frozen=True)
class Options:
    """Time vwjax beside a baseline, on the same cores. Compilation is reported apart.

    `vwjax bench train` times whole GRPO steps, and has its own --help.
    """

    suite: tyro.conf.Positional[Literal["verifier", "render", "env"]]
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print a line of JSON a case."""
    worlds: int = 4096
    """In a batch of `verifier` or `env`."""
    objects: tuple[int, ...] = (64, 258)
    """In a world. Cases that have one size take the first."""
    assets: Path | None = None
    """A library to draw. By default, the built-in assets cut into 420 triangles each."""
    blender: Path | None = None
    """A Python that has bpy. With it, `render` runs render-blender alone, for some minutes."""
    pictures: Path = Path("runs/blender")
    """Where render-blender writes each view, with ours on the left."""


def main(arguments: list[str]) -> int:
    if arguments[:1] == ["train"]:
        from vwjax.cli import bench_train  # the learner is slow to import

        return bench_train.main(arguments[1:])
    options = tyro.cli(Options, args=arguments, prog="vwjax bench")
    check_workload((options.worlds,), options.objects)
    warn_if_gpu_unused()
    if options.json:
        for row in _rows(options):
            print(json_module.dumps(row), flush=True)
    else:
        with Console(stderr=True).status("Timing"):
            table = table_of(list(_rows(options)))
        Console().print(table)
    return 0


def _rows(options: Options) -> Iterator[Row]:
    if options.suite == "verifier":
        return verifier.run(options.worlds, options.objects)
    library = read_library(options.assets) if options.assets else fine_library()
    if options.suite == "env":
        return env.run(library, options.worlds, options.objects[0])
    if options.blender:
        return blender.run(library, options.objects[0], options.blender, options.pictures)
    return render.run(library, options.objects)
