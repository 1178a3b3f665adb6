import logging

import jax
import numpy as np
import pytest

from tests.helpers import thing
from tests.render.scenes import (
    SIZE,
    agreement,
    backends,
    both,
    cameras_at,
    needs_native,
    painted_batch,
    red_boxes,
    red_pixels,
    with_mesh,
)
from vwjax import InputError
from vwjax.data import generate_case
from vwjax.render import VIEWS, Cameras, Look, draw, fit_cameras, native_call, render
from vwjax.render.backends import resolve_backend
from vwjax.render.scene import SKY, scenes_of
from vwjax.sim import stack_worlds
from vwjax.sim.world import take


@needs_native
@pytest.mark.parametrize(
    ("size", "objects"),
    [
        pytest.param((1280, 720), 64, marks=pytest.mark.integration),
        ((128, 72), 64),
        ((67, 33), 6),
        ((1, 1), 6),
    ],
)
def test_the_rasterisers_agree(size, objects):
    case = generate_case(1, objects=objects)
    native, xla = both(case.world, case.cameras(size), case.library.meshes, size)
    assert native.shape == (5, size[1], size[0], 3)
    assert agreement(native, xla) >= 0.995
    assert len(np.unique(native.reshape(-1, 3), axis=0)) > min(size) - 1


@pytest.mark.integration
@needs_native
def test_they_agree_with_cameras_among_and_inside_the_objects():
    case, random = generate_case(2, objects=64), np.random.default_rng(0)
    for _ in range(6):
        eye = case.world.position[random.choice(64, 5)] + random.uniform(
            [-1, -1, 0.05], [1, 1, 2], (5, 3)
        )
        cameras = Cameras(eye=eye, target=eye + random.normal(size=(5, 3)), lens=np.float64(20))
        assert agreement(*both(case.world, cameras, case.library.meshes)) >= 0.995


@needs_native
def test_every_instruction_set_draws_the_same():
    worlds, cameras, meshes = draw.on_host(painted_batch(2))
    scenes = scenes_of(worlds, cameras, meshes, SIZE[0], Look())
    widest, *others = (
        native_call.rasterise(scenes, meshes, *SIZE, False, lanes).colour for lanes in (16, 8, 4)
    )
    assert min(agreement(widest, other) for other in others) >= 0.999


@backends
def test_views_follow_the_left_handed_frame(backend):
    world, meshes = red_boxes(thing("mark", 30, 32, size=(2, 2, 2)))
    images = np.asarray(
        render(world, fit_cameras((0, 0, 0), (40, 40, 2), SIZE), meshes, size=SIZE, backend=backend)
    )
    on_the_right = {
        name: red_pixels(image)[:, 1].mean() > SIZE[0] / 2
        for name, image in zip(VIEWS, images, strict=True)
    }
    assert on_the_right == {"front": True, "back": False, "left": True, "right": False, "top": True}
    assert red_pixels(images[4])[:, 0].mean() > SIZE[1] / 2  # +y is down in the top view
    assert len(red_pixels(images[0])) > len(red_pixels(images[1]))  # and nearer to the front camera


@backends
def test_positive_yaw_is_clockwise_from_above(backend):
    world, meshes = red_boxes(thing("beam", 20, 20, size=(20, 1, 1), yaw=30))
    top = np.asarray(
        render(world, fit_cameras((0, 0, 0), (40, 40, 2), SIZE), meshes, size=SIZE, backend=backend)
    )[4]
    rows, columns = red_pixels(top).T
    assert np.polyfit(columns, rows, 1)[0] == pytest.approx(np.tan(np.radians(30)), abs=0.03)


@backends
def test_an_open_mesh_shows_both_sides_at_its_true_size(backend):
    world, meshes = with_mesh(
        [[[-0.5, 0, 0], [0.5, 0, 0], [-0.5, 0, 1]]], thing("sail", 20, 20, size=(8, 0, 4))
    )
    pixels_per_metre = SIZE[0] * 31 / 36 / 10
    for side in (10, -10):
        image = np.asarray(
            render(
                world,
                cameras_at((20, 20 + side, 2), (20, 20, 2)),
                meshes,
                size=SIZE,
                backend=backend,
            )
        )[0]
        assert len(red_pixels(image)) == pytest.approx(16 * pixels_per_metre**2, rel=0.02)


