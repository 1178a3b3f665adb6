"""The CUDA rasteriser. Without a GPU these run its build for the CPU."""

import logging

import jax
import numpy as np
import pytest

from tests.helpers import thing
from tests.render.scenes import SIZE, agreement, cameras_at, needs_native, painted_batch, with_mesh
from vwjax import InputError
from vwjax.render import Cameras, Look, backends, cuda_call, render, render_layers
from vwjax.sim.world import take

pytestmark = needs_native


def assert_as_native(inputs, size=SIZE, **options):
    assert backends.resolve_backend("cuda") == "cuda"
    ours, native = (
        jax.device_get(render_layers(*inputs, size=size, backend=backend, **options))
        for backend in ("cuda", "native")
    )
    assert agreement(ours.colour, native.colour) >= 0.998
    assert (ours.instance == native.instance).mean() >= 0.999
    assert np.isclose(ours.depth, native.depth, rtol=1e-3).mean() >= 0.999
    return ours


@pytest.mark.parametrize(("size", "objects"), [((128, 72), 64), ((67, 145), 12), ((1280, 720), 64)])
def test_it_draws_what_native_does(size, objects):
    drawn = assert_as_native(painted_batch(2, objects, size), size)
    assert len(np.unique(drawn.instance)) > objects // 2


def test_overlays_and_antialiasing_in_parts_of_a_batch():
    look = Look(antialias=True, grid=True, shadows=False)
    assert_as_native(painted_batch(3), look=look, memory_budget=2 * 5 * 4 * 160 * 90 * 64)


def test_cameras_among_the_objects_and_an_empty_world():
    worlds, _, meshes = painted_batch(2)
    worlds.active[1] = False
    eye = worlds.position[:, :5] + (0.3, 0.2, 0.4)
    target = eye + np.random.default_rng(0).normal(size=eye.shape)
    assert_as_native((worlds, Cameras(eye=eye, target=target, lens=np.full(2, 20.0)), meshes))


def test_more_large_triangles_than_its_queue_holds():
    triangles = np.random.default_rng(0).uniform((-0.5, -0.5, 0), (0.5, 0.5, 1), (3000, 3, 3))
    world, meshes = with_mesh(triangles, thing("heap", 20, 20, size=(8, 8, 8)))
    drawn = assert_as_native((world, cameras_at((20, 32, 6), (20, 20, 4)), meshes), (64, 64))
    assert (drawn.instance > 0).mean() > 0.3


def test_nested_vmaps_are_one_launch():
    worlds, cameras, meshes = painted_batch(4)
    grid = jax.tree.map(lambda x: x.reshape(2, 2, *x.shape[1:]), (worlds, cameras))

    def draw(world, rig, meshes):
        return render(world, rig, meshes, size=SIZE, backend="cuda")

    mapped = jax.jit(jax.vmap(jax.vmap(draw, (0, 0, None)), (0, 0, None)))
    (launch,) = [x for x in mapped.lower(*grid, meshes).as_text().splitlines() if "Vwjax" in x]
    assert "tensor<4x5x90x160x3xui8>" in launch
    alone = draw(*take((worlds, cameras), 2), meshes)
    np.testing.assert_array_equal(mapped(*grid, meshes)[1, 0], alone)


def upside_down(scenes, meshes, *shape, rasterise=cuda_call.rasterise):
    return jax.tree.map(lambda layer: layer[:, :, ::-1], rasterise(scenes, meshes, *shape))


def without_shadows(scenes, meshes, *shape, rasterise=cuda_call.rasterise):
    return rasterise(scenes.replace(parts=scenes.parts.at[..., 3].set(0)), meshes, *shape)


def broken(*_):
    raise RuntimeError("nvcc is not installed")


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (upside_down, "agrees"),
        (without_shadows, "agrees"),
        (broken, "does not run"),
    ],
)
def test_a_failed_trial_is_an_error_unless_the_choice_was_ours(
    fault, said, monkeypatch, caplog, untried_backends
):
    monkeypatch.setattr(cuda_call, "rasterise", fault)
    monkeypatch.setattr("vwjax.render.nvdiffrast_call.usable", lambda: False)
    with pytest.raises(InputError, match=f"the cuda rasteriser {said}"):
        backends.resolve_backend("cuda")
    monkeypatch.setattr(backends, "_has_gpu", lambda: True)
    with caplog.at_level(logging.WARNING):
        assert [backends.resolve_backend("auto") for _ in range(2)] == ["native"] * 2
    assert caplog.text.count(f"draws with native, since the cuda rasteriser {said}") == 1


def test_its_trial_can_begin_under_jit(untried_backends):
    inputs = painted_batch(1)
    drawn = jax.jit(lambda *x: render(*x, size=SIZE, backend="cuda"))(*inputs)
    assert backends.resolve_backend("cuda") == "cuda"
    assert agreement(drawn, render(*inputs, size=SIZE, backend="native")) >= 0.998
