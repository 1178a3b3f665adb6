"""Calls the C++ rasteriser in `native/` through `jax.ffi`."""

import ctypes
import functools
import importlib.util
import os

import jax
import jax.numpy as jnp
import numpy as np

from vwjax.render.meshes import MeshTable
from vwjax.render.scene import AMBIENT, NEAR, SKY, Scene

_TARGET = "vwjax_rasterise"


@functools.cache
def library() -> ctypes.CDLL | None:
    """The registered library, or None if the install had no compiler."""
    spec = importlib.util.find_spec("vwjax.render._rasteriser")
    if spec is None:
        return None
    loaded = ctypes.CDLL(spec.origin)
    jax.ffi.register_ffi_target(_TARGET, jax.ffi.pycapsule(loaded.VwjaxRasterise), platform="cpu")
    return loaded


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def rasterise(
    scene: Scene, meshes: MeshTable, width: int, height: int, max_lanes: int = 16
) -> jax.Array:
    """[B, V, H, W, 3] uint8. `max_lanes` of 16, 8 or 4 allows AVX-512, AVX2 or neither."""
    images = jax.ShapeDtypeStruct((*scene.view.shape[:2], height, width, 3), jnp.uint8)
    return jax.ffi.ffi_call(_TARGET, images, vmap_method="sequential")(
        *(meshes.corners, meshes.colours, meshes.ranges),
        *(scene.mesh, scene.model, scene.tint, scene.view, scene.focal, scene.lights),
        near=np.float32(NEAR),
        ambient=np.float32(AMBIENT),
        sky=np.int32(SKY[0] | SKY[1] << 8 | SKY[2] << 16),
        threads=np.int32(usable_cores()),
        max_lanes=np.int32(max_lanes),
    )
