"""Times a call apart from its compilation, and writes a case's line."""

import resource
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import jax

from vwjax.utils.files import JsonObject

BenchmarkLine = JsonObject

_LEAST_RUNS, _LEAST_SECONDS = 3, 1.0
_ROUNDS = 3


@dataclass(frozen=True)
class Timing:
    ms: float  # the median of the runs after the first
    compile_s: float = 0.0  # what the first run took beyond that

    def scaled(self, factor: float) -> "Timing":
        return Timing(self.ms * factor, self.compile_s)


def seconds_of(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(call())
    return time.perf_counter() - start


def time_calls(*calls: Callable[[], object]) -> list[Timing]:
    """Times several functions. The calls take turns, so that a busy spell of the machine falls on
    all of them."""
    firsts = [seconds_of(call) for call in calls]
    runs: list[list[float]] = [[] for _ in calls]
    for share in range(1, _ROUNDS + 1):
        for call, seconds in zip(calls, runs, strict=True):
            while min(len(seconds) / _LEAST_RUNS, sum(seconds) / _LEAST_SECONDS) < share / _ROUNDS:
                seconds.append(seconds_of(call))
    medians = map(statistics.median, runs)
    return [Timing(m * 1e3, max(first - m, 0)) for first, m in zip(firsts, medians, strict=True)]


def peak_gb() -> float:
    """Returns the most host memory that this process has held."""
    unit = 1 if sys.platform == "darwin" else 1024
    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9, 2)


def comparison(case: str, ours: Timing, baseline: Timing, unit: str, against: str) -> BenchmarkLine:
    return {
        "case": case,
        "ours": float(f"{ours.ms:.4g}"),
        "baseline": float(f"{baseline.ms:.4g}"),
        "unit": unit,
        "ratio": round(baseline.ms / ours.ms, 2),
        "against": against,
        "compile_s": round(ours.compile_s, 2),
    }
