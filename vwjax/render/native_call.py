"""Calls the C++ rasteriser in `native/` through `jax.ffi`."""

import ctypes
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from vwjax import native
from vwjax.render.look import Layers
from vwjax.render.meshes import MeshTable, pack
from vwjax.render.scene import GROUND, NEAR, SHADOW, SKY, Scene

WIDEST = 16  # lanes: 16 allows AVX-512, 8 AVX2, and 4 only the portable kernel
_DRAW, _FIND_CHANGES, DRAW_TILES = "VwjaxDraw", "VwjaxFindChanges", "VwjaxDrawTiles"


def _library() -> Any:
    return native.load("vwjax.render._kernels", _DRAW, _FIND_CHANGES, DRAW_TILES)


def available() -> bool:
    return _library() is not None


def cut_out(
    frames: np.ndarray, rectangles: np.ndarray, starts: np.ndarray, pixels: np.ndarray
) -> None:
    """Copies rectangles [B, V, A, 4] of frames into `pixels`, each from its start [B, V, A]."""
    function = _library().VwjaxCutOut
    types = (np.uint8, np.int32, np.int64, np.uint8)
    function.argtypes = [np.ctypeslib.ndpointer(t, flags="C") for t in types] + [ctypes.c_int64] * 5
    function.restype = ctypes.c_bool
    worlds, views, areas = starts.shape
    counts = (worlds * views, areas, *frames.shape[2:4], native.usable_cores())
    if not function(frames, rectangles, starts, pixels, *counts):
        raise RuntimeError("the rasteriser could not start its threads")


def rasterise(
    scenes: Scene, meshes: MeshTable, width: int, height: int, layers: bool, lanes: int = WIDEST
) -> Layers:
    """Draws every view, as [B, V, H, W]. Without `layers`, the depth and instance arrays are
    empty."""
    return _draw(scenes, meshes, None, (height, width), layers, lanes)


def repaint(
    frames: jax.Array, scenes: Scene, meshes: MeshTable, rectangles: jax.Array | None, lanes: int
) -> jax.Array:
    """Returns `frames` with the rectangles drawn again. It works in place if the caller donates
    them."""
    return _draw(scenes, meshes, rectangles, frames.shape[2:4], False, lanes, frames).colour


@jax.named_scope("find_changes")
def changed_rectangles(
    before: Scene, after: Scene, meshes: MeshTable, width: int, height: int
) -> jax.Array:
    """Returns rectangles [B, V, 2, 4] around what changed and its shadow, before and after. Each is
    left, right, top and bottom, half open. The scenes must have the same cameras and bounds."""
    rectangles = jax.ShapeDtypeStruct((*after.view.shape[:2], 2, 4), jnp.int32)
    instances = [getattr(s, field) for s in (before, after) for field in ("parts", "model", "tint")]
    return jax.ffi.ffi_call(_FIND_CHANGES, rectangles, vmap_method="sequential")(
        meshes.corners, *instances, after.view, after.focal,
        near=np.float32(NEAR), width=np.int32(width), height=np.int32(height),
        threads=np.int32(native.usable_cores()), lanes=np.int32(WIDEST),
    )  # fmt: skip


@jax.named_scope("rasterise")
def _draw(
    scenes: Scene,
    meshes: MeshTable,
    rectangles: jax.Array | None,
    shape: tuple[int, ...],
    layers: bool,
    lanes: int,
    *frames: jax.Array,
) -> Layers:
    if rectangles is None:
        whole = jnp.array([0, shape[1], 0, shape[0]], jnp.int32)
        rectangles = jnp.tile(whole, (*scenes.view.shape[:2], 1, 1))
    settings = {"threads": np.int32(native.usable_cores()), "lanes": np.int32(lanes)}
    return call_rasteriser(_DRAW, scenes, meshes, shape, layers, rectangles, *frames, **settings)


def call_rasteriser(
    handler: str,
    scenes: Scene,
    meshes: MeshTable,
    shape: tuple[int, ...],
    layers: bool,
    own: jax.Array,
    *frames: jax.Array,
    **settings: np.int32,
) -> Layers:
    """Calls a handler with what `native/call.h` binds, and then its `own` array and `settings`."""
    pixels = (*scenes.view.shape[:2], *shape)
    outputs = [
        jax.ShapeDtypeStruct((*pixels, 3), jnp.uint8),
        *(jax.ShapeDtypeStruct(pixels if layers else (0,), t) for t in (jnp.float32, jnp.int32)),
    ]
    surfaces = (meshes.corners, meshes.colours, meshes.uv, meshes.texture)
    inputs = [*surfaces, meshes.textures, meshes.texels, *jax.tree.leaves(scenes), own, *frames]
    aliases = {len(inputs) - 1: 0} if frames else {}
    call = jax.ffi.ffi_call(
        handler, outputs, vmap_method="sequential", input_output_aliases=aliases
    )
    colours = zip(("sky", "ground", "shadow"), pack(np.array([SKY, GROUND, SHADOW])), strict=True)
    return Layers(*call(*inputs, near=np.float32(NEAR), **dict(colours), **settings))
