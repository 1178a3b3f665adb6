"""`make gpu-check`: every GPU test and benchmark, as one table."""

import sys

import jax
import pytest
from rich.console import Console

from tests import conftest  # noqa: F401  (turns off XLA's preallocation before a backend starts)
from vwjax.profiling.benchmarks import env, jit_env, render, verifier
from vwjax.profiling.benchmarks.table import table_of
from vwjax.profiling.benchmarks.workloads import fine_library


class Outcomes(dict):
    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            self[report.nodeid.split("::")[-1]] = report.outcome


def main(worlds=4096, sizes=(64, 258)):
    outcomes = Outcomes()
    status = pytest.main(["-q", "-m", "gpu", "tests/gpu", "tests/render"], plugins=[outcomes])
    jax.config.update("jax_enable_compilation_cache", False)
    rows = [
        *verifier.run(worlds, sizes),
        *render.beside_xla(fine_library(), sizes[0]),
        *env.run(fine_library(), worlds, sizes[0]),
        *jit_env.run(worlds),
    ]
    table = table_of(rows)
    table.title = jax.devices()[0].device_kind
    for name, outcome in outcomes.items():
        table.add_row(name, outcome)
    Console(width=160, markup=False).print(table)
    return status


if __name__ == "__main__":
    if jax.default_backend() != "gpu":
        sys.exit("JAX has no GPU. See docs/performance.md.")
    sys.exit(main())
