"""Draws worlds with any of the rasterisers."""

import functools

import chex
import jax
import jax.numpy as jnp

from vwjax.render import cuda_call, native_call, nvdiffrast_call, xla
from vwjax.render.backends import Backend, resolve_backend
from vwjax.render.cameras import VIEWS, Cameras
from vwjax.render.look import Layers, Look
from vwjax.render.meshes import MeshTable
from vwjax.render.overlays import paint_overlays
from vwjax.render.scene import Scene, scenes_of
from vwjax.sim.world import Tree, World, check_world
from vwjax.utils.errors import InputError

MAX_SIDE = 4096
DEFAULT_LOOK = Look()
DEFAULT_BUDGET = 2**31
_FINISHING_BYTES_PER_PIXEL = 64


def check_size(size: tuple[int, int]) -> tuple[int, int]:
    if not all(0 < side <= MAX_SIDE for side in size):
        raise InputError(f"image size {size[0]}x{size[1]}: each side must be from 1 to {MAX_SIDE}")
    return size


def on_host(inputs: Tree) -> Tree:
    """Moves arrays to the CPU, where the native rasteriser runs even if JAX has a GPU."""
    return (
        inputs if jax.default_backend() == "cpu" else jax.device_put(inputs, jax.devices("cpu")[0])
    )


def render(
    worlds: World,
    cameras: Cameras,
    meshes: MeshTable,
    *,
    size: tuple[int, int] = (1280, 720),
    look: Look = DEFAULT_LOOK,
    backend: Backend = "auto",
    memory_budget: int = DEFAULT_BUDGET,
    reuse: jax.Array | None = None,
) -> jax.Array:
    """Draws the views of one world, or of a batch. It works under `jit`, except with nvdiffrast.

    Args:
        worlds: One world, or a batch along leading axes. A scatter rule is not drawn unless
            `Case.drawn` has added its instances.
        cameras: Cameras with the same leading axes.
        meshes: The meshes to draw with, from `Library.meshes` or `Library.meshes_for`.
        size: The width and height of each view, in pixels.
        look: The lighting and overlays.
        backend: The rasteriser. `auto` picks the fastest one available.
        memory_budget: The working memory of `cuda` and `nvdiffrast`, in bytes. The other
            rasterisers work on one view at a time.
        reuse: An earlier result of the same shape to draw over, which saves allocating one. It must
            not be read afterwards.

    Returns:
        Images as uint8 [..., V, height, width, 3].
    """
    _check_shapes(worlds, cameras)
    shape = (len(worlds.active), len(VIEWS), size[1], size[0], 3)
    if (
        reuse is not None
        and (reuse.shape, reuse.dtype) == (shape, jnp.uint8)
        and worlds.active.ndim == 2
        and can_repaint(backend, look)
    ):
        worlds, cameras, meshes = on_host((worlds, cameras, meshes))
        return repaint(reuse, scenes_of(worlds, cameras, meshes, size[0], look), meshes, None, look)
    return _render(worlds, cameras, meshes, size, look, backend, memory_budget, False).colour


def render_layers(
    worlds: World,
    cameras: Cameras,
    meshes: MeshTable,
    *,
    size: tuple[int, int] = (1280, 720),
    look: Look = DEFAULT_LOOK,
    backend: Backend = "auto",
    memory_budget: int = DEFAULT_BUDGET,
) -> Layers:
    """Draws as `render` does, with the same arguments, and also returns each pixel's depth and
    instance id."""
    _check_shapes(worlds, cameras)
    return _render(worlds, cameras, meshes, size, look, backend, memory_budget, True)


def _check_shapes(worlds: World, cameras: Cameras) -> None:
    check_world(worlds, batch_axes=worlds.active.ndim - 1)
    chex.assert_shape([cameras.eye, cameras.target], (*worlds.active.shape[:-1], None, 3))


def can_repaint(backend: Backend, look: Look) -> bool:
    return resolve_backend(backend) == "native" and not (look.antialias or look.has_overlays)


@functools.partial(jax.jit, static_argnums=(4, 5), donate_argnums=0)
def repaint(
    frames: jax.Array,
    scenes: Scene,
    meshes: MeshTable,
    rectangles: jax.Array | None,
    look: Look,
    lanes: int = native_call.WIDEST,
) -> jax.Array:
    """Draws rectangles of a batch's frames again, by default the whole of them, in place."""
    return native_call.repaint(frames, scenes, meshes.styled(look), rectangles, lanes)


