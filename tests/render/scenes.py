"""Worlds, meshes and measures that the rasterisers' tests share."""

from dataclasses import replace

import jax
import numpy as np
import pytest

from tests.helpers import case_of
from vwjax.data import Library, builtin_library, generate_case
from vwjax.data.library import asset_with_mesh
from vwjax.render import Cameras, native_call, render
from vwjax.render.meshes import Mesh, Surface, mesh_table
from vwjax.sim import stack_worlds
from vwjax.sim.world import take

SIZE = (160, 90)
RED = (255, 0, 0)
needs_native = pytest.mark.skipif(not native_call.available(), reason="built without a compiler")
backends = pytest.mark.parametrize(
    "backend", ["xla", *(pytest.param(name, marks=needs_native) for name in ("native", "cuda"))]
)


def agreement(a, b):
    """Of the worst view. A colour may round one level either way."""
    return (np.abs(np.asarray(a, int) - np.asarray(b, int)).max(-1) <= 1).mean((-1, -2)).min()


def both(world, cameras, meshes, size=SIZE):
    return [
        np.asarray(render(world, cameras, meshes, size=size, backend=b)) for b in ("native", "xla")
    ]


def red_pixels(image):
    return np.argwhere((image[..., 0] > 90) & (image[..., 1] < 40))


def with_mesh(triangles, *elements):
    """A world whose objects all have this red mesh."""
    world = take(stack_worlds([case_of(elements).world]), 0)
    mesh = Mesh(
        (Surface.plain(np.array(triangles, np.float32), np.tile(RED, (len(triangles), 1))),)
    )
    return world.replace(asset=np.zeros_like(world.asset)), mesh_table([mesh])


def red_boxes(*elements):
    corners = np.asarray(builtin_library().meshes.corners)[..., :12]
    return with_mesh(np.moveaxis(corners, -1, 0), *elements)


def cameras_at(eye, target):
    return Cameras(
        eye=np.tile(eye, (5, 1)) * 1.0, target=np.tile(target, (5, 1)) * 1.0, lens=np.float64(31)
    )


def painted_library():
    """The built-in shapes: a third with a texture, a third with vertex colours, a third plain."""
    random, assets = np.random.default_rng(0), []
    for index, asset in enumerate(builtin_library().assets):
        (surface,) = asset.read_mesh().levels
        if index % 3 == 0:
            uv = surface.triangles[..., :2] * 1.7 + surface.triangles[..., 2:] + 0.013
            surface = replace(surface, uv=uv, texture=0 * surface.texture, closed=False)
        elif index % 3 == 1:
            surface = replace(surface, colours=random.integers(0, 256, surface.colours.shape))
        mesh = Mesh((surface,), (random.integers(0, 256, (3, 5, 3), np.uint8),))
        assets.append(
            asset_with_mesh(mesh, id=asset.id, name=asset.name, category="", size=asset.size)
        )
    return Library(assets)


PAINTED = painted_library()


def painted_batch(count, objects=12, size=SIZE):
    cases = [generate_case(index, objects=objects, library=PAINTED) for index in range(count)]
    cameras = jax.tree.map(lambda *x: np.stack(x), *(case.cameras(size) for case in cases))
    return stack_worlds([case.world for case in cases], room=2), cameras, PAINTED.meshes
