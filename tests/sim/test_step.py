from itertools import pairwise

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.helpers import case_of, scatter, thing
from vwjax.data import generate_case
from vwjax.sim import Edit, Status, reset, stack_worlds, step
from vwjax.sim.world import capacity_for, take

SIZE = (1.0, 2.0, 3.0)


@pytest.fixture
def world():
    case = case_of([thing("tree", 5, 5, yaw=350), thing("rock", 9, 2), scatter("grass")])
    return jax.tree.map(jnp.asarray, take(stack_worlds([case.world], room=5), 0))


def turn(*edits):
    return take(Edit.stack([edits]), 0)


def test_a_turn_applies_its_edits_in_order(world):
    edits = turn(
        Edit.translate(1, (1, -2, 0.5)),
        Edit.rotate(1, 30),
        Edit.delete(2),
        Edit.add(7, (3, 4, 0), SIZE, yaw=-90),
        Edit.translate(4, (1, 0, 0)),
    )
    after, statuses = jax.jit(step)(world, edits)
    assert statuses.tolist() == [Status.DONE] * 5
    assert after.instance_id[after.active].tolist() == [1, 4, 3]  # a slot is reused, an id never
    assert after.position[:2].tolist() == [[6, 3, 0.5], [4, 4, 0]]
    assert after.rotation[:2, 2].tolist() == [20, 270]
    assert after.size[1].tolist() == list(SIZE)
    assert after.order[1] > after.order[2]


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (Edit.delete(99), Status.UNKNOWN_ID),
        (Edit.delete(0), Status.UNKNOWN_ID),  # the id in empty slots
        (Edit.translate(3, (1, 0, 0)), Status.NOT_ALLOWED),
        (Edit.rotate(3, 10), Status.NOT_ALLOWED),
        (Edit.add(-1, (0, 0, 0), SIZE), Status.NOT_ALLOWED),
        (Edit.add(1, (0, 0, 0), (-1, 1, 1)), Status.NOT_ALLOWED),
        (Edit.translate(1, (np.nan, 0, 0)), Status.NOT_FINITE),
        (Edit.rotate(1, np.inf), Status.NOT_FINITE),
        (Edit.add(1, (0, 0, 0), (1, np.nan, 1)), Status.NOT_FINITE),
    ],
)
def test_a_failed_edit_changes_nothing(world, edit, expected):
    after, status = jax.jit(step)(world, edit)
    assert status == expected
    chex.assert_trees_all_equal(after, world)


def test_an_offset_that_takes_an_object_past_the_limit_is_refused(world):
    _, statuses = step(world, turn(*[Edit.translate(1, (9e11, 0, 0))] * 2))
    assert statuses.tolist() == [Status.DONE, Status.NOT_FINITE]


def test_a_full_world_refuses_adds_until_something_is_deleted(world):
    new = Edit.add(1, (0, 0, 0), SIZE)
    full, _ = step(world, turn(*[new] * 5))
    refused, status = step(full, new)
    assert status == Status.WORLD_FULL
    chex.assert_trees_all_equal(refused, full)
    assert step(full, turn(Edit.delete(3), new))[1].tolist() == [Status.DONE] * 2


def test_4096_worlds_step_with_one_trace_a_bucket():
    chex.clear_trace_counter()
    step_all = jax.jit(jax.vmap(chex.assert_max_traces(step, n=1)))
    for objects in (5, 7):
        seeds = stack_worlds([generate_case(i, objects=objects).world for i in range(8)], room=1)
        worlds = jax.vmap(reset, (0, None))(jax.random.split(jax.random.key(0), 4096), seeds)
        assert len(np.unique(worlds.position.reshape(4096, -1), axis=0)) == 8
        start = worlds.position[:, 0, 0]
        for _ in range(3):
            edits = jax.vmap(lambda target: Edit.translate(target, (1, 0, 0)))(
                worlds.instance_id[:, 0]
            )
            worlds, statuses = step_all(worlds, edits)
        assert (statuses == Status.DONE).all()
        assert (worlds.position[:, 0, 0] == start + 3).all()


def test_step_scans_over_turns(world):
    after, statuses = jax.lax.scan(
        step, world, Edit.stack([[Edit.rotate(2, 10)] * 2, [Edit.delete(1)]])
    )
    assert statuses.shape == (2, 2)
    assert (after.rotation[1, 2], after.active.sum()) == (20, 2)


def test_buckets_hold_their_objects_and_grow_by_at_most_half():
    assert all(capacity_for(count) >= count for count in range(5000))
    buckets = sorted({capacity_for(count) for count in range(5000)})
    assert max(larger / smaller for smaller, larger in pairwise(buckets)) <= 1.5


def test_a_batch_given_for_one_world_is_refused_with_a_hint():
    worlds = stack_worlds([generate_case(index).world for index in range(2)])
    with pytest.raises(AssertionError, match="Pass one world"):
        step(worlds, Edit.delete(1))
