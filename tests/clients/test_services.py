"""Stand-ins that refuse what each of the paper's hosted services refuses."""

import json
import re
import shlex
import time
from contextlib import contextmanager
from dataclasses import replace

import pytest

from tests.evaluation.evaluating import evaluate
from tests.helpers import ROOT, map_of, move, query_of, thing, write_folder
from tests.wire import KEY, ChatModel, chat_model, completion, judgement, serving, signature
from vwjax.clients.asking import Asker
from vwjax.clients.chat import Request
from vwjax.clients.connect import connect
from vwjax.scoring.judge.questions import IntentForm
from vwjax.scoring.result import Result
from vwjax.utils.errors import ServiceError

pytestmark = pytest.mark.usefixtures("keys")

HALF = {"name": "asset_translate", "arguments": {"id": 1, "dx": 2}}
HELLO = Request(system="", turns=[["Hello."]], max_tokens=77)
TABLE = re.findall(
    r"`(--policy (?:openai|gemini)[^`]*)`", (ROOT / "docs/reproducing.md").read_text()
)


def refusal(name, path, body):
    """Returns the message with which the model's service would answer 400, if it would."""
    said = [m for m in body.get("messages", ()) if m.get("tool_calls")]
    if "temperature" in body and name.startswith(("gpt-5.5", "claude-opus-4-8", "kimi")):
        return "`temperature` is not supported for this model."
    if name.startswith("gpt-5") and "max_tokens" in body:
        return "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
    if name.startswith("gpt-5.5") and "tools" in body and path.endswith("completions"):
        return "Function tools with reasoning_effort are not supported. Please use /v1/responses."
    if name.startswith("kimi") and not all("reasoning_content" in each for each in said):
        return "thinking is enabled but reasoning_content is missing in assistant tool call message"
    items = body.get("input", ())
    made, answered = (
        [i["call_id"] for i in items if i.get("type") == kind]
        for kind in ("function_call", "function_call_output")
    )
    if made != answered or (made and signature(1) not in json.dumps(items)):
        return "No tool output or reasoning item found for a function call."
    for parts in (each["parts"] for each in body.get("contents", ())):
        if len({"functionResponse" in part for part in parts}) > 1:
            return "A turn of function responses may hold nothing else."
    return None


@contextmanager
def service(name):
    model = ChatModel(lambda sent: [HALF, HALF] if sent.turn == 1 else "Done.", name)

    def answer(method, path, body):
        if cause := body and refusal(name, path, body):
            model.seen.append(cause)
            return 400, {"error": {"code": 400, "message": cause}}
        status, content, *headers = model(method, path, body)
        if name.startswith("kimi") and "choices" in content:
            content["choices"][0]["message"]["reasoning_content"] = "Hm."
        return status, content, *headers

    with serving(answer) as url:
        yield url, model.seen


@pytest.fixture
def cases(tmp_path):
    for number in range(30):
        query, source = query_of([move("crate", (5, 5), (9, 5))]), map_of([thing("crate", 5, 5)])
        write_folder(tmp_path / f"cases/test/{number}", query=query, init_map=source)
    return {"data": tmp_path / "cases", "split": "test", "sampling.concurrency": 1}


@pytest.mark.parametrize("documented", [each for each in TABLE if "scaffold" not in each])
def test_each_of_the_papers_models_has_a_command_that_its_service_takes(
    cases, tmp_path, documented
):
    _, policy, *flags = shlex.split(documented)
    named = policy.partition("@")[0]
    with service(named.partition(":")[2]) as (url, seen):
        summary = evaluate(f"{named}@{url}", tmp_path / "out", *flags, limit=1, **cases)
    assert summary["pass_at_1"] == 1 and (seen[-1].turn, seen[-1].images) == (2, 5)
    if named.startswith("gemini"):
        config = seen[0].body["generationConfig"]
        assert config["mediaResolution"] == "MEDIA_RESOLUTION_LOW"
        assert list(config["thinkingConfig"].values()) == [True]


@pytest.mark.parametrize(
    ("name", "flags", "remedy"),
    [
        ("claude-opus-4-8", [], "Set --sampling.temperature to None"),
        ("gpt-5.5", ["--sampling.temperature", "None"], "openai-responses:MODEL"),
    ],
)
def test_a_request_that_can_never_succeed_stops_the_evaluation(
    cases, tmp_path, capsys, name, flags, remedy
):
    with service(name) as (url, seen):
        evaluate(f"openai:{name}@{url}", tmp_path / "out", *flags, status=2, **cases)
    said = capsys.readouterr().err
    assert seen[-1] in said and remedy in said and len(seen) < 15


