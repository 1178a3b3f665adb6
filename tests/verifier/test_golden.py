import pytest

from tests.helpers import STRICT, VWE, json_lines, shared
from vwjax.data import builtin_library
from vwjax.evaluation.result_folders import read_results
from vwjax.scoring.score_files import score_results


def scored(name, rules):
    path = shared(f"golden/{name}.jsonl")
    records = score_results(read_results(path, builtin_library()), rules)
    return list(zip(json_lines(path.read_text("utf-8")), records, strict=True))


@pytest.mark.parametrize(("name", "count"), [("verified", 300), ("physical", 296)])
def test_vwe_gives_every_expected_value(name, count):
    pairs = scored(name, VWE)
    assert len(pairs) == count
    for case, record in pairs:
        assert {key: record[key] for key in case["expected"]} == case["expected"], case["id"]


def test_strict_rewards_honest_edits_and_no_cheat():
    rewards = {}
    for case, record in scored("verified", STRICT):
        rewards.setdefault(case["kind"], set()).add(record.get("total_reward"))
    assert [kind for kind, found in rewards.items() if None in found] == ["unknown_type"]
    for kind in ("perfect", "perfect_reordered", "move_and_rotate"):
        assert rewards[kind] == {1}
    for kind in (
        "noop",
        "duplicate_instead_of_move",
        "add_by_nudge",
        "scatter_edit",
        "resize_bystander",
    ):
        assert rewards[kind] == {0}
