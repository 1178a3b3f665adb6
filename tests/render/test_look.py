from dataclasses import replace

import jax
import numpy as np
import pytest

from tests.helpers import case_of, thing
from tests.render.scenes import (
    SIZE,
    agreement,
    backends,
    cameras_at,
    needs_native,
    painted_batch,
    red_boxes,
    red_pixels,
    with_mesh,
)
from vwjax.render import Look, fit_cameras, render, render_layers
from vwjax.render.meshes import Mesh, Surface, mesh_table
from vwjax.render.scene import GROUND, SHADOW

UNLIT = Look(sun=False, sky_light=False)
WALL = np.array(
    [[[-0.5, 0, 0], [0.5, 0, 0], [0.5, 0, 1]], [[-0.5, 0, 0], [0.5, 0, 1], [-0.5, 0, 1]]]
)
FROM_THE_FRONT = cameras_at((20, 30, 2), (20, 20, 2))
SWITCHES = [name for name in vars(Look()) if name != "levels_of_detail"]


def wall_of(mesh):
    return (
        with_mesh(WALL, thing("wall", 20, 20, size=(4, 0, 4)))[0],
        FROM_THE_FRONT,
        mesh_table([mesh]),
    )


@pytest.mark.parametrize("switch", SWITCHES)
def test_each_switch_changes_the_picture(switch):
    usual, switched = (
        render(*painted_batch(1), size=SIZE, look=look)
        for look in (Look(), Look(**{switch: not getattr(Look(), switch)}))
    )
    assert usual.shape == switched.shape
    assert agreement(usual, switched) < 0.999


@pytest.mark.integration
@needs_native
@pytest.mark.parametrize(
    "look",
    [
        Look(),
        Look(antialias=True, axes=True, grid=True, ids=True),
        Look(textures=False, vertex_colours=False, sun=False, sky_light=False, ground=False),
    ],
    ids=["usual", "all", "none"],
)
def test_the_back_ends_agree_on_every_layer(look):
    native, xla = (
        jax.device_get(render_layers(*painted_batch(1), size=SIZE, look=look, backend=backend))
        for backend in ("native", "xla")
    )
    assert agreement(native.colour, xla.colour) >= 0.995
    assert (native.instance == xla.instance).mean() >= 0.995
    assert np.isclose(native.depth, xla.depth, rtol=1e-3).mean() >= 0.995


@backends
def test_depth_is_metres_along_the_axis_and_ids_are_instances(backend):
    world, meshes = red_boxes(thing("far", 0, 0), thing("block", 20, 20, size=(4, 2, 4)))
    drawn = render_layers(world, FROM_THE_FRONT, meshes, size=SIZE, backend=backend)
    depth, instance = np.asarray(drawn.depth[0]), np.asarray(drawn.instance[0])
    np.testing.assert_allclose(depth[instance == 2], 9, rtol=1e-4)
    assert (instance[0, 0], depth[0, 0], instance[45, 80], instance[-1, 0]) == (-1, np.inf, 2, 0)
    assert depth[-1, 0] == pytest.approx(2.01 * SIZE[0] * 31 / 36 / 44.5, rel=1e-3)


@backends
def test_a_floating_object_has_left_its_shadow(backend):
    cameras, centres = fit_cameras((10, 10, 0), (30, 30, 2), SIZE), []
    for height in (0, 8):
        world, meshes = red_boxes(thing("block", 20, 20, height, size=(2, 2, 2)))
        top = np.asarray(render(world, cameras, meshes, size=SIZE, backend=backend))[4]
        shadow = np.argwhere((top == SHADOW).all(-1))
        centres.append(np.abs(shadow[:, None] - red_pixels(top)).max(-1).min())
    assert centres[0] == 1
    assert centres[1] > 5


