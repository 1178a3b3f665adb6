"""`vwjax profile`"""

import itertools
import json as json_module
from dataclasses import asdict, dataclass
from pathlib import Path

import tyro
from rich.console import Console
from rich.table import Table

from vwjax.cli.devices import warn_if_gpu_unused
from vwjax.cli.flags import Size, parse_size
from vwjax.data.library_files import read_library
from vwjax.profiling.benchmarks.timing import BenchmarkLine
from vwjax.profiling.benchmarks.workloads import check_workload, fine_library
from vwjax.profiling.profiler.kernels import Backend, KernelName, Setup, job_for
from vwjax.profiling.profiler.measure import Ceilings, compile_job, measure, measure_ceilings
from vwjax.profiling.profiler.plot import write_plot
from vwjax.profiling.profiler.trace import write_trace
from vwjax.utils.errors import InputError
from vwjax.utils.files import write_json
from vwjax.utils.outputs import check_own_picture
from vwjax.verifier.rules import RULE_SETS, RulesName, precision

_MOST_PIXELS = 2**29  # of one view, over a batch: 8 GB of frames


@dataclass(frozen=True)
class ProfileOptions:
    """Measure a kernel at several batch and world sizes, and compare it with this machine's peak
    speed."""

    kernel: tyro.conf.Positional[KernelName]
    """Kernel to measure. verify runs all four checks, and criteria, scope, collision and support
    each run one."""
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
    check_workload(options.worlds, options.objects)
    size, rules = parse_size(options.size), RULE_SETS[options.rules]()
    if options.kernel == "render" and max(options.worlds) * size[0] * size[1] > _MOST_PIXELS:
        raise InputError(f"--worlds: at most {_MOST_PIXELS // (size[0] * size[1])} at this size")
    library = read_library(options.assets) if options.assets else fine_library()
    setup = Setup(options.kernel, options.backend, rules, size, library)
    warn_if_gpu_unused()
    check_own_picture(
        *(options.out / name for name in ("scaling.png", "profile.json", "trace.json.gz"))
    )
    options.out.mkdir(parents=True, exist_ok=True)

    ceilings, rows = measure_ceilings(), []
    with Console(stderr=True).status("Measuring"), precision(rules):
        for objects, worlds in itertools.product(options.objects, options.worlds):
            job = job_for(setup, worlds, objects)
            program = compile_job(job, options.kernel)
            case = {"kernel": options.kernel, "worlds": worlds, "objects": objects}
            rows.append(case | measure(job, program, ceilings))
        title = f"{options.kernel}: {worlds} worlds of {objects} objects"
        write_trace(program, title, options.out / "trace.json.gz")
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
    titles = (
        "objects",
        "worlds",
        "compile s",
        "run ms",
        "peak MB",
        "M ops",
        "of peak",
        "MB",
        "of peak",
    )
    table = Table(box=None, padding=(0, 0, 0, 2))
    for title in titles:
        table.add_column(title, justify="right")
    for row in rows:
        table.add_row(
            *(f"{row[key]:,}" for key in ("objects", "worlds", "compile_s", "run_ms")),
            *(f"{row[key] / 1e6:,.1f}" for key in ("peak_bytes", "operations")),
            f"{row['operations_share']:.1%}",
            f"{row['bytes'] / 1e6:,.1f}",
            f"{row['bytes_share']:.1%}",
        )
    Console().print(table)
    print(f"Plot: {out / 'scaling.png'}\nTrace, for ui.perfetto.dev: {out / 'trace.json.gz'}")
