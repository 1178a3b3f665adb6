"""The kernels that can be profiled, each as one function of its inputs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import jax

from vwjax.data.library import Library, builtin_library
from vwjax.profiling.benchmarks.workloads import (
    edited_worlds,
    random_constructions,
    repeats,
    requested_edits,
    staged,
)
from vwjax.render import draw
from vwjax.render.backends import jittable_backend
from vwjax.render.cameras import VIEWS
from vwjax.render.scene import scenes_of
from vwjax.sim.edits import step_batch
from vwjax.sim.world import take
from vwjax.verifier.native_call import PHASES
from vwjax.verifier.rules import Rules, StrictRules
from vwjax.verifier.verify import chunk_size, resolve_backend, shapes_under, verify_on_device

KernelName = Literal[
    "step", "verify", "collision", "support", "shapes", "criteria", "scope", "render"
]
Backend = Literal["auto", "native", "xla"]

# A check's own outputs. The compiler drops whatever they do not depend on.
_CHECKS = {
    "collision": ("colliding",),
    "support": ("height",),
    "shapes": ("colliding", "height"),
    "criteria": ("passed",),
    "scope": ("illegally_removed", "illegally_added"),
}
_PHASES_RUN = {
    "verify": PHASES,
    "collision": ("collision", "shapes"),
    "support": ("support", "shapes"),
    "shapes": ("collision", "support", "shapes"),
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
    # For the C++ verifier, by phase: the function that runs it and the phases before it.
    stages: dict[str, Callable[..., Any]] = field(default_factory=dict)


def job_for(setup: Setup, worlds: int, objects: int) -> KernelJob:
    if setup.kernel == "render":
        return _render(setup, worlds, objects)
    if setup.kernel == "step":  # it has one implementation, which both back ends use
        copies = repeats(worlds, objects)
        initial, edits, _ = take(requested_edits(int(copies.max()) + 1, objects), copies)
        return KernelJob(step_batch, (initial, edits), "xla", chunks=edits.op.shape[1])

    # Edits that were asked for touch little, so the shape pass is profiled on crowded worlds.
    crowded = partial(random_constructions, builtin_library())
    batch = (crowded if setup.kernel == "shapes" else edited_worlds)(worlds, objects)
    backend, shapes = resolve_backend(setup.backend), shapes_under(setup.rules, batch[1])

    def check(phases: tuple[str, ...], *batch: Any) -> Any:
        verdict = verify_on_device(*batch, shapes, setup.rules, backend, phases)
        return [getattr(verdict, field) for field in _CHECKS.get(setup.kernel, ())] or verdict

    whole = partial(check, sum(_phases_of(setup).values(), ()))
    if backend == "xla":
        # The physical checks of `strict` take the whole batch at once.
        is_chunked = not isinstance(setup.rules, StrictRules) or setup.kernel not in _PHASES_RUN
        chunks = -(-worlds // chunk_size(batch[1])) if is_chunked else 1
        return KernelJob(whole, batch, backend, chunks=chunks)
    stages: dict[str, Callable[..., Any]] = {"other": partial(check, ())}
    phases: tuple[str, ...] = ()
    for name, own in _phases_of(setup).items():
        stages[name] = partial(check, phases := phases + own)
    return KernelJob(whole, batch, backend, worlds * objects * _PER_OBJECT, stages=stages)


def _phases_of(setup: Setup) -> dict[str, tuple[str, ...]]:
    """Returns the C++ phases that a kernel runs, by the names that they have under XLA."""
    named: dict[str, tuple[str, ...]] = {name: (name,) for name in PHASES[1:]}
    if isinstance(setup.rules, StrictRules):
        together = named.pop("criteria") + named.pop("scope")
        named = {"pairing": ("pairing",), "criteria_and_scope": together, **named}
    else:
        del named["shapes"]
    needed = {"pairing", *_PHASES_RUN.get(setup.kernel, (setup.kernel,))}
    return {name: own for name, own in named.items() if needed.intersection(own)}


def _render(setup: Setup, worlds: int, objects: int) -> KernelJob:
    backend, (width, height) = jittable_backend(setup.backend), setup.size
    stage = staged(setup.library, worlds, objects, setup.size)
    inputs = (stage.worlds, stage.cameras, stage.meshes)
    function = partial(draw.render, size=setup.size, backend=backend)
    if backend == "xla":
        return KernelJob(function, inputs, backend, chunks=worlds * len(VIEWS))
    parts = jax.device_get(scenes_of(*inputs, width, draw.DEFAULT_LOOK).parts)
    triangles = int((parts[..., 1] * (1 + parts[..., 3])).sum(dtype="int64"))
    operations = len(VIEWS) * (triangles * _PER_TRIANGLE + worlds * width * height * _PER_PIXEL)
    return KernelJob(function, inputs, backend, native_operations=operations)
