"""The built-in benchmark at its full size."""

import json
import os
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from scipy.stats import binomtest

from tests.data import benchmark_checks as checks
from vwjax.data import open_dataset
from vwjax.data.building.hard_split import hard_count
from vwjax.data.building.split_writer import _quotas
from vwjax.data.queries import type_of
from vwjax.data.query_types import HARD_TYPES, QUERY_TYPES, TYPE_NAMES
from vwjax.data.sources.unbuilt import UnbuiltBenchmark

pytestmark = pytest.mark.integration

PAPER = (322, 620, 302, 120, 1710, 1462, 553, 757, 505, 477)


def vwjax(*arguments, **environment):
    command = [sys.executable, "-m", "vwjax", *map(str, arguments)]
    return subprocess.run(
        command, env=os.environ | environment, check=True, stdout=subprocess.PIPE
    ).stdout


def fewer_in_sft(split, scale):
    return _quotas(split, scale / 5 if split == "sft" else scale)


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    """The benchmark as its first use builds it. Of the two slowest splits, sft has a fifth of its
    queries and hard a tenth, since the rest takes minutes more."""
    cache = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("platformdirs.user_cache_path", lambda *_, **__: cache)
        patch.setattr("vwjax.data.building.hard_split._QUERIES_A_TYPE", 20)
        patch.setattr("vwjax.data.building.split_writer._quotas", fewer_in_sft)
        opened = open_dataset("builtin")
        recorded = opened._digests("data")
        assert "hard" in opened.splits and not (opened.folder / "hard.jsonl").exists()
        assert opened.queries("hard") and recorded.items() < opened._digests("data").items()
    opened.library.read_small_meshes()
    return opened


def test_it_has_the_papers_size_and_its_worlds_pass_strict(full):
    stats, papers = json.loads(vwjax("data", "stats", full.name, "--json")), ("sft", "rl", "test")
    for split in papers:
        kinds = Counter(query["query_type"] for query in full.queries(split).values())
        assert kinds == fewer_in_sft(split, 1)
    planned = [sum(_quotas(split, 1)[kind] for split in papers) for kind in QUERY_TYPES]
    assert planned == [*PAPER, 500]
    worlds = sum(world.split in papers for world in full.worlds.values())
    assert (stats["assets"], worlds) == (2616, 323)
    assert (len(stats["size_classes"]), stats["worlds_shared_between_splits"]) == (4, 0)
    assert len({world.theme for world in full.worlds.values()}) >= 10
    checks.assert_worlds_pass_strict(full)


def test_the_large_test_split_has_enough_small_precise_edits_of_every_kind(full):
    queries = full.queries("test-large")
    precise = [full.case("test-large", key) for key in queries if "referents" in queries[key]]
    assert len(precise) == 2000 and len({case.seed_world for case in precise}) >= 60
    small = [case.query["referents"] for case in precise if case.world.active.sum() <= 32]
    assert len(small) >= 500 and set(map(len, small)) == {1, 2, 3, 4}
    assert len({kind for kinds in small for kind in kinds}) == 9


def test_a_short_search_finds_no_blind_answer_that_pays(full, tmp_path):
    flags = ("--rounds", 4, "--cases", 90, "--max-objects", 64, "--json", "--out", tmp_path)
    found = json.loads(vwjax("audit", full.name, *flags))["by_type"]
    assert list(found) == list(TYPE_NAMES) and {each["oracle"] for each in found.values()} == {1}
    # These splits have few constructions, so one lucky case moves their means a long way.
    assert max(e["blind"] for e in found.values() if e["blind_cases"] >= 50) <= 0.15
    assert max(each["blind"] for each in found.values()) <= 0.3
    assert np.mean([found[kind]["blind"] for kind in HARD_TYPES]) <= 0.1
    spoilt = (
        found[kind][way]
        for kind in list(QUERY_TYPES)[:4]
        for way in ("smallest", "hidden", "stacked")
    )
    assert max(spoilt) <= 0.15


def test_every_precise_edit_has_one_reading_and_a_blind_policy_is_at_chance(full):
    queries = ((s, key, query) for s in full.splits for key, query in full.queries(s).items())
    cases = [
        full.case(split, key) for split, key, query in queries if type_of(query) == "precise_edit"
    ]
    for case in cases:
        checks.assert_words_pick_out_the_subject(case)
    checks.assert_oracle_scores_1_and_idling_0(cases)
    ranks = [checks.rank_of_sight_subject(c) for c in cases if "sight" in c.query["referents"]]
    for twins in (2, 3):
        own = [rank for rank, count in ranks if count == twins]
        assert binomtest(own.count(0), len(own), 1 / twins).pvalue > 0.001


def test_the_hard_split_is_balanced_and_its_unseen_assets_are_not_in_training(full):
    queries = full.queries("hard").values()
    cells = Counter((each["query_type"], each["level"], each["assets"]) for each in queries)
    assert (hard_count(1), len(cells), set(cells.values())) == (1200, 60, {2})
    trained = [world for world in full.worlds.values() if world.split in ("sft", "rl")]
    assert not full.held_out_assets & {key for world in trained for key in world.offers.values()}
    checks.assert_oracle_scores_1_and_idling_0(list(full.cases("hard")))


def test_the_oracle_rebuilds_worlds_without_a_collision(full):
    queries = full.queries("val").items()
    ids = [key for key, query in queries if type_of(query) == "reconstruction"]
    checks.assert_oracle_scores_1_and_idling_0([full.case("val", key) for key in ids])


def test_a_case_that_is_written_on_demand_is_the_stored_one(full):
    ids = list(full.queries("test"))
    for index in (len(ids) - 1, *range(20)):
        fresh, stored = UnbuiltBenchmark().case("test", index), full.case("test", ids[index])
        assert json.dumps([fresh.id, fresh.query, fresh.source]) == json.dumps(
            [stored.id, stored.query, stored.source]
        )
        assert fresh.solution == stored.solution


def test_other_processes_build_the_same_bytes(dataset, tmp_path):
    vwjax("data", "build", "--out", tmp_path / "again", "--scale", "0.05", PYTHONHASHSEED="7")
    assert checks.files_of(tmp_path / "again") == checks.files_of(dataset.folder)
