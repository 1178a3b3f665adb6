"""`vwjax profile`"""

import itertools
import json as json_module
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

import tyro
from rich.console import Console

from vwjax.cli.devices import warn_if_gpu_unused
from vwjax.cli.flags import Size, parse_size
from vwjax.data.library_files import read_library
from vwjax.profiling.benchmarks.timing import BenchmarkLine
from vwjax.profiling.benchmarks.workloads import check_workload, fine_library
from vwjax.profiling.profiler.kernels import Backend, KernelName, Setup
from vwjax.profiling.profiler.measure import Ceilings, measure_ceilings
from vwjax.profiling.profiler.plot import write_plot
from vwjax.profiling.profiler.running import profile_size
from vwjax.profiling.profiler.tables import tables_of
from vwjax.profiling.profiler.trace import write_trace
from vwjax.profiling.profiler.variants import open_variant
from vwjax.utils.errors import InputError
from vwjax.utils.files import write_json
from vwjax.utils.outputs import check_own_picture
from vwjax.verifier.rules import RULE_SETS, RulesName, precision

_MOST_PIXELS = 2**29  # of one view, over a batch: 8 GB of frames


@dataclass(frozen=True)
class ProfileOptions:
    """Measure a kernel at several batch and world sizes, and compare it with this machine's peak
    speed."""

    name: Annotated[tyro.conf.Positional[KernelName | None], tyro.conf.arg(metavar="KERNEL")] = None
    """Kernel to measure: step, render, or verify, which runs all four checks. collision, support,
    criteria and scope each run one. shapes runs collision and support on crowded worlds."""
    kernel: str | None = None
    """Your own variant of a kernel, as FILE.py:NAME. Its answers must equal those of --against."""
    against: KernelName | None = None
    """Kernel to check your variant against, and to time it beside."""
    worlds: tuple[int, ...] = (40, 400, 4000)
    """Numbers of worlds in a batch."""
    objects: tuple[int, ...] = (64, 258)
    """Numbers of objects in a world."""
    out: Path = Path("runs/profile")
    """Folder for profile.json, scaling.png, and trace.json.gz, which traces the last size."""
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print one line of JSON for each size."""
    backend: Backend = "auto"
    """Implementation of the kernel. xla measures the JAX kernels even on a CPU."""
    rules: RulesName = "strict"
    """Rule set of the verifier's kernels."""
    size: Size = "128x72"
    """Size of each view in pixels, for the render kernel."""
    assets: Path | None = None
    """Library for the render kernel. By default, the built-in assets are cut into 420 triangles
    each."""


def main(arguments: list[str]) -> int:
    options = tyro.cli(ProfileOptions, args=arguments, prog="vwjax profile")
    name = options.against if options.kernel else options.name
    if name is None or (options.name if options.kernel else options.against):
        raise InputError(
            "name a kernel, as in `vwjax profile collision`, or give your own as "
            "`--kernel FILE.py:NAME --against collision`"
        )
    check_workload(options.worlds, options.objects)
    size, rules = parse_size(options.size), RULE_SETS[options.rules]()
    if name == "render" and max(options.worlds) * size[0] * size[1] > _MOST_PIXELS:
        raise InputError(f"--worlds: at most {_MOST_PIXELS // (size[0] * size[1])} at this size")
    library = read_library(options.assets) if options.assets else fine_library()
    setup = Setup(name, options.backend, rules, size, library)
    variant = open_variant(options.kernel, setup) if options.kernel else None
    warn_if_gpu_unused()
    check_own_picture(
        *(options.out / name for name in ("scaling.png", "profile.json", "trace.json.gz"))
    )
    options.out.mkdir(parents=True, exist_ok=True)

    ceilings, rows = measure_ceilings(), []
    with Console(stderr=True).status("Measuring"), precision(rules):
        for objects, worlds in itertools.product(options.objects, options.worlds):
            lines, trace = profile_size(setup, variant, worlds, objects, ceilings)
            rows += lines
    write_trace(trace, options.out / "trace.json.gz")
    write_plot(rows, ceilings, options.out / "scaling.png")
    write_json(
        options.out / "profile.json", {"version": 1, "ceilings": asdict(ceilings), "rows": rows}
    )

    if options.json:
        print(*map(json_module.dumps, rows), sep="\n")
    else:
        _show(rows, ceilings, options.out)
    return 0


def _show(rows: list[BenchmarkLine], ceilings: Ceilings, out: Path) -> None:
    print(
        f"{rows[0]['kernel']}, {rows[0]['backend']} back end. Ceilings of this {ceilings.device}: "
        f"{ceilings.operations_per_s / 1e9:,.0f} G operations/s, "
        f"{ceilings.bytes_per_s / 1e9:,.0f} GB/s"
    )
    for table in tables_of(rows):
        Console().print(table)
        print()
    print(f"Plot: {out / 'scaling.png'}\nTrace, for ui.perfetto.dev: {out / 'trace.json.gz'}")
