import itertools
import json
import re
import shutil

import pytest

from tests.data.benchmark_checks import files_of
from tests.evaluation.evaluating import evaluate
from tests.helpers import FIXTURES, ROOT
from tests.wire import KEY, chat_model, judgement, serving, signature
from vwjax.cli.main import main
from vwjax.data.datasets.parquet import Trajectories
from vwjax.evaluation.folder import Finished
from vwjax.utils.settings import flattened

pytestmark = pytest.mark.usefixtures("keys")

NUDGE = [{"name": "asset_translate", "arguments": {"id": 1, "dx": 0.5}}]
ONE = {"types": "verified", "limit": 1}


@pytest.mark.integration
def test_without_a_judge_kernels_score_what_they_can_and_say_what_is_left(tmp_path, capsys):
    summary = evaluate("oracle", tmp_path / "oracle")
    assert "left out of Pass@1, with no --judge" in capsys.readouterr().out
    assert summary["left_out"] == summary["cases"] - summary["verified"]["scored"] > 0
    assert [each["pass_at_1"] for each in summary["by_rules"].values()] == [1, 1]
    assert (summary["perfect"], summary["unknown"], summary["constraints"]["pass_at_1"]) == (
        1,
        0,
        1,
    )
    assert (
        summary["capabilities"]["collision"]["rate"],
        summary["capabilities"]["ecology"]["rate"],
    ) == (1, None)
    idle = evaluate("noop", tmp_path / "noop", types="verified")
    assert (idle["pass_at_1"], idle["failure_modes"]["no_action"]) == (0, idle["cases"])
    assert main(["score", str(tmp_path / "oracle/episodes"), "--rules", "vwe"]) == 0
    assert "Pass@1 100.0%" in capsys.readouterr().out


@pytest.mark.parametrize("service", ["openai", "gemini"])
def test_a_hosted_policy_resumes_mid_episode_without_paying_twice(tmp_path, service, monkeypatch):
    replies = iter([NUDGE, 500, 429, 503, NUDGE, "I moved it."])
    with chat_model(service, lambda _: next(replies)) as (model, seen):
        monkeypatch.setenv("VWJAX_SERVER_KEYS", f"{model.partition('@')[2]}=OPENAI_API_KEY")
        for _ in range(3):
            failed = evaluate(model, tmp_path, status=1, **ONE)
            assert (failed["pass_at_1"], failed["unknown"]) == (None, 1)
        done, again = (evaluate(model, tmp_path, **ONE) for _ in range(2))
    assert [(each.turn, each.images) for each in seen] == [(1, 5), *[(2, 5)] * 4, (3, 5)]
    assert done == again and (done["pass_at_1"], done["unknown"]) == (0, 0)
    assert done["policy_tokens"] == {"input_tokens": 300, "output_tokens": 30}
    assert not any(KEY.encode() in content for content in files_of(tmp_path).values())

    body = seen[-1].body
    if service == "gemini":
        said = [each["parts"][0] for each in body["contents"]]
        assert [said[1]["thoughtSignature"], said[3]["thoughtSignature"]] == [
            signature(1),
            signature(2),
        ]
        assert said[2]["functionResponse"]["name"] == "asset_translate"
        assert len(body["tools"][0]["functionDeclarations"]) == 5
    else:
        roles = [each["role"] for each in body["messages"]]
        assert roles == ["system", "user", *["assistant", "tool", "user"] * 2]
        assert body["messages"][3]["tool_call_id"] == body["messages"][2]["tool_calls"][0]["id"]


@pytest.mark.integration
def test_unknown_judgements_are_counted_and_only_they_are_asked_again(tmp_path, capsys):
    numbers = itertools.count()
    with chat_model("gemini", lambda sent: 500 if next(numbers) == 1 else judgement(sent)) as (
        judge,
        seen,
    ):
        capped = evaluate("oracle", tmp_path, status=1, judge=judge, **{"judge.max-calls": 6})
        assert len(seen) == 6 and capped["unverified"]["unknown"] == capped["unknown"] > 1
        assert re.search(r"overall .* \d+ unknown", capsys.readouterr().out)
        whole = evaluate("oracle", tmp_path, judge=judge)
    assert (whole["pass_at_1"], whole["scored"], whole["unknown"]) == (1, whole["cases"], 0)
    assert len(seen) == len({json.dumps(each.body) for each in seen}) + 1


def test_a_dead_judge_or_no_key_fails_before_any_sampling(tmp_path, capsys, monkeypatch):
    with chat_model("openai", pytest.fail) as (policy, _), serving(lambda *_: (503, {})) as url:
        evaluate(policy, tmp_path / "out", status=2, judge=f"openai:m@{url}")
        monkeypatch.delenv("GEMINI_API_KEY")
        evaluate(policy, tmp_path / "out", status=2, judge="gemini:m")
    assert re.search("503.*set GEMINI_API_KEY", capsys.readouterr().err, re.S)
    assert not (tmp_path / "out").exists()


def test_a_folder_takes_more_samples_but_not_another_policy(tmp_path, capsys):
    first = evaluate("random", tmp_path, **ONE)
    more = evaluate("random", tmp_path, samples=3, **ONE)
    assert (first["episodes"], more["episodes"], list(more["pass_at_k"])) == (1, 3, ["1", "2", "3"])
    assert len({story.turns[0].calls[0] for _, story, _ in Finished(tmp_path).stories()}) > 1
    evaluate("noop", tmp_path, status=2)
    assert "policy is random, not noop" in capsys.readouterr().err


