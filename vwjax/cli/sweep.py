"""`vwjax sweep`"""

import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import tyro

from vwjax.native import core_numbers
from vwjax.sweep.commands import KINDS
from vwjax.sweep.executors import Executor, Local, RayCluster
from vwjax.sweep.jobs import Job
from vwjax.sweep.markup import latex, markdown
from vwjax.sweep.planning import plan_runs
from vwjax.sweep.plots import draw_results, read_curves
from vwjax.sweep.running import batched_by_variant, jobs_left, run_jobs
from vwjax.sweep.sweep_file import SweepFile, read_sweep, variants_of
from vwjax.sweep.tables import columns_of, printed_tables, write_csv
from vwjax.utils.errors import InputError
from vwjax.utils.files import exclusive, write_text
from vwjax.utils.gpus import visible_gpus
from vwjax.utils.outputs import refuse_existing
from vwjax.utils.text import printable

_TABLES = ("results.csv", "runs.csv", "results.md", "results.tex", "results.png", "results.pdf")


@dataclass(frozen=True)
class SweepOptions:
    """Run every variant in a sweep file with every seed, and tabulate the results.

    If you run the same command again, it skips the finished runs and resumes the others. The exit
    status is 1 if any run failed.
    """

    file: tyro.conf.Positional[Path]
    """TOML file that describes the sweep."""
    out: Path | None = None
    """Folder of the sweep. By default, it is in runs/ and has the file's name."""
    dry_run: bool = False
    """Check every run's settings and print a line for each, without running anything."""
    paper_scale: bool = False
    """Apply the file's [paper_scale] table."""
    cores: int | None = None
    """Number of this machine's cores to use. By default, all of them. CUDA_VISIBLE_DEVICES chooses
    the GPUs."""
    ray: str | None = None
    """Address of a Ray cluster to run on, as HOST:PORT or auto."""
    tensorboard: bool = False
    """Also write TensorBoard files for each training run."""
    wandb: str | None = None
    """Weights & Biases project to send the training runs' metrics to."""


def main(arguments: list[str]) -> int:
    options = tyro.cli(
        SweepOptions, args=arguments, prog="vwjax sweep", config=(tyro.conf.FlagCreatePairsOff,)
    )
    sweep = read_sweep(options.file, options.paper_scale)
    out = (options.out or Path("runs", options.file.stem)).absolute()
    log = {key: value for key in ("tensorboard", "wandb") if (value := getattr(options, key))}
    if log and sweep.command != "train":
        raise InputError("--tensorboard and --wandb are for sweeps of `train`")
    runs = plan_runs(sweep, options.file, out, {"log": log} if log else {})
    if options.dry_run:
        for job in runs:
            print(printable(_described(job)))
        return 0

    if not any(out.glob("runs/*/seed-*")):  # then no sweep has written here
        refuse_existing(out / name for name in _TABLES)
    with exclusive(out, "sweep"):
        jobs, failures = jobs_left(runs), {}
        starts = sum(job.stages is not None for job in jobs)
        _say(
            f"{len(jobs) - starts} of {len(runs)} runs to do, and {starts} shared starts, in {out}"
        )
        if KINDS[sweep.command].batches_seeds:
            jobs = batched_by_variant(jobs)
        if jobs:
            with closing(_executor(options)) as executor:
                failures = run_jobs(jobs, executor, _say)
        _report(sweep, runs, out)
    if failures:
        _say(f"{len(failures)} failed. Run the same command to try them again.")
    return int(bool(failures))


def _say(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)


def _described(job: Job) -> str:
    needs = ", ".join(f"{key} {count}" for key, count in job.needs if count)
    state = "finished" if job.is_finished else "resumes" if job.has_begun else "new"
    return f"{job.name}: {state}; {needs}" + (f"; from {job.start.variant}" if job.start else "")


def _executor(options: SweepOptions) -> Executor:
    if options.ray:
        return RayCluster(options.ray)
    if options.cores is not None and options.cores < 1:
        raise InputError("--cores: give 1 or more")
    return Local(core_numbers()[: options.cores], visible_gpus())


def _report(sweep: SweepFile, runs: list[Job], out: Path) -> None:
    kind = KINDS[sweep.command]
    columns = columns_of(runs, sweep.table or kind.table)
    keys = kind.curves if sweep.curves is None or not kind.curves else sweep.curves
    curves = read_curves(runs, keys)
    against = {each.name: each.against for each in variants_of(sweep) if each.against}
    write_csv(out, columns, against)
    tables = printed_tables(runs, columns, against)
    write_text(out / "results.md", text := markdown(sweep.question, tables))
    write_text(out / "results.tex", latex(sweep.question, tables))
    draw_results(out / "results", sweep.question, columns, curves)
    print(*map(printable, text.splitlines()), sep="\n")
    absent = [sweep.table[c.heading] for c in columns if sweep.table and not any(c.values.values())]
    absent += [key for key in sweep.curves or () if key not in curves]
    if absent and any(job.result for job in runs):
        _say(f"No run has {', '.join(absent)}; see docs/sweeps.md for the keys.")
    _say(f"The tables and figures are in {out}")
