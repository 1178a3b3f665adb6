"""Calls the CUDA rasteriser in `native/tile.h`, which draws a whole batch in one launch."""

from pathlib import Path

import jax
import jax.numpy as jnp

from vwjax.native import cuda
from vwjax.native.batching import folding
from vwjax.render.look import Layers
from vwjax.render.meshes import MeshTable
from vwjax.render.native_call import DRAW_TILES, call_rasteriser
from vwjax.render.scene import Scene

_SOURCE = Path(__file__).parent / "native/tiles.cc"


def build(compute_capability: str) -> None:
    """Compiles and registers the kernel for a GPU. Its build for the CPU comes with `native`."""
    cuda.load(_SOURCE, DRAW_TILES, compute_capability)


@jax.named_scope("rasterise")
def rasterise(scenes: Scene, meshes: MeshTable, width: int, height: int, layers: bool) -> Layers:
    """Draws every view, as [B, V, H, W]. Without `layers`, the depth and instance arrays are
    empty."""

    def draw(meshes: MeshTable, scenes: Scene) -> Layers:
        counts = scenes.parts[..., 1]
        starts = jnp.cumsum(counts, axis=-1, dtype=jnp.int32) - counts
        return call_rasteriser(DRAW_TILES, scenes, meshes, (height, width), layers, starts)

    return folding(draw)(meshes, scenes)
