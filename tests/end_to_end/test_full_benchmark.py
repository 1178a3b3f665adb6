"""The built-in benchmark at its full size."""

import json
import os
import subprocess
import sys
from collections import Counter

import pytest
from scipy.stats import binomtest

from tests.data import benchmark_checks as checks
from vwjax.agent.policies.blind import BLIND_SCRIPTS
from vwjax.data import open_dataset
from vwjax.data.building.on_demand import benchmark_case

pytestmark = pytest.mark.integration

PAPER = (322, 620, 302, 120, 1710, 1462, 553, 757, 505, 477)


def vwjax(*arguments, **environment):
    command = [sys.executable, "-m", "vwjax", *map(str, arguments)]
    return subprocess.run(
        command, env=os.environ | environment, check=True, stdout=subprocess.PIPE
    ).stdout


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    vwjax("data", "build", "--out", folder := tmp_path_factory.mktemp("full"))
    opened = open_dataset(folder)
    opened.library.read_small_meshes()
    return opened


def test_it_has_the_papers_size_and_its_worlds_pass_strict(full):
    stats = json.loads(vwjax("data", "stats", full.name, "--json"))
    papers = [q["query_type"] for s in ("sft", "rl", "test") for q in full.queries(s).values()]
    assert tuple(map(papers.count, stats["queries"])) == (*PAPER, 500)
    worlds = Counter(world.split for world in full.worlds.values())
    assert (stats["assets"], worlds["sft"] + worlds["rl"] + worlds["test"]) == (2616, 323)
    assert (len(stats["size_classes"]), stats["worlds_shared_between_splits"]) == (4, 0)
    assert len({world.theme for world in full.worlds.values()}) >= 10
    checks.assert_worlds_pass_strict(full)


def test_the_large_test_split_has_enough_small_precise_edits_of_every_kind(full):
    cases = list(full.cases("test-large"))
    precise = [case for case in cases if case.route == "verified"]
    assert len(cases) >= 2000 and len(precise) >= 1000
    assert len({case.seed_world for case in precise}) >= 60
    small = [case.query["referents"] for case in precise if case.world.active.sum() <= 32]
    assert len(small) >= 500 and set(map(len, small)) == {1, 2, 3, 4}
    assert len({kind for kinds in small for kind in kinds}) == 9


def test_no_request_blind_script_gets_full_marks_on_over_5_percent_of_a_type(full):
    """A precise edit has one answer, and a construction needs a whole place, so only open-ended
    refinements can reward a habit."""
    cases = [case for case in checks.rewarded_cases(full, "val") if case.route == "refine"]
    for script in BLIND_SCRIPTS:
        shares = checks.full_marks(cases, script)
        assert max(shares.values()) <= 0.05, (script, shares)


def test_every_precise_edit_has_one_reading_and_a_blind_policy_is_at_chance(full):
    queries = ((s, key, query) for s in full.splits for key, query in full.queries(s).items())
    cases = [full.case(split, key) for split, key, query in queries if "referents" in query]
    for case in cases:
        checks.assert_words_pick_out_the_subject(case)
    checks.assert_oracle_scores_1_and_idling_0(cases)
    ranks = [checks.rank_of_sight_subject(c) for c in cases if "sight" in c.query["referents"]]
    for twins in (2, 3):
        own = [rank for rank, count in ranks if count == twins]
        assert binomtest(own.count(0), len(own), 1 / twins).pvalue > 0.001


def test_a_case_that_is_written_on_demand_is_the_stored_one(full):
    ids = list(full.queries("test"))
    for index in (len(ids) - 1, *range(20)):
        fresh, stored = benchmark_case("test", index), full.case("test", ids[index])
        assert json.dumps([fresh.id, fresh.query, fresh.source]) == json.dumps(
            [stored.id, stored.query, stored.source]
        )
        assert fresh.solution == stored.solution


def test_other_processes_build_the_same_bytes(dataset, tmp_path):
    vwjax("data", "build", "--out", tmp_path / "again", "--scale", "0.05", PYTHONHASHSEED="7")
    assert checks.files_of(tmp_path / "again") == checks.files_of(dataset.folder)