@backends
def test_the_near_plane_cuts_a_triangle_that_passes_the_eye(backend):
    floor = [[[-0.5, -0.5, 0], [0.5, -0.5, 0], [0, 0.5, 0]]]
    world, meshes = with_mesh(floor, thing("floor", 20, 20, 5, size=(400, 400, 0)))
    image = np.asarray(
        render(world, cameras_at((20, 20, 5.02), (20, 0, 5.02)), meshes, size=SIZE, backend=backend)
    )[0]
    rows = red_pixels(image)[:, 0]
    # 2 cm below the eye, the floor is 0.1 m away at 0.2 focal lengths under the horizon.
    assert (rows.min(), rows.max()) == (45, int(44.5 + 0.2 * SIZE[0] * 31 / 36))
    assert len(rows) == SIZE[0] * (rows.max() - rows.min() + 1)


@backends
def test_far_flung_objects_leave_the_picture_alone(backend):
    world, meshes = red_boxes(thing("a", 20, 20), thing("b", 0, 0))
    cameras = fit_cameras((15, 15, 0), (25, 25, 2), SIZE)
    world.position[1] = (3e38, -3e38, 1e30)
    without = world.replace(active=world.active & (np.arange(world.capacity) == 0))
    np.testing.assert_array_equal(
        *(render(w, cameras, meshes, size=SIZE, backend=backend) for w in (world, without))
    )


@backends
@pytest.mark.integration
def test_a_batch_equals_its_worlds_drawn_alone(backend):
    cases = [generate_case(index) for index in range(3)]
    worlds = stack_worlds([case.world for case in cases])
    cameras = jax.tree.map(lambda *x: np.stack(x), *(case.cameras(SIZE) for case in cases))

    def draw_one(world, rig):
        return render(world, rig, cases[0].library.meshes, size=SIZE, backend=backend)

    batch = draw_one(worlds, cameras)
    np.testing.assert_array_equal(batch[2], draw_one(*take((worlds, cameras), 2)))
    np.testing.assert_array_equal(batch, jax.jit(jax.vmap(draw_one))(worlds, cameras))
    assert (np.asarray(batch[:, 0, 0, 0]) == SKY).all()


@needs_native
def test_reused_frames_are_drawn_over_in_place():
    worlds, cameras, meshes = painted_batch(2)
    first = render(worlds, cameras, meshes, size=SIZE, backend="native")
    address, swapped = first.unsafe_buffer_pointer(), take((worlds, cameras), np.array([1, 0]))
    expected = np.array(first)[::-1]
    second = render(*swapped, meshes, size=SIZE, backend="native", reuse=first)
    np.testing.assert_array_equal(second, expected)
    assert second.unsafe_buffer_pointer() == address


def test_a_scene_does_not_depend_on_the_size_of_its_batch():
    worlds, cameras, meshes = painted_batch(1)
    one, many = (
        take(scenes_of(*take((worlds, cameras), np.zeros(n, int)), meshes, 64, Look()), -1)
        for n in (1, 4096)
    )
    jax.tree.map(np.testing.assert_array_equal, one, many)


def test_fitted_cameras_show_the_whole_box_tightly():
    world, meshes = red_boxes(thing("block", 20, 20, size=(30, 12, 5)))
    for image in np.asarray(
        render(world, fit_cameras((5, 14, 0), (35, 26, 5), SIZE), meshes, size=SIZE)
    ):
        pixels = red_pixels(image)
        assert ((np.ptp(pixels, axis=0) + 1) / SIZE[::-1]).max() > 0.96
    wider = fit_cameras((4, 13, -1), (36, 27, 6), SIZE)
    for image in np.asarray(render(world, wider, meshes, size=SIZE)):
        assert (red_pixels(image).min(0) > 0).all()


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="a GPU has its own default")
def test_without_the_native_build_it_says_so_once(monkeypatch, caplog, untried_backends):
    monkeypatch.setattr(native_call, "available", lambda: False)
    with caplog.at_level(logging.WARNING):
        assert [resolve_backend("auto") for _ in range(3)] == ["xla"] * 3
    assert caplog.text.count("uses the slower xla") == 1
    with pytest.raises(InputError, match="compiler"):
        resolve_backend("native")
