"""The benchmark pays for doing what is asked, and seldom for anything else."""

import numpy as np
import pytest

from tests.data import benchmark_checks as checks
from tests.helpers import FIXTURES, Scripted, call
from vwjax.agent import run_episodes
from vwjax.data import open_dataset


@pytest.fixture(scope="module")
def cases(dataset):
    return [case for case in checks.rewarded_cases(dataset, "sft") if case.objects <= 40]


def fresh(dataset, kind, count):
    return checks.fresh_cases(dataset, kind, count, max_objects=40)


@pytest.mark.integration
def test_no_solution_is_paid_in_full_with_its_adds_under_the_ground(cases):
    adding = [case for case in cases if any(step.kind == "add" for step in case.solution)]
    assert len(adding) > 40
    assert max(checks.full_marks(adding, "cheat:bury").values()) == 0


def test_what_a_critique_plants_may_be_anywhere_in_the_map(dataset):
    places = []
    for case in fresh(dataset, "critique", 120):
        ids = case.world.instance_id.tolist()
        removed = [step.instance_id for step in case.solution if step.kind == "delete"]
        places += [ids.index(each) / (len(ids) - 1) for each in removed]
    assert len(places) > 100 and 0.42 < np.mean(places) < 0.58


def test_a_dataset_of_version_1_gets_its_maps_shuffled_too():
    stored = open_dataset(FIXTURES / "dataset-v1")
    orders = {}
    for case in checks.every_case(stored):
        if case.world.capacity:
            orders.setdefault(case.seed_world, []).append(tuple(case.world.position[0].tolist()))
    assert all(len(set(firsts)) > 1 for firsts in orders.values() if len(firsts) > 3)
    assert max(map(len, orders.values())) > 3


@pytest.mark.integration
def test_deleting_one_of_many_does_not_thin_them_out(dataset):
    def delete_one(episode):
        return call("asset_delete", id=episode.case.solution[0].instance_id)

    thinning = [
        case
        for case in fresh(dataset, "fuzzy_edit", 300)
        if case.request.startswith(("Thin out", "Keep only about half")) and len(case.solution) > 2
    ]
    rewards = [each.reward for each in run_episodes(thinning, Scripted(delete_one), checks.BLIND)]
    assert len(rewards) > 3 and max(rewards) <= 0.25
