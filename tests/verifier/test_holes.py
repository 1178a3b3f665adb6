"""The twelve holes in the released scorer: `vwe` keeps each one, and `strict` closes it."""

import pytest

from tests.helpers import STRICT, VWE, add, delete, move, rotate, scatter, score, thing
from vwjax import InputError

TREE, ROCK = thing("tree", 0, 0), thing("rock", 20, 20)
TO_SEVEN = [move("tree", (0, 0), (7, 0))]
MOVED = thing("tree", 7, 0)
HOUSE = thing("house", 10, 10, size=(6, 6, 6))
TOWER, LAMP = thing("tower", 5, 5, size=(2, 2, 8)), thing("lamp", 5, 5, 8)

REWARD_HOLES = {
    "1 a copy is no move": ([TREE], [TREE, MOVED], TO_SEVEN, 1, 0),
    "1 a namesake at the target is no move": ([TREE, thing("tree", 7.2, 0)],) * 2
    + (TO_SEVEN, 1, 0),
    "1 a target within tolerance still needs a move": (
        [TREE],
        [TREE],
        [move("tree", (0, 0), (0.3, 0))],
        1,
        0,
    ),
    "2 a nudge is no add": ([TREE], [thing("tree", 0.01, 0)], [add("tree", 0, 0)], 1, 0),
    "3 a count needs that many": ([], [TREE], [add("tree", 0, 0, count=3)], 1, 0),
    "3 two criteria need two objects": (
        [],
        [TREE],
        [add("tree", 0, 0), add("tree", 0.5, 0)],
        1,
        0.5,
    ),
    "3 a moved object is no add": ([TREE], [MOVED], [*TO_SEVEN, add("tree", 7, 0)], 1, 0.5),
    "5 scatters are kept": ([TREE, scatter("grass")], [MOVED], TO_SEVEN, 1, 0),
    "5 scatters are unchanged": (
        [TREE, scatter("grass")],
        [MOVED, scatter("grass", num=1)],
        TO_SEVEN,
        1,
        0,
    ),
    "5 bystanders stay upright": (
        [TREE, ROCK],
        [MOVED, ROCK | {"rotate": [180, 0, 0]}],
        TO_SEVEN,
        1,
        0,
    ),
    "5 bystanders keep their size": (
        [TREE, ROCK],
        [MOVED, ROCK | {"Extend": [9, 9, 9]}],
        TO_SEVEN,
        1,
        0,
    ),
    "5 bystanders keep their asset": (
        [TREE, ROCK],
        [MOVED, ROCK | {"typeId": "other"}],
        TO_SEVEN,
        1,
        0,
    ),
    "5 the moved object keeps its size": ([TREE], [MOVED | {"Extend": [9, 9, 9]}], TO_SEVEN, 1, 0),
    "5 an add has the right asset": (
        [TREE],
        [TREE, MOVED | {"typeId": "other"}],
        [add("tree", 7, 0)],
        1,
        0,
    ),
    "6 move and rotate one object": (
        [TREE],
        [thing("tree", 7, 0, yaw=90)],
        [*TO_SEVEN, rotate("tree", 0, 0, 90)],
        0.5,
        1,
    ),
    "7 a decimal boundary passes": (
        [TREE],
        [thing("tree", 8.3, 0)],
        [move("tree", (0, 0), (7.8, 0))],
        0,
        1,
    ),
}


@pytest.mark.parametrize("hole", REWARD_HOLES)
def test_rewards(hole):
    before, after, criteria, released, strict = REWARD_HOLES[hole]
    assert score(VWE, before, after, criteria)["total_reward"] == released
    assert score(STRICT, before, after, criteria)["total_reward"] == strict


@pytest.mark.parametrize("rules", [VWE, STRICT])
@pytest.mark.parametrize("position", [[5], [5, 80, 9, 1]])
def test_4_a_position_needs_three_entries(rules, position):
    with pytest.raises(InputError, match=r"a/b\[0\]: pos: List should have at \w+ 3 items"):
        score(rules, [], [TREE | {"pos": position}], [add("tree", 5, 80)])


def coincident(size):
    return [thing("a", 10, 10, size=size), thing("b", 10, 10, size=size)]


def wall(x, y, yaw):
    return thing("wall", x, y, size=(20, 2, 6), yaw=yaw)


PILLARS = [thing("a", 5, 5, 50, size=(1, 1, 4)), thing("b", 8, 5, 50, size=(1, 1, 4))]
PHYSICAL_HOLES = {
    "8 small boxes collide": ([], coincident((1.99, 1.99, 4.99)), "collision_pass", True),
    "8 flat boxes collide": ([], coincident((20, 20, 0.99)), "collision_pass", True),
    "8 a negative size collides": ([], coincident((-6, 6, 6)), "collision_pass", True),
    "9 a name does not excuse floating": ([], [thing("火焰塔", 5, 5, 30)], "height_pass", True),
    "9 a name does not excuse overlap": (
        [HOUSE],
        [HOUSE, HOUSE | {"name": "火焰塔"}],
        "collision_pass",
        True,
    ),
    "10 an inherited collision is forgiven": (coincident((6, 6, 6)),) * 2
    + ("collision_pass", False),
    "11 support reaches the ground": ([], PILLARS, "height_pass", True),
    "11 a table holds a cup": (
        [],
        [thing("table", 5, 5, size=(2, 1, 1)), thing("cup", 5, 5, 1, size=(0.1,) * 3)],
        "height_pass",
        False,
    ),
    "11 a removed support is missed": ([TOWER, LAMP], [LAMP], "height_pass", True),
    "12 a wall turned into a house": ([HOUSE], [HOUSE, wall(10, 19, 90)], "collision_pass", True),
    "12 a wall turned clear of a house": (
        [HOUSE],
        [HOUSE, wall(19, 10, 90)],
        "collision_pass",
        False,
    ),
    "12 there is no ground out of bounds": ([], [thing("tree", 9999, 0)], "height_pass", True),
}


@pytest.mark.parametrize("hole", PHYSICAL_HOLES)
def test_physical_checks(hole):
    before, after, check, released = PHYSICAL_HOLES[hole]
    assert score(VWE, before, after)[check] is released
    assert score(STRICT, before, after)[check] is not released


def test_12_out_of_bounds_is_named():
    record = score(STRICT, [], [thing("tree", 9999, 0), thing("rock", 40, 0)])
    assert record["bounds_pass"] is False
    assert record["faults"] == {"out_of_bounds": [{"name": "tree", "pos": [9999, 0, 0]}]}


def test_deleting_one_of_two_twins_needs_the_right_count():
    assert score(STRICT, [TREE, TREE], [TREE], [delete("tree", 0, 0, count=2)])["total_reward"] == 0