def test_an_unreadable_case_is_counted_and_the_rest_are_scored(vwe, tmp_path):
    shutil.copytree(vwe / "data/test/004", vwe / "data/test/broken")
    (vwe / "data/test/broken/query.json").write_text("{")
    released = {"episode.dialect": "vwe", "episode.observation": "released", "episode.rules": "vwe"}
    summary = evaluate(
        "oracle", tmp_path / "out", status=1, data=vwe, split="test", types="verified", **released
    )
    assert (summary["rules"], summary["pass_at_1"], summary["unknown"]) == ("vwe", 1, 1)
    assert "broken/query.json: not valid JSON" in next(iter(summary["unknown_causes"]))


@pytest.mark.parametrize(
    ("scaffold", "turns"), [("sceneweaver", 10), ("sage", 8), ("sceneassistant", 20)]
)
def test_a_scaffolds_critic_reads_each_observation_without_tools_or_memory(
    tmp_path, scaffold, turns
):
    with chat_model("openai", lambda sent: NUDGE if "tools" in sent.body else "It floats.") as (
        model,
        seen,
    ):
        summary = evaluate(model, tmp_path, scaffold=scaffold, **ONE)
    critic, actor = seen[::2], seen[1::2]
    assert summary["policy"] == f"openai:m + {scaffold}"
    assert [each.turn for each in actor] == list(range(1, turns + 1))
    assert {(each.turn, each.images, "tools" in each.body) for each in critic} == {(1, 5, False)}
    assert all(
        each.text.endswith("Critic: It floats.") and each.system.count("A critic") == 1
        for each in actor
    )


def test_teaching_keeps_what_passes_and_has_the_oracle_explained(tmp_path, capsys):
    evaluate("oracle", tmp_path / "key", types="verified")
    (_, solved, _), *others = Finished(tmp_path / "key").stories()
    calls = [each.split(" ", 1) for each in solved.turns[0].calls]

    def teacher(sent):
        if sent.schema:
            return {"thoughts": ["That one.</think>", "It is done."]}
        knows = sent.text.startswith(solved.request)
        return (
            [{"name": name, "arguments": json.loads(text)} for name, text in calls]
            if knows
            else "Finished."
        )

    with chat_model("gemini", teacher) as (model, seen):
        for _ in range(2):
            capsys.readouterr()
            evaluate(
                model, tmp_path / "taught", "--json", command=("data", "teach"), types="verified"
            )
    counts = json.loads(capsys.readouterr().out)
    assert (counts["teacher"], counts["oracle"], len(seen)) == (1, len(others), 2 + 2 * len(others))
    rows = Trajectories(tmp_path / "taught/train.parquet")
    (_, sampled), (_, explained) = rows.read(0), rows.read(1)
    assert [(turn.seen, len(turn.images)) for turn in sampled] == [
        (turn.seen, 5) for turn in solved.turns
    ]
    assert explained[0].reply.startswith("<think>That one.</think><tool_call>")
    assert explained[1].reply == "<think>It is done.</think>Done."


def test_an_evaluation_of_version_1_opens_and_resumes(tmp_path, monkeypatch):
    monkeypatch.chdir(FIXTURES.parent.parent)
    shutil.unpack_archive(FIXTURES / "eval-v1.zip", tmp_path)
    stored = Finished(tmp_path / "eval").summary
    assert (
        main(["agreement", str(tmp_path / "eval"), "--ratings", str(tmp_path / "ratings.json")])
        == 0
    )
    assert main(["report", str(tmp_path / "eval"), "--out", str(tmp_path / "report.html")]) == 0
    resumed = evaluate("random", tmp_path / "eval", data="tests/fixtures/dataset-v1", **ONE)
    assert dict(flattened(stored)).items() <= dict(flattened(resumed)).items()


@pytest.mark.integration
def test_cases_can_be_narrowed_by_their_objects_and_steps(dataset, tmp_path, capsys):
    chosen = {"data": dataset.name, "split": "test-large", "types": "verified"}
    summary = evaluate(
        "flawed", tmp_path / "small", **chosen, **{"max-objects": 32, "max-edits": 1}
    )
    small = [
        case
        for case in dataset.cases("test-large")
        if case.route == "verified" and case.world.active.sum() <= 32 and len(case.solution) == 1
    ]
    shown = [case.id for case in small if case.query["referents"] != ["sight"]]  # at 32 by 32
    assert summary["case_ids"] == shown and len(shown) < len(small)
    assert list(summary["by_steps"]) == ["1"] and 0 < summary["pass_at_1"] < 1
    evaluate("noop", tmp_path / "none", status=2, **chosen, **{"max-objects": 1})
    assert "within --max-objects\n" in capsys.readouterr().err


def test_a_users_class_is_a_policy_with_options(tmp_path, capsys):
    own = {"data": "generated", "split": "test", "limit": 4}
    policy = f"{ROOT}/examples/custom_policy.py:Deleter"
    summary = evaluate(policy, tmp_path / "a", "--policy-options.closing", "Bye.", **own)
    assert summary["pass_at_1"] == 0.25
    assert "Bye." in (tmp_path / "a/episodes/test-0-1/episode.json").read_text()
    evaluate(policy, tmp_path / "b", "--policy-options.opening=1", status=2, **own)
    assert "has no option opening" in capsys.readouterr().err
    evaluate(f"{ROOT}/tests/fixtures/own_parts.py:Silent", tmp_path / "c", status=2, **own)
    assert "with a Reply(text) for each episode" in capsys.readouterr().err
