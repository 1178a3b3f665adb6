"""Chooses a rasteriser and draws worlds with it."""

import functools
import logging
from typing import Literal

import jax

from vwjax.errors import InputError
from vwjax.render import native_call, xla
from vwjax.render.cameras import Cameras
from vwjax.render.meshes import MeshTable
from vwjax.render.scene import scene_of
from vwjax.sim.world import World

Backend = Literal["auto", "native", "xla"]
MAX_SIDE = 4096

_RASTERISERS = {"native": native_call.rasterise, "xla": xla.rasterise}
_HOW_TO_BUILD = "Install a C++17 compiler and reinstall vwjax to build it."


@functools.cache
def resolve_backend(backend: str) -> str:
    """Cached, so that the notice of a fallback appears once."""
    if backend not in ("auto", *_RASTERISERS):
        raise InputError(f"unknown back end {backend!r}; choose auto, {', '.join(_RASTERISERS)}")
    if backend == "xla":
        return "xla"
    if native_call.library() is not None:
        return "native"
    if backend == "native":
        raise InputError(f"the native rasteriser is not built. {_HOW_TO_BUILD}")
    logging.getLogger(__name__).warning(
        "The native rasteriser is not built, so vwjax uses the slower xla one. %s", _HOW_TO_BUILD
    )
    return "xla"


def check_size(size: tuple[int, int]) -> tuple[int, int]:
    if not all(0 < side <= MAX_SIDE for side in size):
        raise InputError(f"image size {size[0]}x{size[1]}: each side must be from 1 to {MAX_SIDE}")
    return size


def render(
    worlds: World,
    cameras: Cameras,
    meshes: MeshTable,
    *,
    size: tuple[int, int] = (1280, 720),
    backend: Backend = "auto",
) -> jax.Array:
    """Draws a world, or a batch with cameras to match, as uint8 [..., 5, height, width, 3].

    `size` is (width, height), and `meshes` is `Library.meshes`. A scatter rule is not drawn;
    `Case.drawn` adds its instances.
    """
    width, height = check_size(size)
    chosen = resolve_backend(backend)
    inputs = (worlds, cameras, meshes)
    if chosen == "native" and jax.default_backend() != "cpu":
        inputs = jax.device_put(inputs, jax.devices("cpu")[0])
    return _draw(*inputs, width, height, chosen)


@functools.partial(jax.jit, static_argnames=("width", "height", "backend"))
def _draw(
    worlds: World, cameras: Cameras, meshes: MeshTable, width: int, height: int, backend: str
) -> jax.Array:
    batch = worlds.active.shape[:-1]
    flat = jax.tree.map(lambda x: x.reshape(-1, *x.shape[len(batch) :]), (worlds, cameras))
    scenes = jax.vmap(lambda world, rig: scene_of(world, rig, meshes, width))(*flat)
    images = _RASTERISERS[backend](scenes, meshes, width, height)
    return images.reshape(*batch, *images.shape[1:])
