"""A policy's failure is scored, a service's is not, and a reply means the same from any server."""

import json
import random

import pytest
from fastapi.testclient import TestClient

from tests.evaluation.evaluating import evaluate
from tests.helpers import call, json_lines, map_of, move, query_of, thing, write_folder
from tests.wire import chat_model, completion
from vwjax.agent import EpisodeSettings
from vwjax.agent.calls import parse_calls
from vwjax.agent.toolboxes import tool_schemas
from vwjax.cli.main import main
from vwjax.data import builtin_library
from vwjax.integrations.reward_service import make_app
from vwjax.integrations.verl import compute_score

pytestmark = pytest.mark.usefixtures("keys")

ARGUMENTS = {"id": 1, "dx": 4}
SOLUTION, SOLUTION_TEXT = (
    [{"name": "asset_translate", "arguments": ARGUMENTS}],
    call("asset_translate", **ARGUMENTS),
)
CASE = {
    "query": query_of([move("crate", (5, 5), (9, 5))]),
    "init_map": map_of([thing("crate", 5, 5), thing("well", 20, 20)]),
}
NO_ROOM = 400, {"error": {"code": 400, "message": "This model's maximum context length is 99."}}
MALFORMED = 200, {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}


@pytest.fixture
def cases(tmp_path):
    """Two cases with one solution, whose requests are "first" and "second"."""
    for name in ("first", "second"):
        query = CASE["query"] | {"description": name}
        write_folder(tmp_path / "cases/test" / name, query=query, init_map=CASE["init_map"])
    return {"data": tmp_path / "cases", "split": "test"}


@pytest.mark.parametrize(
    ("service", "failure", "fault"),
    [
        ("openai", NO_ROOM, "context_full"),
        ("openai", "empty", "empty"),
        ("openai", "blocked", "refused"),
        ("gemini", "empty", "empty"),
        ("gemini", MALFORMED, "malformed_call"),
    ],
)
def test_a_failing_policy_is_scored_on_the_world_as_it_stands(
    cases, tmp_path, service, failure, fault
):
    def reply(sent):
        return SOLUTION if sent.turn == 1 and sent.text.startswith("first") else failure

    with chat_model(service, reply) as (model, _):
        summary = evaluate(model, tmp_path / "out", **cases)
    assert (summary["pass_at_1"], summary["scored"], summary["faults"]) == (0.5, 2, {fault: 2})


def test_a_pass_at_1_that_leaves_out_an_outage_stands_beside_its_value_with_it_as_0(
    cases, tmp_path, capsys
):
    def reply(sent):
        return "Done." if sent.turn > 1 else SOLUTION if sent.text.startswith("first") else 503

    with chat_model("openai", reply) as (model, _):
        summary = evaluate(model, tmp_path / "out", status=1, **cases)
    assert [summary[key] for key in ("pass_at_1", "unscored", "unscored_as_0")] == [1, 1, 0.5]
    assert main(["report", str(tmp_path / "out"), "--out", str(tmp_path / "page.html")]) == 0
    for text in (capsys.readouterr().out, (tmp_path / "page.html").read_text("utf-8")):
        assert "without 1 unknown (50.0% with them as 0)" in text


def tool_call(arguments):
    function = {"name": "asset_translate", "arguments": arguments}
    return [{"id": "1", "type": "function", "function": function}]


