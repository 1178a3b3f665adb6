"""Each test runs on the real nvdiffrast as a GPU test, and on its stand-in on a CPU."""

import importlib
import sys
import types

import jax
import numpy as np
import pytest

from tests.helpers import thing
from tests.render.scenes import agreement, painted_batch, red_boxes
from vwjax import InputError
from vwjax.render import Cameras, Film, Look, backends, nvdiffrast_call, render, render_layers
from vwjax.render.cameras import fit_cameras

SIZE = (72, 44)
LEAST_AGREEMENT = 0.99  # it snaps corners to a grid, and xla does not


@pytest.fixture(
    params=[
        pytest.param("stand-in", marks=pytest.mark.integration),
        pytest.param("real", marks=pytest.mark.gpu),
    ]
)
def nvdiffrast(request, monkeypatch):
    if request.param == "real":
        return pytest.importorskip("nvdiffrast.torch")
    if jax.default_backend() != "cpu":
        pytest.skip("the stand-in needs arrays on the CPU")
    stand_in = importlib.import_module("tests.render.nvdiffrast_stand_in")
    monkeypatch.setitem(sys.modules, "nvdiffrast", types.ModuleType("nvdiffrast"))
    monkeypatch.setitem(sys.modules, "nvdiffrast.torch", stand_in)
    monkeypatch.setattr(nvdiffrast_call, "usable", lambda: True)
    backends.resolve_backend("nvdiffrast")  # its trial, once
    request.addfinalizer(backends._resolved.cache_clear)
    return stand_in


def assert_agree(inputs, size=SIZE, **options):
    ours, xla = (
        jax.device_get(render_layers(*inputs, size=size, backend=backend, **options))
        for backend in ("nvdiffrast", "xla")
    )
    assert agreement(ours.colour, xla.colour) >= LEAST_AGREEMENT
    assert (ours.instance == xla.instance).mean() >= LEAST_AGREEMENT
    assert np.isclose(ours.depth, xla.depth, rtol=1e-3).mean() >= LEAST_AGREEMENT
    return ours


def test_it_passes_its_trial(nvdiffrast):
    assert backends.resolve_backend("nvdiffrast") == "nvdiffrast"


def test_ids_past_a_floats_exact_range_are_read_from_its_bits():
    large = np.array([2**24 + 1, 2**27 + 3], np.int32)
    stored = np.concatenate([np.float32([0, 7, 2**24]), (large + 0x4A800000).view(np.float32)])
    assert jax.jit(nvdiffrast_call.triangle_ids)(stored).tolist() == [0, 7, 2**24, *large]


@pytest.mark.parametrize("look", [Look(), Look(antialias=True, grid=True, ids=True, shadows=False)])
def test_it_draws_what_xla_draws(nvdiffrast, look):
    assert (assert_agree(painted_batch(2, 6, SIZE), look=look).instance > 0).mean() > 0.03


def test_cameras_among_the_objects_and_an_empty_world(nvdiffrast):
    worlds, _, meshes = painted_batch(2, 6, SIZE)
    worlds.active[1] = False
    eye = worlds.position[:, :5] + (0.3, 0.2, 0.4)
    target = eye + np.random.default_rng(0).normal(size=eye.shape)
    assert_agree((worlds, Cameras(eye=eye, target=target, lens=np.full(2, 20.0)), meshes))


def test_flat_things_show_on_one_another_in_a_large_world(nvdiffrast):
    world, meshes = red_boxes(
        thing("rug", 120, 200, size=(100, 100, 0.12)),
        thing("plaza", 200, 200, size=(300, 300, 0.1)),
        thing("mat", 280, 200, size=(100, 100, 0.12)),
    )
    cameras = fit_cameras((0, 0, 0), (400, 400, 1), SIZE)
    for backend in ("nvdiffrast", "xla"):
        top = render_layers(world, cameras, meshes, size=SIZE, backend=backend).instance[4]
        for slot in (0, 2):
            assert (top == world.instance_id[slot]).sum() >= 100  # a square of 11 pixels


def test_a_budget_splits_the_batch_and_changes_no_pixel(nvdiffrast, monkeypatch):
    sizes, rasterize = [], nvdiffrast.rasterize

    def counted(*arguments, ranges, **options):
        sizes.append(len(ranges))
        return rasterize(*arguments, ranges=ranges, **options)

    monkeypatch.setattr(nvdiffrast, "rasterize", counted)
    inputs = painted_batch(3, 6, SIZE)
    whole, split = (
        render(*inputs, size=SIZE, backend="nvdiffrast", memory_budget=n)
        for n in (2**30, 18_000_000)
    )
    assert sizes == [30, 20, 20]  # two images a view
    np.testing.assert_array_equal(whole, split)


def test_a_film_redraws_the_changed_world(nvdiffrast):
    worlds, cameras, meshes = painted_batch(2, 6, SIZE)
    film = Film(worlds, cameras, meshes, size=SIZE, backend="nvdiffrast")
    moved = worlds.replace(position=worlds.position + np.array([0, 1])[:, None, None])
    film.advance(moved)
    np.testing.assert_array_equal(
        [film.frames(index) for index in range(2)],
        render(moved, cameras, meshes, size=SIZE, backend="nvdiffrast"),
    )


@pytest.mark.gpu
def test_it_draws_what_xla_draws_at_720p():
    pytest.importorskip("nvdiffrast.torch")
    assert_agree(painted_batch(2, 258, (1280, 720)), size=(1280, 720))


@pytest.mark.skipif(nvdiffrast_call.installed(), reason="nvdiffrast is installed")
def test_asking_for_it_without_it_says_what_is_needed():
    with pytest.raises(InputError, match="needs JAX on CUDA"):
        render(*painted_batch(1), backend="nvdiffrast")
