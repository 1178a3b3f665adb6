import numpy as np
import pytest

from vwjax import InputError
from vwjax.data import builtin_library, generate_case
from vwjax.sim import stack_worlds
from vwjax.verifier import stack_criteria, verify_batch


def layout(case):
    return case.world.position.tobytes() + case.world.name.tobytes()


def test_a_case_depends_only_on_its_split_seed_and_index():
    assert generate_case(5, seed=2).source == generate_case(5, seed=2).source
    assert generate_case(5, seed=2).request == generate_case(5, seed=2).request
    assert layout(generate_case(5, seed=2)) != layout(generate_case(5, seed=3))


def test_train_and_test_share_no_seed_world():
    layouts = [layout(generate_case(i, split=s)) for s in ("sft", "rl", "test") for i in range(400)]
    assert len(set(layouts)) == len(layouts)


def test_the_four_kinds_of_edit_come_in_turn():
    kinds = [generate_case(index).solution[0].kind for index in range(8)]
    assert kinds == ["add", "delete", "rotate", "translate"] * 2


def test_seed_worlds_pass_the_physical_checks():
    cases = [generate_case(index, objects=24) for index in range(32)]
    worlds = stack_worlds([case.world for case in cases])
    nothing = worlds.replace(active=np.zeros_like(worlds.active))
    verdicts = verify_batch(nothing, worlds, stack_criteria([case.criteria for case in cases]))
    assert verdicts.collision_pass.all()
    assert verdicts.height_pass.all()


def test_a_repeated_name_is_told_apart_by_its_place():
    case = generate_case(1, objects=40)
    x, y, _ = case.criteria.origin[0]
    assert f"at x {x:g}, y {y:g}" in case.request


def test_every_builtin_asset_has_a_mesh_and_a_size():
    assets = builtin_library().assets
    assert {"tree", "rock", "building", "prop"} <= {asset.category for asset in assets}
    assert all(asset.faces >= 12 and min(asset.size) > 0 for asset in assets)


def test_impossible_requests_are_refused():
    with pytest.raises(InputError, match="edits"):
        generate_case(0, objects=2, edits=3)
    with pytest.raises(InputError, match="split"):
        generate_case(0, split="train")
