import pytest

from tests.helpers import STRICT, add, delete, move, query_of, rotate, score, thing
from vwjax.verifier import StrictRules


def tree(x, y=0, **extra):
    return thing("tree", x, y, **extra)


def without_id(element):
    return {key: value for key, value in element.items() if key != "typeId"}


HONEST = {
    "overlapping targets": ([], [tree(5.6), tree(4.1)], [add("tree", 5, 0), add("tree", 6.5, 0)]),
    "three of a kind": ([], [tree(5), tree(5.5), tree(4.5)], [add("tree", 5, 0, count=3)]),
    "one of two twins": ([tree(0), tree(0, size=(2, 2, 2))], [tree(0)], [delete("tree", 0, 0)]),
    "into a deleted twin's place": (
        [tree(0), tree(7)],
        [tree(7)],
        [delete("tree", 7, 0), move("tree", (0, 0), (7, 0))],
    ),
    "a chain of twins": (
        [tree(0), tree(5), tree(10)],
        [tree(5), tree(10), tree(15)],
        [move("tree", (x, 0), (x + 5, 0)) for x in (0, 5, 10)],
    ),
    "an add where a twin stood": (
        [tree(0)],
        [tree(0), tree(7)],
        [add("tree", 0, 0), move("tree", (0, 0), (7, 0))],
    ),
    "a rotation stated at the destination": (
        [tree(0)],
        [tree(7, yaw=90)],
        [rotate("tree", 7, 0, 90), move("tree", (0, 0), (7, 0))],
    ),
    "an add with a rotation": (
        [],
        [tree(7, yaw=90)],
        [add("tree", 7, 0), rotate("tree", 7, 0, 90)],
    ),
    "a move that dropped the id": (
        [tree(0)],
        [without_id(tree(7))],
        [move("tree", (0, 0), (7, 0))],
    ),
    "a full turn on a bystander": (
        [tree(0), tree(3, yaw=-90)],
        [tree(3, yaw=270)],
        [delete("tree", 0, 0)],
    ),
    "a move of five centimetres": ([tree(0)], [tree(0.05)], [move("tree", (0, 0), (0.05, 0))]),
}


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_edit_gets_full_marks_and_doing_nothing_gets_none(name):
    before, after, criteria = HONEST[name]
    assert score(STRICT, before, after, criteria)["total_reward"] == 1
    assert score(STRICT, before, after[::-1], criteria[::-1])["total_reward"] == 1
    assert score(STRICT, before, before, criteria)["total_reward"] == 0


def test_a_wrong_attempt_fails_its_criterion_and_keeps_the_others():
    criteria = [move("tree", (10, 0), (17, 0)), delete("rock", 5, 5)]
    record = score(STRICT, [tree(10), thing("rock", 5, 5)], [tree(3)], criteria)
    assert (record["criteria_pass"], record["total_reward"]) == ([False, True], 0.5)


def test_the_objects_out_of_scope_are_named():
    before, after = [tree(0), thing("rock", 5, 5)], [thing("bush", 9, 9)]
    assert score(STRICT, before, after, [delete("tree", 0, 0)])["faults"] == {
        "illegally_removed": [{"name": "rock", "pos": [5, 5, 0]}],
        "illegally_added": [{"name": "bush", "pos": [9, 9, 0]}],
    }
    assert (
        score(StrictRules(check_scope=False), before, after, [delete("tree", 0, 0)])["total_reward"]
        == 1
    )


def test_a_whitelist_says_which_asset_a_name_stands_for():
    options = {"criteria": [add("tree", 0, 0)], "components": {"tree": {"typeId": "00042"}}}
    assert score(STRICT, [], [tree(0, typeId=42)], **options)["total_reward"] == 1
    assert score(STRICT, [], [tree(0, typeId="00043")], **options)["total_reward"] == 0


