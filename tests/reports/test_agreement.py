import json
import re
import shutil

import pytest

from tests.evaluation.evaluating import evaluate
from tests.wire import chat_model, judgement
from vwjax.cli.main import main
from vwjax.evaluation.folder import Finished

pytestmark = pytest.mark.usefixtures("keys")

GOOD = {
    "feasibility": True,
    "ecology": True,
    "intent": 4,
    "reply_quality": 5,
    "hallucination": False,
}


def agreement(capsys, *arguments):
    capsys.readouterr()
    assert main(["agreement", *map(str, arguments)]) == 0
    assert main(["agreement", *map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out.splitlines()[-1])


def test_ratings_are_matched_to_the_verifiers_verdicts(tmp_path, capsys):
    ratings = {"of-no-episode": GOOD}
    for policy, changes in (
        ("oracle", [{}, {}]),
        ("noop", [{"intent": 1}, {"hallucination": True}]),
        ("random", [{}, {"intent": 3}]),
    ):
        evaluate(policy, tmp_path / policy, types="verified", limit=2)
        for (_, story, _), change in zip(
            Finished(tmp_path / policy).stories(), changes, strict=True
        ):
            ratings[story.fingerprint] = GOOD | change
    (path := tmp_path / "ratings.json").write_text(json.dumps({"version": 1, "ratings": ratings}))
    found = agreement(
        capsys, *(tmp_path / each for each in ("oracle", "noop", "random")), "--ratings", path
    )
    assert (found["human_pass_at_1"], found["hallucination_rate"], found["unmatched"]) == (
        0.5,
        1 / 6,
        1,
    )
    assert found["agreement"]["overall"] == pytest.approx(
        {"pairs": 6, "raw": 5 / 6, "kappa": 2 / 3}
    )
    assert found["spearman_rho"] == pytest.approx(3**0.5 / 2)

    path.write_text(json.dumps({"version": 1, "ratings": {"x": GOOD | {"intent": 7}}}))
    assert main(["agreement", str(tmp_path / "noop"), "--ratings", str(path)]) == 2
    assert "ratings.json: ratings.x.intent" in capsys.readouterr().err


def test_each_rating_counts_once_in_any_order_of_folders(tmp_path, capsys):
    evaluate("oracle", tmp_path / "a", types="verified", limit=2)
    folders = [tmp_path / "a", shutil.copytree(tmp_path / "a", tmp_path / "b")]
    ratings = {story.fingerprint: GOOD for _, story, _ in Finished(folders[0]).stories()}
    for save in (saves := [tmp_path / "ratings.json", tmp_path / "ratings (1).json"]):
        save.write_text(json.dumps({"version": 1, "ratings": ratings}))
    first, second = (
        agreement(capsys, *each, "--ratings", *saves) for each in (folders, folders[::-1])
    )
    assert first == second and first["ratings"] == 2
    assert [each["ratings"] for each in first["systems"].values()] == [2, 2]


def test_another_folder_hides_no_episode_from_a_review(tmp_path):
    def shown(*names):
        folders = [str(tmp_path / name) for name in names]
        assert main(["review", *folders, "--limit", "2", "--out", str(tmp_path)]) == 0
        return set(
            re.findall(r'class="item" id="(\w+)"', (tmp_path / "review.html").read_text("utf-8"))
        )

    for policy, limit in (("oracle", 4), ("noop", 1)):
        evaluate(policy, tmp_path / policy, types="verified", limit=limit)
    assert len(shown("oracle")) == 2 and shown("oracle") < shown("noop", "oracle")


@pytest.mark.integration
def test_two_judges_are_compared_on_the_same_episodes(tmp_path, capsys):
    with chat_model("openai", judgement) as (kind, _):
        evaluate("oracle", tmp_path / "a", judge=kind, types="unverified", limit=2)
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    with chat_model("gemini", lambda sent: judgement(sent, reasoning=2)) as (harsh, _):
        evaluate("oracle", tmp_path / "b", judge=harsh, types="unverified", limit=2)
    found = agreement(capsys, tmp_path / "a", "--against", tmp_path / "b")["agreement"]
    assert {aspect: each["raw"] for aspect, each in found.items()} == {
        "overall": 0,
        "feasibility": 1,
        "ecology": 1,
        "intent": 0,
    }
