import numpy as np
import pytest

from tests.render.scenes import needs_native, painted_batch
from vwjax.render import Film, Look, render
from vwjax.sim import Edit
from vwjax.sim.edits import step_batch
from vwjax.sim.world import take

SIZE = (150, 85)


def random_turn(worlds, index, random):
    chosen = int(random.choice(np.asarray(worlds.instance_id[index])))
    reach = random.choice([0.01, 3, 25])  # 25 m can put it behind a camera or across its near plane
    edits = [
        Edit.translate(chosen, random.normal(size=3) * reach),
        Edit.rotate(chosen, random.uniform(0, 360)),
        Edit.delete(chosen),
        Edit.add(random.integers(40), random.uniform(0, 15, 3), random.uniform(0.1, reach + 1, 3)),
    ]
    return [edits[number] for number in random.choice(4, random.integers(3))]


@pytest.mark.parametrize(
    ("backend", "look", "count", "turns"),
    [
        pytest.param("native", Look(), 32, 12, marks=needs_native),
        pytest.param("native", Look(antialias=True, ids=True), 2, 3, marks=needs_native),
        ("xla", Look(), 2, 3),
    ],
)
def test_every_turn_is_byte_for_byte_a_full_draw(backend, look, count, turns):
    random, options = np.random.default_rng(0), {"size": SIZE, "look": look, "backend": backend}
    worlds, cameras, meshes = painted_batch(count, size=SIZE)
    film, expected = Film(worlds, cameras, meshes, **options), []
    for _ in range(turns):
        expected.append(np.asarray(render(worlds, cameras, meshes, **options)))
        edits = Edit.stack([random_turn(worlds, index, random) for index in range(count)], 2)
        worlds, _ = step_batch(worlds, edits)
        film.advance(worlds)
    assert (expected[0] != expected[-1]).any()
    for turn, frames in enumerate(expected):
        np.testing.assert_array_equal([film.frames(i, turn) for i in range(count)], frames)


@needs_native
def test_an_edit_stores_little_and_an_unchanged_copy_nothing():
    worlds, cameras, meshes = painted_batch(1, objects=64, size=SIZE)
    film = Film(worlds, cameras, meshes, size=SIZE, backend="native", copies=[0, 0])
    first, address = film.frames(0), film._latest.unsafe_buffer_pointer()
    edits = Edit.stack([[Edit.translate(worlds.instance_id[0, 0], (1, 0, 0))], []])
    film.advance(step_batch(take(worlds, np.zeros(2, int)), edits)[0])
    assert film._latest.unsafe_buffer_pointer() == address
    assert not film._undo[0].rectangles[1].any()
    assert 0 < film._undo[0].pixels.size < first.size / 10
    assert (film.frames(0) != first).any()
    np.testing.assert_array_equal(film.frames(1), first)
    with pytest.raises(IndexError):
        film.frames(0, 2)
