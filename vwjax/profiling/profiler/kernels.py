"""The kernels that can be profiled, each as one function of its inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import jax

from vwjax.data.library import Library
from vwjax.profiling.benchmarks.workloads import edited_worlds, repeats, requested_edits, staged
from vwjax.render import draw
from vwjax.render.cameras import VIEWS
from vwjax.render.scene import scenes_of
from vwjax.sim.edits import step_batch
from vwjax.sim.world import take
from vwjax.utils.errors import InputError
from vwjax.verifier.rules import Rules
from vwjax.verifier.verify import chunk_size, resolve_backend, verify_on_device

KernelName = Literal["step", "verify", "collision", "support", "criteria", "scope", "render"]
Backend = Literal["auto", "native", "xla"]

# A check's own outputs. The compiler drops whatever they do not depend on.
_CHECKS = {
    "collision": ("colliding",),
    "support": ("height",),
    "criteria": ("passed",),
    "scope": ("illegally_removed", "illegally_added"),
}
# XLA cannot see into C++, so these count the arithmetic that the native kernels never skip.
_PER_TRIANGLE, _PER_PIXEL = 115, 16  # projecting, bounding and facing; the ground's five planes
_PER_OBJECT = 20  # comparing it with its earlier self, and with the ground


@dataclass(frozen=True)
class Setup:
    kernel: KernelName
    backend: Backend
    rules: Rules
    size: tuple[int, int]
    library: Library


@dataclass(frozen=True)
class KernelJob:
    function: Callable[..., Any]
    inputs: Any
    backend: str
    native_operations: int = 0
    chunks: int = 1  # passes of an outer loop, whose body XLA's analysis counts once


def job_for(setup: Setup, worlds: int, objects: int) -> KernelJob:
    if setup.kernel == "render":
        return _render(setup, worlds, objects)
    if setup.backend == "native" and setup.kernel != "verify":
        raise InputError(f"{setup.kernel} runs on its own only with --backend xla")
    if setup.kernel == "step":
        copies = repeats(worlds, objects)
        initial, edits, _ = take(requested_edits(int(copies.max()) + 1, objects), copies)
        return KernelJob(step_batch, (initial, edits), "xla", chunks=edits.op.shape[1])

    batch = edited_worlds(worlds, objects)
    backend = resolve_backend(setup.backend) if setup.kernel == "verify" else "xla"

    def check(*batch: Any) -> Any:
        verdict = verify_on_device(*batch, setup.rules, backend)
        return [getattr(verdict, field) for field in _CHECKS.get(setup.kernel, ())] or verdict

    if backend == "native":
        return KernelJob(check, batch, backend, native_operations=worlds * objects * _PER_OBJECT)
    return KernelJob(check, batch, backend, chunks=-(-worlds // chunk_size(batch[1])))


def _render(setup: Setup, worlds: int, objects: int) -> KernelJob:
    backend: Any = setup.backend if jax.default_backend() == "cpu" else "xla"
    backend, (width, height) = draw.resolve_backend(backend), setup.size
    stage = staged(setup.library, worlds, objects, setup.size)
    inputs = (stage.worlds, stage.cameras, stage.meshes)
    function = partial(draw.render, size=setup.size, backend=backend)
    if backend == "xla":
        return KernelJob(function, inputs, backend, chunks=worlds * len(VIEWS))
    parts = jax.device_get(scenes_of(*inputs, width, draw.DEFAULT_LOOK).parts)
    triangles = int((parts[..., 1] * (1 + parts[..., 3])).sum(dtype="int64"))
    operations = len(VIEWS) * (triangles * _PER_TRIANGLE + worlds * width * height * _PER_PIXEL)
    return KernelJob(function, inputs, backend, native_operations=operations)
