"""Chooses a rasteriser. Those for a GPU must first draw a test scene as `xla` does."""

import functools
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, cast, get_args

import jax
import numpy as np

from vwjax.render import cuda_call, native_call, nvdiffrast_call, xla
from vwjax.render.look import Layers
from vwjax.render.meshes import MeshTable
from vwjax.render.scene import Scene
from vwjax.render.trial_scene import SIZE, trial_scene
from vwjax.utils.errors import InputError

Backend = Literal["auto", "cuda", "native", "nvdiffrast", "xla"]

_HOW_TO_BUILD = "Install a C++17 compiler and reinstall vwjax to build it."
_LEAST_AGREEMENT = 0.99  # nvdiffrast snaps corners to 1/16 pixel, which moves some edges
_log = logging.getLogger(__name__)


def resolve_backend(backend: str) -> Backend:
    """Returns the rasteriser to use."""
    return _resolved(backend, False)


def jittable_backend(backend: str) -> Backend:
    """Returns the rasteriser to use inside a program on the default device. nvdiffrast cannot be
    jitted, and a program on a GPU cannot call `native`."""
    return _resolved(backend, True)


@functools.cache  # so that the notice of a fallback appears once
def _resolved(backend: str, is_jitted: bool) -> Backend:
    if backend not in get_args(Backend):
        raise InputError(f"unknown back end {backend!r}; choose {', '.join(get_args(Backend))}")
    if backend == "nvdiffrast" and not nvdiffrast_call.usable():
        raise InputError(
            "the nvdiffrast back end needs JAX on CUDA, and nvdiffrast; see docs/episodes.md"
        )
    has_gpu, has_native = _has_gpu(), native_call.available()
    if not has_native and (backend == "native" or (backend == "cuda" and not has_gpu)):
        raise InputError(f"the native rasteriser is not built. {_HOW_TO_BUILD}")
    usable: dict[Backend, bool] = {  # fastest first
        "cuda": has_gpu or backend == "cuda",
        "nvdiffrast": nvdiffrast_call.usable() and not is_jitted,
        "native": has_native and not (has_gpu and is_jitted),
        "xla": True,
    }
    if backend != "auto":
        named = cast(Backend, backend)
        if not usable[named]:
            raise InputError(f"the {backend} rasteriser cannot run in a jitted step; choose auto")
        if backend in _TRIALS and (fault := _fault_of(backend)):
            raise InputError(f"the {backend} rasteriser {fault.rstrip('.')}; auto takes another")
        return named
    order = [name for name, is_usable in usable.items() if is_usable]
    chosen = next(name for name in order if name not in _TRIALS or not _fault_of(name))
    for name in order[: order.index(chosen)]:
        _log.warning(
            "vwjax draws with %s, since the %s rasteriser %s", chosen, name, _fault_of(name)
        )
    if chosen == "xla" and not has_native:
        _log.warning(
            "The native rasteriser is not built, so vwjax uses the slower xla one. %s",
            _HOW_TO_BUILD,
        )
    return chosen


def _has_gpu() -> bool:
    return jax.default_backend() == "gpu"


def _draw_with_cuda(scenes: Scene, meshes: MeshTable) -> Layers:
    if _has_gpu():
        cuda_call.build(jax.local_devices()[0].compute_capability)
    return jax.jit(cuda_call.rasterise, static_argnums=(2, 3, 4))(scenes, meshes, *SIZE, True)


def _draw_with_nvdiffrast(scenes: Scene, meshes: MeshTable) -> Layers:
    ((_, drawn),) = nvdiffrast_call.rasterise(scenes, meshes, *SIZE, 2**31)
    return drawn


_TRIALS: dict[str, Callable[[Scene, MeshTable], Layers]] = {
    "cuda": _draw_with_cuda,
    "nvdiffrast": _draw_with_nvdiffrast,
}


@functools.cache
def _fault_of(backend: str) -> str | None:
    """Says what is wrong with a rasteriser's picture of the test scene, if anything is."""

    def share_that_agrees() -> float:
        scenes, meshes = trial_scene()
        found = _TRIALS[backend](scenes, meshes)
        expected = jax.jit(xla.rasterise, static_argnums=(2, 3))(scenes, meshes, *SIZE)
        gap = np.abs(np.asarray(found.colour, int) - np.asarray(expected.colour, int)).max(-1)
        return float(((gap <= 1) & np.equal(found.instance, expected.instance)).mean())

    with ThreadPoolExecutor(1) as thread:  # the caller may be in the middle of tracing
        try:
            share = thread.submit(share_that_agrees).result()
        except (RuntimeError, OSError, ImportError) as error:
            return f"does not run: {error}"
    if share < _LEAST_AGREEMENT:
        return f"agrees with xla on only {share:.1%} of a test scene's pixels."
    return None
