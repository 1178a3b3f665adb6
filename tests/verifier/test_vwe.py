"""Released behaviour that the golden cases leave out, or that a bare clone should still test."""

import jax
import numpy as np

from tests.helpers import VWE, add, move, scatter, score, thing


def test_a_position_spelt_otherwise_is_not_preexisting():
    before = [thing("lamp", 2, 2, 9)]
    assert score(VWE, before, before)["height_counts"]["preexisting"] == 1
    assert score(VWE, before, [thing("lamp", 2.0, 2, 9)])["height_counts"]["flagged"] == 1


def test_a_position_spelt_otherwise_is_not_new():
    record = score(VWE, [thing("tree", 2, 2)], [thing("tree", 2.0, 2.0)], [add("tree", 2, 2)])
    assert record["total_reward"] == 0


def test_collisions_are_grouped_by_pairs_of_names():
    big, small = (3, 3, 3), (1, 1, 1)
    crowd = [thing("a", 5, 5, size=big), thing("b", 5, 5, size=big), thing("b", 5, 5, size=small)]
    record = score(VWE, [], crowd)
    assert (record["collision_count"], record["overlap_count"]) == (1, 2)


def test_a_tall_scatter_on_the_ground_is_listed_twice():
    counts = score(VWE, [], [scatter("reed", pos=[[0, 0, 0], [5, 5, 6]])])["height_counts"]
    assert (counts["ground"], counts["scatter_review"]) == (1, 1)


def test_unknown_criteria_stay_in_the_denominator_and_none_give_zero():
    tree = [thing("tree", 2, 2)]
    assert score(VWE, [], tree, [add("tree", 2, 2), {"type": "?"}, {}])["total_reward"] == 0.3333
    nothing_asked = score(VWE, [], tree, [])
    assert (nothing_asked["total_reward"], nothing_asked["scope_violation"]) == (0, False)


def test_distances_round_as_in_python():
    criteria = [move("tree", (4.45, 3.55), (6.45, 3.55), tolerance=1.0)]
    record = score(VWE, [thing("tree", 4.45, 3.55)], [thing("tree", 5.85, 4.35)], criteria)
    assert record["criteria_pass"] == [False]
    assert jax.numpy.asarray(np.float64(1)).dtype == np.float32  # float64 did not leak
