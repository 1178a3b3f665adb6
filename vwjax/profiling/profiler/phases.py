"""Divides a kernel's time among its phases."""

from collections import Counter
from collections.abc import Iterable
from functools import partial
from itertools import pairwise

import jax

from vwjax.profiling.benchmarks.timing import time_calls
from vwjax.profiling.profiler.kernels import KernelJob
from vwjax.utils.files import JsonObject

OTHER = "other"
# These hold other operations, whose time they would count again.
_CONTAINERS = ("while", "call", "cond")


def traced_shares(events: Iterable[JsonObject]) -> dict[str, float]:
    """Adds up XLA's operations by the phase that each came from, over all threads. An operation
    that was fused from two phases counts toward one of them."""
    spent: Counter[str] = Counter()
    for event in events:
        operation = event.get("args", {}).get("hlo_op", "")
        if operation and not operation.startswith(_CONTAINERS):
            spent[event["args"].get("phase", OTHER)] += event.get("dur", 0)
    return _shares(spent)


def native_shares(job: KernelJob, inputs: tuple[object, ...]) -> dict[str, float]:
    """Returns each phase's share of a C++ kernel's time. XLA cannot see into a C++ call, so each
    phase is timed as what it adds to those before it."""
    timings = time_calls(*(partial(jax.jit(each), *inputs) for each in job.stages.values()))
    totals = [0.0, *(each.ms for each in timings)]
    added = (max(after - before, 0) for before, after in pairwise(totals))
    return _shares(dict(zip(job.stages, added, strict=True)))


def _shares(spent: dict[str, float] | Counter[str]) -> dict[str, float]:
    total = sum(spent.values()) or 1
    ordered = sorted(spent.items(), key=lambda each: -each[1])
    return {phase: round(time / total, 3) for phase, time in ordered}