@backends
def test_a_shadow_falls_on_flat_terrain_as_it_does_on_the_ground(backend):
    cameras, post = fit_cameras((10, 10, 0), (30, 30, 2), SIZE), thing("a", 20, 20, size=(2, 2, 5))
    sand = thing("sand", 20, 20, size=(20, 20, 0.03))
    bare, covered, plain = (
        np.asarray(render(world, cameras, meshes, size=SIZE, backend=backend), int)
        for world, meshes in (red_boxes(post), red_boxes(sand, post), red_boxes(sand))
    )
    shadowed = (bare == SHADOW).all(-1)
    assert shadowed.sum() > 100
    np.testing.assert_array_equal(covered[shadowed], (plain - plain // 4)[shadowed])
    np.testing.assert_array_equal(*(each[(bare == GROUND).all(-1)] for each in (covered, plain)))


@backends
def test_a_texture_is_upright_and_unmirrored_from_the_front(backend):
    image = np.array([[[250, 0, 0], [0, 250, 0]], [[0, 0, 250], [250, 250, 0]]], np.uint8)
    plain = Surface.plain(WALL, np.full((2, 3), 255))
    surface = replace(plain, uv=WALL[..., ::2] * (1, -1) + (0.5, 1), texture=np.zeros(2, int))
    front = render(*wall_of(Mesh((surface,), (image,))), size=SIZE, look=UNLIT, backend=backend)[0]
    np.testing.assert_allclose(np.asarray(front)[np.ix_([30, 60], [65, 95])], image * 0.88, atol=1)


@backends
def test_vertex_colours_blend_across_a_face(backend):
    surface = replace(Surface.plain(WALL, np.zeros((2, 3))), colours=WALL[..., [2, 2, 2]] * 250)
    front = render(*wall_of(Mesh((surface,))), size=SIZE, look=UNLIT, backend=backend)[0]
    heights = 0.5 - (np.arange(20, 70) - 44.5) / (SIZE[0] * 31 / 36 / 10) / 4
    np.testing.assert_allclose(np.asarray(front)[20:70, 80, 0], heights * 250 * 0.88, atol=1)


def test_the_level_of_detail_follows_the_size_on_screen():
    fine, coarse = (
        Surface.plain(np.tile(WALL, (copies, 1, 1)), np.tile(colour, (2 * copies, 1)))
        for copies, colour in ((500, (255, 0, 0)), (50, (0, 0, 255)))
    )
    scene = wall_of(Mesh((fine, coarse)))

    def is_fine(size, **look):
        return len(red_pixels(np.asarray(render(*scene, size=size, look=Look(**look)))[0])) > 0

    assert is_fine(SIZE)
    assert not is_fine((16, 9))
    assert is_fine((16, 9), levels_of_detail=False)


def test_grid_lines_are_a_metre_apart():
    world, meshes = red_boxes(thing("far", 0, 0))
    above = cameras_at((20.5, 20.5, 13.768), (20.5, 20.5, 0))  # 10 pixels a metre
    row = np.asarray(render(world, above, meshes, size=SIZE, look=Look(grid=True)))[0, 45]
    assert np.flatnonzero(row[:, 1] < GROUND[1] - 10).tolist() == [
        column for line in range(5, 160, 10) for column in (line - 1, line)
    ]


def test_only_a_visible_object_is_labelled():
    hidden = thing("pebble", 20, 10, size=(1, 1, 1))
    world, meshes = red_boxes(thing("block", 20, 20, size=(4, 2, 4)), hidden)
    plain, labelled = (
        np.asarray(render(world, FROM_THE_FRONT, meshes, size=SIZE, look=Look(ids=ids)))[0]
        for ids in (False, True)
    )
    label = labelled[(plain != labelled).any(-1)].reshape(7, 5, 3)[1:-1, 1:-1, 0] // 255
    assert label.tolist() == [[0, 1, 0], [1, 1, 0], [0, 1, 0], [0, 1, 0], [1, 1, 1]]


def test_an_object_without_an_id_is_drawn_as_the_asset_of_its_name():
    named, with_id = (case_of([thing("pine", 5, 5, typeId=each)]) for each in (None, "pine-01"))
    np.testing.assert_array_equal(
        *(render(c.world, c.cameras(SIZE), c.library.meshes, size=SIZE) for c in (named, with_id))
    )
