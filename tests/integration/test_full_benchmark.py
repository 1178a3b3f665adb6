"""The built-in benchmark at its full size."""

import json
import os
import subprocess
import sys

import pytest
from scipy.stats import binomtest

from tests.data import benchmark_checks as checks
from vwjax.data import open_dataset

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
    assert (stats["assets"], stats["worlds"], tuple(stats["queries"].values())) == (
        2616,
        323,
        PAPER,
    )
    assert (len(stats["size_classes"]), stats["worlds_shared_between_splits"]) == (4, 0)
    assert len({world.theme for world in full.worlds.values()}) >= 10
    checks.assert_worlds_pass_strict(full)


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


def test_other_processes_build_the_same_bytes(dataset, tmp_path):
    vwjax("data", "build", "--out", tmp_path / "again", "--scale", "0.05", PYTHONHASHSEED="7")
    assert checks.files_of(tmp_path / "again") == checks.files_of(dataset.folder)
