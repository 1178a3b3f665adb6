import numpy as np
import pytest
from scipy.stats import binomtest

from tests.helpers import Scripted, add, call, case_of, delete, move, rotate, thing
from vwjax.agent import EpisodeSettings, run_episodes
from vwjax.scoring import statistics
from vwjax.scoring.assessment import assess
from vwjax.scoring.result import Result
from vwjax.scoring.summary import summarise

THINGS = [thing("oak", 5, 5, yaw=0), thing("oak", 15, 5, yaw=0), thing("well", 25, 25, yaw=0)]
MOVE, TURN, DELETE = move("oak", (5, 5), (5, 12)), rotate("oak", 5, 5, 30), delete("oak", 5, 5)


def shift(instance, **offset):
    return call("asset_translate", id=instance, **offset)


FAILURES = [
    ([MOVE], shift(1, dy=7), []),
    ([MOVE], shift(1, dy=-7), ["reversed_direction"]),
    ([MOVE], shift(1, dx=7), ["wrong_axis"]),
    ([MOVE], shift(1, dy=3), ["wrong_distance"]),
    ([MOVE], shift(2, dy=7), ["wrong_object"]),
    ([MOVE], shift(1, dy=7) + call("asset_delete", id=3), ["over_editing"]),
    ([MOVE], shift(1, dy=-7) + shift(3, dx=1), ["reversed_direction", "over_editing"]),
    ([MOVE], shift(9, dy=7), ["no_action"]),
    ([MOVE, delete("well", 25, 25)], shift(1, dy=7), ["no_action"]),
    ([TURN], call("asset_rotate", id=1, degrees=-30), ["reversed_direction"]),
    ([TURN], call("asset_rotate", id=1, degrees=60), ["wrong_distance"]),
    ([DELETE], call("asset_delete", id=2), ["wrong_object"]),
    ([add("well", 9, 9)], call("asset_add", asset="well", x=19, y=9), ["wrong_distance"]),
    ([add("well", 9, 9)], call("asset_add", asset="oak", x=9, y=9), ["wrong_object"]),
]


def test_failure_modes_are_found_by_geometry():
    offers = {name: {"typeId": f"id-{name}", "box": [100, 100, 200]} for name in ("oak", "well")}
    replies = {case_of(THINGS, criteria, offers): reply for criteria, reply, _ in FAILURES}
    policy = Scripted(lambda episode: replies[episode.case])
    episodes = run_episodes(list(replies), policy, EpisodeSettings(width=8, height=8, room=2))
    found = [result.failures for result in assess(episodes, None, both_rules=False)]
    assert found == [modes for *_, modes in FAILURES]


def test_a_summary_weighs_cases_alike_and_leaves_unknowns_out():
    def result(case_id, route, reward=None, **more):
        kind = "precise_edit" if route == "verified" else "distractor"
        rewards = {} if reward is None else {"vwe": reward}
        return Result(id=case_id, type=kind, route=route, rewards=rewards, **more)

    results = [
        result("a", "verified", 1),
        result("a", "verified", 0.5),
        result("b", "generate", 0.16, capabilities={"ecology": False}),
        result("b", "generate", unknown="timed out"),
        result("c", "generate", constraints=0.5),
    ]
    found = summarise(results, ["vwe"])
    assert (found["cases"], found["scored"], found["unknown"], found["left_out"]) == (3, 2, 1, 1)
    assert (found["pass_at_1"], found["perfect"], found["pass_at_k"]) == (
        0.375,
        0.25,
        {"1": 0.25, "2": 1},
    )
    assert (found["verified"]["pass_at_1"], found["by_type"]["distractor"]["unknown"]) == (0.75, 1)
    assert {each["pass_at_1"] for each in found["constraints"]["by_type"].values()} == {0.5}
    assert (found["constraints"]["pass_at_1"], found["capabilities"]["ecology"]["rate"]) == (0.5, 0)


