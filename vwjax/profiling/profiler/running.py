"""Profiles a kernel at one size, beside a user's variant if there is one."""

from collections.abc import Callable
from typing import Any

from vwjax.profiling.benchmarks.timing import BenchmarkLine, time_calls
from vwjax.profiling.profiler.kernels import Setup, job_for
from vwjax.profiling.profiler.measure import Ceilings, compile_job, measure
from vwjax.profiling.profiler.phases import native_shares, traced_shares
from vwjax.profiling.profiler.trace import trace_of
from vwjax.profiling.profiler.variants import check_equal, variant_job
from vwjax.utils.files import JsonObject


def profile_size(
    setup: Setup, variant: Callable[..., Any] | None, worlds: int, objects: int, ceilings: Ceilings
) -> tuple[list[BenchmarkLine], JsonObject]:
    """Returns a line for ours and one for the variant, and a trace of the last of them."""
    jobs = [job_for(setup, worlds, objects)]
    jobs += [variant_job(jobs[0], variant, setup)] if variant else []
    programs = [compile_job(job, setup.kernel) for job in jobs]
    if variant:
        check_equal(programs[0], programs[1], setup, worlds, objects)
    timings, lines = time_calls(*(each.run for each in programs)), []
    for job, program, timing in zip(jobs, programs, timings, strict=True):
        trace = trace_of(program, f"{setup.kernel}: {worlds} worlds of {objects} objects")
        events = trace["traceEvents"]
        phases = native_shares(job, program.inputs) if job.stages else traced_shares(events)
        case = {"kernel": setup.kernel, "worlds": worlds, "objects": objects}
        lines.append(case | measure(job, program, timing, ceilings) | {"phases": phases})
    if variant:
        lines[1]["ratio"] = round(timings[0].ms / timings[1].ms, 2)
    return lines, trace
