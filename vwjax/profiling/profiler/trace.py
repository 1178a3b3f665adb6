"""A Perfetto trace, with XLA's operations named after the kernels that they came from."""

import gzip
import json
import re
from pathlib import Path
from tempfile import TemporaryDirectory

import jax

from vwjax.profiling.profiler.measure import Program
from vwjax.utils.files import JsonObject, write_bytes

_SCOPES = frozenset(
    [
        "step",
        "narrowing",
        "pairing",
        "collision",
        "support",
        "shapes",
        "criteria",
        "scope",
        "criteria_and_scope",
        "native_checks",
        "scene",
        "rasterise",
        "shade",
    ]
)
_INSTRUCTION = re.compile(r'%?([\w.\-]+) = .*op_name="([^"]*)"')


def trace_of(program: Program, title: str) -> JsonObject:
    """Traces one run. An operation of a known phase gets its name, also as the argument `phase`."""
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with TemporaryDirectory() as folder:
        with (
            jax.profiler.trace(folder, create_perfetto_trace=True, profiler_options=options),
            jax.profiler.TraceAnnotation(title),
        ):
            jax.block_until_ready(program.run())
        trace = json.loads(gzip.decompress(next(Path(folder).rglob("perfetto*.gz")).read_bytes()))

    kernels = {
        instruction: [word for word in re.findall(r"\w+", origin) if word in _SCOPES]
        for instruction, origin in _INSTRUCTION.findall(program.compiled.as_text())
    }
    for event in trace["traceEvents"]:
        if scopes := kernels.get(event.get("args", {}).get("hlo_op")):
            event["name"] = event["args"]["phase"] = scopes[-1]
    return trace


def write_trace(trace: JsonObject, path: Path) -> None:
    write_bytes(path, gzip.compress(json.dumps(trace).encode()))
