"""`vwjax bench`"""

import importlib.util
import json as json_module
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Literal

import tyro
from rich.console import Console

from vwjax.cli.devices import warn_if_gpu_unused
from vwjax.data.library_files import read_library
from vwjax.data.variants import benchmark_library
from vwjax.profiling.benchmarks import blender, env, jit_env, render, shapes, verifier
from vwjax.profiling.benchmarks.table import table_of
from vwjax.profiling.benchmarks.timing import BenchmarkLine
from vwjax.profiling.benchmarks.workloads import check_workload, fine_library
from vwjax.utils.extras import install_command


@dataclass(frozen=True)
class BenchOptions:
    """Time vwjax against a baseline on the same cores. Compile time is reported separately.

    To time whole GRPO steps, use `vwjax bench train`, which has its own --help.
    """

    suite: tyro.conf.Positional[Literal["verifier", "render", "env"]]
    """What to time: the verifier, the rasteriser, or the text and jitted environments."""
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print one line of JSON for each case."""
    worlds: int = 4096
    """Number of worlds in a batch, for verifier and env."""
    objects: tuple[int, ...] = (64, 258)
    """Numbers of objects in a world. A case that has only one size takes the first."""
    assets: Path | None = None
    """Library to draw, or to compare with FCL. By default, the built-in assets are cut into 420
    triangles each for drawing, and FCL gets the benchmark's own meshes."""
    blender: Path | None = None
    """Python interpreter that has Blender's bpy. With it, render runs only the comparison with
    Blender, which takes minutes."""
    pictures: Path = Path("runs/blender")
    """Folder for that comparison's pictures, each of which has vwjax on the left."""


def main(arguments: list[str]) -> int:
    if arguments[:1] == ["train"]:
        from vwjax.cli import bench_train  # the learner is slow to import

        return bench_train.main(arguments[1:])
    options = tyro.cli(BenchOptions, args=arguments, prog="vwjax bench")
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


def _rows(options: BenchOptions) -> Iterator[BenchmarkLine]:
    if options.suite == "verifier":
        return chain(verifier.run(options.worlds, options.objects), _shape_rows(options))
    library = read_library(options.assets) if options.assets else fine_library()
    if options.suite == "env":
        return chain(
            env.run(library, options.worlds, options.objects[0]), jit_env.run(options.worlds)
        )
    if options.blender:
        return blender.run(library, options.objects[0], options.blender, options.pictures)
    return render.run(library, options.objects)


def _shape_rows(options: BenchOptions) -> Iterator[BenchmarkLine]:
    if importlib.util.find_spec("fcl") is None:
        message = "The cases beside FCL are left out. To include them, %s"
        logging.getLogger(__name__).warning(message, install_command("bench"))
        return
    library = read_library(options.assets) if options.assets else benchmark_library()
    yield from shapes.run(library, options.worlds, options.objects[0])