def test_statistics_agree_with_known_values():
    assert statistics.wilson_interval(0.3, 40) == pytest.approx(
        tuple(binomtest(12, 40).proportion_ci(method="wilson")), abs=1e-6
    )
    assert statistics.pass_at_k(5, 2, 2) == pytest.approx(0.7)
    first, second = zip(*[(1, 1)] * 20, *[(1, 0)] * 5, *[(0, 1)] * 10, *[(0, 0)] * 15, strict=True)
    assert statistics.cohens_kappa(first, second) == pytest.approx(0.4)
    assert statistics.cohens_kappa([True] * 3, [True] * 3) is None
    assert statistics.spearmans_rho([1, 2, 3, 4], [1, 3, 2, 9]) == pytest.approx(0.8)
    paired = statistics.paired_difference(second, first)
    assert paired["difference"] == pytest.approx(0.1) and paired["low"] < 0 < paired["high"]
    assert paired["p"] == pytest.approx(binomtest(10, 15).pvalue, abs=0.03)


def test_intervals_allow_for_cases_that_share_a_world():
    """Worlds differ much, so that an interval for independent cases misses the mean too often."""
    random, worlds, covered = np.random.default_rng(0), np.repeat(np.arange(30), 20), np.zeros(2)
    for _ in range(400):
        scores = (random.random(600) < random.beta(1, 1, 30)[worlds]).astype(float)
        ours = statistics.clustered_interval(scores, worlds)
        naive = statistics.wilson_interval(scores.mean(), 600)
        covered += [low <= 0.5 <= high for low, high in (ours, naive)]
    assert 0.92 < covered[0] / 400 < 0.99 and covered[1] / 400 < 0.65


def test_a_difference_in_one_world_alone_is_not_significant():
    better, worse, worlds = [1] * 10 + [0] * 90, [0] * 100, np.repeat(np.arange(10), 10)
    assert statistics.paired_difference(better, worse)["low"] > 0
    assert statistics.paired_difference(better, worse, worlds)["low"] == 0


def test_a_paired_interval_excludes_zero_just_when_its_test_rejects_and_covers_the_truth():
    random, covered = np.random.default_rng(0), []
    for count in [3, 5, 6, 8, 11, 30] * 20:
        first, second = random.random((2, count)) < [[0.8], [0.3]]
        found = statistics.paired_difference(first, second)
        assert (found["p"] < 0.05) == (not found["low"] <= 0 <= found["high"])
        assert -1 <= found["low"] < found["high"] <= 1
        covered.append(found["low"] <= 0.5 <= found["high"])
    assert np.mean(covered) > 0.93
    three, twenty = (statistics.paired_difference([1] * n, [0] * n) for n in (3, 20))
    assert three == {"difference": 1, "low": -1, "high": 1, "p": 0.25}
    assert (twenty["low"], twenty["high"]) == pytest.approx(
        (binomtest(20, 20).proportion_ci().low, 1)
    )


def test_precise_edits_are_broken_down_by_referent_and_by_steps():
    def result(case_id, *steps):
        rewards = {"strict": sum(earned for _, earned in steps) / len(steps)}
        return Result(
            id=case_id, type="precise_edit", route="verified", rewards=rewards, steps=list(steps)
        )

    results = [result("a", ("name", True)), result("b", ("name", False), ("sight", True))]
    found = summarise(results, ["strict"])
    assert {k: v["pass_at_1"] for k, v in found["by_referent"].items()} == {"name": 0.5, "sight": 1}
    assert {k: v["pass_at_1"] for k, v in found["by_steps"].items()} == {"1": 1, "2": 0.5}


def test_pass_at_1_never_mixes_verdicts_with_the_rewards_of_constraints():
    edit = Result(id="a", type="precise_edit", route="verified", rewards={"strict": 1})
    rebuilt = Result(id="b", type="reconstruction", route="reconstruction", rewards={"strict": 0.2})
    built = Result(id="c", type="theme_only", route="generate", constraints=0.6)
    unanswered = built.model_copy(update={"judge": "m", "unknown": "an outage"})
    found = [
        summarise(each, ["strict"])
        for each in ([edit, rebuilt, built], [rebuilt, built], [rebuilt, unanswered])
    ]
    assert [(each["pass_at_1"], each["pass_at_1_of"], each["left_out"]) for each in found] == [
        (1, "queries", 1),
        (pytest.approx(0.4), "constraints", 0),
        (None, "queries", 0),
    ]
    assert found[0]["by_type"]["reconstruction"]["pass_at_1"] == 0.2