def test_so_does_one_that_fails_only_in_later_turns_but_not_a_rare_one(cases, tmp_path):
    with chat_model("openai", lambda sent: [HALF] if sent.turn == 1 else 400) as (model, _):
        evaluate(model, tmp_path / "later", status=2, **cases)
    replies = iter([400, "No.", 400, 400, "No."])
    with chat_model("openai", lambda _: next(replies)) as (model, _):
        assert evaluate(model, tmp_path / "rare", status=1, limit=5, **cases)["unknown"] == 3


def test_the_limit_on_tokens_goes_by_the_name_that_the_server_heeds():
    for name, key in (("deepseek-chat", "max_tokens"), ("gpt-5.1", "max_completion_tokens")):
        with service(name) as (url, seen):
            connect(f"openai:{name}@{url}").complete(HELLO)
        assert seen[-1].body[key] == 77


def test_an_azure_deployment_is_reached_with_its_version_and_key(monkeypatch):
    def azure(method, path, body):
        is_deployed = path == "/openai/deployments/mine/chat/completions"
        return completion("Hi.") if is_deployed else (404, {"error": {"message": "Not found"}})

    with serving(azure, heard := []) as url:
        monkeypatch.setenv("VWJAX_SERVER_KEYS", f"{url}=OPENAI_API_KEY")
        client = connect(
            f"openai:mine@{url}/openai/deployments/mine?api-version=2025-01-01-preview"
        )
        assert client.complete(HELLO).text == "Hi."
    assert f"api-key: {KEY}" in heard[-1] and "api-version" in client._sdk.default_query


def test_gemini_waits_as_long_as_it_is_told_and_stops_for_a_days_quota(monkeypatch):
    def limited(delay):
        return 429, {
            "error": {"code": 429, "details": [{"@type": "RetryInfo", "retryDelay": delay}]}
        }

    monkeypatch.setattr(time, "sleep", (slept := []).append)
    replies = iter([limited("37.5s"), "Hi.", limited("80000s")])
    with chat_model("gemini", lambda _: next(replies)) as (model, _):
        assert (connect(model).complete(HELLO).text, slept) == ("Hi.", [37.5])
        with pytest.raises(ServiceError, match="quota is used up"):
            connect(model).complete(HELLO)


FULL = {"code": "context_length_exceeded", "message": "Please send less."}


@pytest.mark.parametrize(
    ("api", "answer", "is_streamed"),
    [
        ("openai", (500, {"error": FULL}), False),
        ("openai", (200, {"error": FULL}), False),
        ("openai", (200, [{"error": FULL}]), True),
        ("openai-responses", (200, {"status": "failed", "error": FULL, "output": []}), False),
        ("openai-responses", (200, [{"type": "error", **FULL}]), True),
    ],
)
def test_an_errors_code_says_that_the_context_is_full_whatever_its_words(api, answer, is_streamed):
    def reply(_):
        return (200, (event for event in answer[1])) if is_streamed else answer

    with chat_model(api, reply) as (model, _):
        request = replace(HELLO, on_text=print if is_streamed else None)
        assert connect(model, retries=0).complete(request).fault == "context_full"


def test_a_call_goes_back_to_the_responses_api_under_the_apis_own_names():
    made = {"type": "function_call", "call_id": "1", "name": "a", "arguments": "{}", "async": False}
    with chat_model(
        "openai-responses", lambda _: (200, {"status": "completed", "output": [made]})
    ) as (model, _):
        assert connect(model).complete(HELLO).native == [made]


def test_a_long_reason_does_not_void_a_verdict():
    with chat_model("gemini", lambda s: judgement(s, reasoning_evidence="x" * 601)) as (
        model,
        seen,
    ):
        assert Asker(connect(model)).ask("", ["x"], IntentForm).reasoning == 4
    assert seen[0].schema["properties"]["reasoning_evidence"]["maxLength"] == 600


def test_the_responses_api_streams():
    with chat_model("openai-responses", lambda _: "Hello there.") as (model, _):
        request = Request(system="", turns=[["Hi."]], on_text=(heard := []).append)
        assert connect(model).complete(request).text == "".join(heard) == "Hello there."


@pytest.mark.parametrize(("tier", "reward", "score"), [(3, 0.16, 1), (3, 0.12, 0), (1, 0.16, 0)])
def test_retrieval_does_not_count_toward_the_released_pass_at_1(tier, reward, score):
    ratings = dict.fromkeys(("height", "ecology", "handles_infeasible"), True)
    ratings |= {"understanding": 5, "reasoning": 5, "retrieval_tier": tier, "notes": []}
    result = Result(id="a", type="", route="generate", rewards={"vwe": reward}, ratings=ratings)
    assert result.score("vwe") == score