def test_physical_faults_are_reported_and_leave_the_reward():
    before = [tree(0, size=(4, 4, 4)), thing("house", 7, 0, size=(4, 4, 4))]
    record = score(
        STRICT, before, [tree(7, size=(4, 4, 4)), before[1]], [move("tree", (0, 0), (7, 0))]
    )
    assert (record["total_reward"], record["collision_pass"]) == (1, False)
    assert {each["name"] for each in record["faults"]["colliding"]} == {"tree", "house"}


@pytest.mark.parametrize(("overlap", "collides"), [(1.5, True), (1.49, False)])
def test_the_papers_slack_and_volume(overlap, collides):
    size = (8, 2.5, 5.5)  # beyond the slack, 1 m of overlap is 1 x 2 x 5 m
    pair = [thing("a", 10, 10, size=size), thing("b", 18 - overlap, 10, size=size)]
    assert score(STRICT, [], pair)["collision_pass"] is not collides


@pytest.mark.parametrize(("shift", "collides"), [(0.49, True), (0.5, False)])
def test_sharing_over_half_of_the_larger_box(shift, collides):
    assert score(STRICT, [], [tree(5), tree(5 + shift)])["collision_pass"] is not collides


@pytest.mark.parametrize(("z", "held"), [(0.25, True), (0.26, False), (-1, True), (-9, False)])
def test_the_gap_to_the_ground(z, held):
    assert score(STRICT, [], [thing("tree", 5, 5, z)])["height_pass"] is held


def test_support_follows_a_stack_in_any_order():
    stack = [thing("crate", 5, 5, 2.2 * level) for level in (3, 1, 2, 0)]
    assert score(STRICT, [], stack)["height_counts"]["supported"] == 3
    assert score(STRICT, [], stack[:3])["height_counts"]["flagged"] == 3


def test_construction_draws_extend_at_twice_its_size():
    stack = [thing("crate", 5, 5, size=(1, 1, 1)), thing("cup", 5, 5, 2)]
    assert score(STRICT, [], stack, query={"task_setting": "generate"})["height_pass"]
    assert not score(STRICT, [], stack, query=query_of(None))["height_pass"]


def test_turning_an_object_does_not_make_its_old_faults_the_agents():
    before = [thing("a", 5, 5, 9, size=(5, 5, 5)), thing("b", 5, 5, 9, size=(5, 5, 5))]
    assert score(STRICT, before, [before[0] | {"rotate": [0, 0, 30]}, before[1]])["faults"] == {}
    moved = score(STRICT, before, [before[0] | {"pos": [5.5, 5, 9]}, before[1]])
    assert set(moved["faults"]) == {"colliding", "unsupported"}


def test_exemptions_come_from_the_assets_category():
    cloud = thing("anything", 5, 5, 30, typeId="cloud-01")
    assert score(STRICT, [], [cloud, cloud])["faults"] == {}
    assert not score(STRICT, [], [cloud | {"name": "cloud", "typeId": "unknown"}])["height_pass"]
    assert not score(STRICT, [], [cloud, thing("cup", 5, 5, 32)])["height_pass"]
    drawn_as_tower = {"components": {"anything": {"typeId": "tower-01"}}}
    assert not score(STRICT, [], [cloud], **drawn_as_tower)["height_pass"]


def test_thresholds_are_parameters():
    assert score(StrictRules(support_gap=1.0), [], [thing("tree", 5, 5, 0.9)])["height_pass"]


@pytest.mark.parametrize(("z", "is_seen"), [(-0.9, True), (-1.1, False), (-50, False)])
def test_an_add_that_is_over_half_buried_is_a_height_fault_and_earns_nothing(z, is_seen):
    found = score(STRICT, [], [tree(5, z=z)], [add("tree", 5, 0, radius=99)])
    assert (found["total_reward"], found["height_pass"]) == (is_seen, is_seen)


def test_an_object_that_was_buried_already_is_no_fault_of_the_agents():
    assert score(STRICT, [tree(5, z=-9)], [tree(5, z=-9), tree(9)])["height_pass"]