def _render(
    worlds: World,
    cameras: Cameras,
    meshes: MeshTable,
    size: tuple[int, int],
    look: Look,
    backend: Backend,
    memory_budget: int,
    layers: bool,
) -> Layers:
    chosen, batch = resolve_backend(backend), worlds.active.shape[:-1]
    width, height = (side * (1 + look.antialias) for side in check_size(size))
    if chosen == "native":
        worlds, cameras, meshes = on_host((worlds, cameras, meshes))
    scenes = scenes_of(worlds, cameras, meshes, width, look)
    if chosen != "nvdiffrast":
        return _draw(scenes, meshes, width, height, look, chosen, layers, batch, memory_budget)
    chunks = nvdiffrast_call.rasterise(scenes, meshes.styled(look), width, height, memory_budget)
    parts = [_finish(*chunk, look, layers) for chunk in chunks]
    joined = jax.tree.map(lambda *each: jnp.concatenate(each)[: len(scenes.focal)], *parts)
    return _unflattened(joined, batch)


@functools.partial(jax.jit, static_argnums=(2, 3, 4, 5, 6, 7, 8))
def _draw(
    scenes: Scene,
    meshes: MeshTable,
    width: int,
    height: int,
    look: Look,
    backend: str,
    layers: bool,
    batch: tuple[int, ...],
    memory_budget: int,
) -> Layers:
    meshes = meshes.styled(look)

    def draw(scenes: Scene) -> Layers:
        if backend == "xla":
            drawn = xla.rasterise(scenes, meshes, width, height)
        else:
            rasterise = cuda_call.rasterise if backend == "cuda" else native_call.rasterise
            drawn = rasterise(scenes, meshes, width, height, layers or look.has_overlays)
        return _finish(scenes, drawn, look, layers)

    def draw_one(scene: Scene) -> Layers:
        return jax.tree.map(lambda x: x[0], draw(jax.tree.map(lambda x: x[None], scene)))

    if not (look.antialias or look.has_overlays):
        return _unflattened(draw(scenes), batch)
    # Finishing needs temporaries the size of its input, so worlds go one or a few at a time.
    world_bytes = scenes.view.shape[1] * width * height * _FINISHING_BYTES_PER_PIXEL
    at_once = max(memory_budget // world_bytes, 1) if backend == "cuda" else None
    return _unflattened(jax.lax.map(draw_one, scenes, batch_size=at_once), batch)


@functools.partial(jax.jit, static_argnums=(2, 3))
def _finish(scenes: Scene, drawn: Layers, look: Look, layers: bool) -> Layers:
    """Averages the samples of anti-aliasing, and paints the overlays."""
    nothing = None
    if not (layers or look.has_overlays):
        drawn = drawn.replace(depth=nothing, instance=nothing)
    if look.antialias:
        samples = [
            drawn.colour[:, :, y::2, x::2].astype(jnp.uint16) for y in (0, 1) for x in (0, 1)
        ]
        drawn = jax.tree.map(lambda layer: layer[:, :, ::2, ::2], drawn)
        drawn = drawn.replace(colour=(sum(samples, jnp.uint16(2)) // 4).astype(jnp.uint8))
        ground = scenes.ground.at[..., :2].multiply(2)
        scenes = scenes.replace(focal=scenes.focal / 2, ground=ground)
    if look.has_overlays:

        def paint(scene: Scene, view: jax.Array, drawn: Layers) -> jax.Array:
            return paint_overlays(scene.one_view(view), drawn, look)

        views = jnp.arange(scenes.view.shape[1])
        colour = jax.vmap(jax.vmap(paint, (None, 0, 0)), (0, None, 0))(scenes, views, drawn)
        drawn = drawn.replace(colour=colour)
    return drawn if layers else drawn.replace(depth=nothing, instance=nothing)


def _unflattened(drawn: Layers, batch: tuple[int, ...]) -> Layers:
    return jax.tree.map(lambda layer: layer.reshape(*batch, *layer.shape[1:]), drawn)