@pytest.mark.parametrize(
    ("service", "opens_thought", "answer", "reward"),
    [
        ("openai", False, completion([{"type": "text", "text": SOLUTION_TEXT}]), 1),
        ("openai", False, completion(None, "tool_calls", tool_calls=tool_call(ARGUMENTS)), 1),
        ("openai", False, completion(f"<think>Perhaps {SOLUTION_TEXT}, or", "length"), 0),
        ("openai", True, completion(f"Perhaps {SOLUTION_TEXT}, or", "length"), 0),
        ("vllm", True, completion(f"Perhaps {SOLUTION_TEXT}, or", "length"), 0),
        ("vllm", True, completion(f"Yes.</think>{SOLUTION_TEXT} And so", "length"), 1),
        ("vllm", False, completion(f"{SOLUTION_TEXT} And so", "length"), 1),
    ],
)
def test_calls_are_read_in_any_form_and_never_from_a_thought(
    cases, tmp_path, service, opens_thought, answer, reward
):
    def reply(sent):
        if sent.system == "Hello.":  # asked to learn what the server's chat template does
            prompt = "assistant\n" + "<think>\n" * opens_thought
            return completion("", prompt_tokens=9 + 90 * ("tools" in sent.body), prompt_text=prompt)
        return answer if sent.turn == 1 else "Done."

    with chat_model(service, reply) as (model, seen):
        summary = evaluate(model, tmp_path / "out", limit=1, **cases)
    assert (summary["pass_at_1"], summary["unknown"]) == (reward, 0)
    if service == "vllm" and reward:
        roles = [each["role"] for each in seen[-1].body["messages"]]
        assert roles == ["system", "user", "assistant", "tool"]


@pytest.mark.parametrize("before", ["<think>", "Well. <think>", "<think>a</think>b<think>"])
def test_a_thought_that_is_never_closed_runs_to_the_end(before):
    assert list(parse_calls(before + SOLUTION_TEXT, max_calls=4)) == []
    assert len(parse_calls(f"{before}</think>{SOLUTION_TEXT}", max_calls=4)) == 1


WILD = [
    *(0, 1, 2, -1, 2**31, 2**63, 10**400, 0.5, 9e11, -9e11, 1e13, 1e39, 1e308, 1e-320),
    *(float("nan"), float("inf"), True, None, "", "1", "crate", "\ud800", "\0", [], [1e30], {}),
]
PARAMETERS = {
    each["function"]["name"]: list(each["function"]["parameters"]["properties"])
    for each in tool_schemas(EpisodeSettings())
}


def wild_reply(seed):
    """Calls that are right but for a value or two, some of them several times over."""
    draw, sound, calls = random.Random(seed), {"id": 1, "asset": "crate", "query": "crate"}, []
    for name in draw.choices(list(PARAMETERS), k=6):
        arguments = {key: sound.get(key, 3) for key in PARAMETERS[name]}
        arguments[draw.choice(PARAMETERS[name])] = draw.choice(WILD[7:13] if seed % 2 else WILD)
        text = json.dumps({"name": name, "arguments": arguments})
        calls += [f"<tool_call>{text}</tool_call>"] * draw.choice([1, 1, 3])
    return "".join(calls)


@pytest.mark.integration
def test_no_reply_raises_in_an_evaluation_its_files_the_service_or_verl(cases, tmp_path, capsys):
    seeds = iter(range(1000))
    with chat_model("openai", lambda s: wild_reply(next(seeds)) if s.turn < 3 else "Done.") as (
        model,
        _,
    ):
        options = {"samples": 8, "sampling.concurrency": 1, **cases}
        first, again = (evaluate(model, tmp_path / "out", **options) for _ in range(2))
    assert first == again and (first["episodes"], first["unknown"]) == (16, 0)
    capsys.readouterr()
    assert main(["score", str(tmp_path / "out/episodes"), "--json"]) == 0
    assert [each["total_reward"] for each in json_lines(capsys.readouterr().out)] == [0] * 16
    assert main(["report", str(tmp_path / "out"), "--out", str(tmp_path / "page.html")]) == 0

    replies = [wild_reply(seed) for seed in range(64)]
    client = TestClient(make_app(builtin_library(), EpisodeSettings(room=16), None))
    body = json.dumps({"cases": [CASE | {"replies": [each]} for each in replies]})
    scored = client.post("/score", content=body, headers={"content-type": "application/json"})
    assert [each["reward"] for each in scored.json()["results"]] == [0] * 64
    assert {compute_score("", each, json.dumps(CASE))["score"] for each in replies[:8]} == {0}
