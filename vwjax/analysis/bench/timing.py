"""Times a call apart from its compilation."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax

_LEAST_RUNS, _LEAST_SECONDS = 5, 1.0


@dataclass(frozen=True)
class Timing:
    ms: float  # the median of the runs after the first
    compile_s: float  # what the first run took beyond that


def time_call(call: Callable[[], Any]) -> Timing:
    def once() -> float:
        start = time.perf_counter()
        jax.block_until_ready(call())
        return time.perf_counter() - start

    first, runs = once(), [once()]
    while len(runs) < _LEAST_RUNS or sum(runs) < _LEAST_SECONDS:
        runs.append(once())
    median = statistics.median(runs)
    return Timing(median * 1e3, max(first - median, 0))


def comparison(
    case: str, ours: Timing, baseline: Timing, unit: str, against: str
) -> dict[str, Any]:
    return {
        "case": case,
        "ours": round(ours.ms, 4),
        "baseline": round(baseline.ms, 4),
        "unit": unit,
        "ratio": round(baseline.ms / ours.ms, 2),
        "against": against,
        "compile_s": round(ours.compile_s, 2),
    }
