"""A user's variant of a kernel: how it is called, and whether its answers are ours."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

from vwjax.profiling.benchmarks.workloads import disturbed_worlds
from vwjax.profiling.profiler.kernels import KernelJob, Setup
from vwjax.profiling.profiler.measure import Program
from vwjax.utils.errors import InputError
from vwjax.utils.parts import open_part
from vwjax.verifier.verify import chunk_size, in_chunks

_ARGUMENTS = {"step": ("world", "edits"), "render": ("worlds", "cameras", "meshes", "size")}
_OF_A_CHECK = ("initial", "final", "criteria", "rules")
_DISTURBED = 512  # worlds, at least


def open_variant(address: str, setup: Setup) -> Callable[..., Any]:
    return open_part("--kernel", address, {}, {}, _ARGUMENTS.get(setup.kernel, _OF_A_CHECK))


def variant_job(ours: KernelJob, variant: Callable[..., Any], setup: Setup) -> KernelJob:
    """Wraps a user's kernel for timing. It gets our inputs, and a check goes in the same chunks as
    ours does under XLA."""
    job = KernelJob(lambda *inputs: variant(*inputs, setup.size), ours.inputs, "variant")
    if setup.kernel == "render":
        return job
    if setup.kernel == "step":
        return replace(job, function=jax.vmap(variant))
    worlds = ours.inputs[1]
    function = partial(in_chunks, lambda *case: variant(*case, setup.rules))
    return replace(job, function=function, chunks=-(-len(worlds.active) // chunk_size(worlds)))


def check_equal(ours: Program, theirs: Program, setup: Setup, worlds: int, objects: int) -> None:
    """Checks that a user's kernel gives our results. The timed worlds have few faults, so a check
    is also given worlds that are full of them."""
    batches = {"the timed batch": ours.inputs}
    if setup.kernel not in _ARGUMENTS:
        for seed in range(-(-_DISTURBED // worlds)):
            batches[f"disturbed batch {seed}"] = disturbed_worlds(worlds, objects, seed)
    for name, inputs in batches.items():
        expected, found = (jax.tree.leaves(each.compiled(*inputs)) for each in (ours, theirs))
        if (shapes := [each.shape for each in found]) != (right := [e.shape for e in expected]):
            raise InputError(f"--kernel: a batch's answers have the shapes {shapes}, not {right}")
        for wanted, given in zip(*jax.device_get((expected, found)), strict=True):
            same = (
                np.isclose(given, wanted, 1e-6, 1e-6)
                if wanted.dtype.kind == "f"
                else given == wanted
            )
            if not same.all():
                place = np.argwhere(~same)[0]
                raise InputError(
                    f"--kernel: its answers differ from those of {setup.kernel} in "
                    f"{(~same).reshape(worlds, -1).any(1).sum()} of the {worlds} worlds of {name}, "
                    f"with {objects} objects. At index {place.tolist()} it gives "
                    f"{given[*place]}, and ours gives {wanted[*place]}"
                )
