"""Compiles and times one job, and measures what this machine can do at best."""

import time
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from vwjax.profiling.benchmarks.timing import BenchmarkLine, Timing, seconds_of
from vwjax.profiling.profiler.kernels import KernelJob
from vwjax.rl.learning.work import matmul_rate

_CEILING_RUNS = 8
_STREAMED_FLOATS = 2**26  # far past any cache


@dataclass(frozen=True)
class Ceilings:
    device: str
    operations_per_s: float  # of a float32 matrix product
    bytes_per_s: float  # read and written by an update in place


def measure_ceilings() -> Ceilings:
    stream, increment = [jnp.ones(_STREAMED_FLOATS)], jax.jit(lambda x: x + 1, donate_argnums=0)

    def update() -> jax.Array:
        stream.append(increment(stream.pop()))
        return stream[0]

    streaming = min(seconds_of(update) for _ in range(_CEILING_RUNS))
    rates = (matmul_rate("float32"), 2 * stream[0].nbytes / streaming)
    return Ceilings(jax.devices()[0].device_kind, *map(round, rates))


@dataclass(frozen=True)
class Program:
    compiled: Any
    inputs: Any
    compile_s: float

    def run(self) -> Any:
        return self.compiled(*self.inputs)


def compile_job(job: KernelJob, name: str) -> Program:
    def function(*inputs: Any) -> Any:
        return job.function(*inputs)

    function.__name__ = name
    inputs = jax.block_until_ready(jax.device_put(job.inputs))
    start = time.perf_counter()
    compiled = jax.jit(function).lower(*inputs).compile()
    return Program(compiled, inputs, time.perf_counter() - start)


def measure(job: KernelJob, program: Program, timing: Timing, ceilings: Ceilings) -> BenchmarkLine:
    """Returns a kernel's time, memory and share of the machine's peak. `operations` and `bytes`
    leave out what depends on the data, such as a search's length."""
    memory = program.compiled.memory_analysis()
    moved = memory.argument_size_in_bytes + memory.output_size_in_bytes
    counted = max(program.compiled.cost_analysis().get("flops", 0), 0)
    operations = round(counted * job.chunks + job.native_operations)
    seconds = timing.ms / 1e3
    return {
        "backend": job.backend,
        "compile_s": round(program.compile_s, 2),
        "run_ms": float(f"{timing.ms:.4g}"),
        "peak_bytes": moved + memory.temp_size_in_bytes,
        "working_bytes": memory.temp_size_in_bytes,
        "operations": operations,
        "bytes": moved,
        "operations_share": round(operations / seconds / ceilings.operations_per_s, 4),
        "bytes_share": round(moved / seconds / ceilings.bytes_per_s, 4),
    }
