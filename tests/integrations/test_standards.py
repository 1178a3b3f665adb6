"""OpenEnv and verifiers themselves, each in its own environment, and every adapter's rewards."""

import base64
import io
import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from tests.helpers import ROOT, Scripted, call, json_lines, server
from tests.wire import KEY, chat_model
from vwjax.agent import EpisodeSettings, OraclePolicy, run_episodes
from vwjax.agent.calls import CLOSE, OPEN, after_thought
from vwjax.agent.solution_calls import solution_text
from vwjax.data import open_source
from vwjax.integrations import sessions, trl, verl
from vwjax.integrations.gymnasium import WorldEnv

pytestmark = pytest.mark.integration

GENERATOR = {"edits": 2}
SETTINGS = EpisodeSettings(width=64, height=48, room=2)
FLAGS = {"generator.edits": 2, "episode.width": 64, "episode.height": 48, "episode.room": 2}


def flags(prefix):
    return [word for key, value in FLAGS.items() for word in (f"--{prefix}{key}", str(value))]


def run_in(extra, program, *arguments, **options):
    command = [ROOT / ".venv" / extra / "bin" / program, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=500, **options)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def calls_in(reply):
    return [json.loads(each.removesuffix(CLOSE)) for each in after_thought(reply).split(OPEN)[1:]]


@pytest.fixture(scope="module")
def cases():
    source = open_source("generated", GENERATOR)
    return [source.case("rl", index) for index in range(64)]


@pytest.fixture(scope="module")
def oracles(cases):
    return run_episodes(cases, OraclePolicy(), SETTINGS)


@pytest.fixture(scope="module")
def scripts(cases, oracles):
    """For the first cases: both edits in turn, one of them, a stray edit too, and no edit."""
    edits = [
        [call(c["name"], **c["arguments"]) for c in calls_in(e.replies[0].text)]
        for e in oracles[:4]
    ]
    stray = call("asset_delete", id=int(bystander(oracles[2])))
    return [edits[0], edits[1][:1], ["".join(edits[2]), stray], []]


def bystander(episode):
    before, after = episode.elements(0), episode.elements(-1)
    return next(number for number in before if before[number] == after.get(number))


REWARDS = [1, 0.5, 0, 0]


@pytest.fixture(scope="module")
def through_openenv(oracles, scripts):
    plays = [[n, [reply.text for reply in each.replies]] for n, each in enumerate(oracles)]
    plays += [[n, [*script, "Done."]] for n, script in enumerate(scripts)]
    with server("serve", "--openenv", *flags(""), python=ROOT / ".venv/openenv/bin/python") as url:
        said = run_in(
            "openenv",
            "python",
            "-m",
            "tests.integrations.in_openenv",
            url,
            input=json.dumps(plays),
            cwd=ROOT,
        )
    return json.loads(said)


def test_openenvs_client_gets_full_marks_in_64_sessions_at_once(through_openenv, oracles):
    for played, episode in zip(through_openenv["played"], oracles, strict=False):
        assert (played["done"], played["reward"]) == (True, 1)
        assert played["state"]["case_id"] == episode.case.id
        first, seen = played["first"], episode.observations[0]
        assert (first["system_prompt"], first["text"]) == (episode.system_prompt, seen.text)
        views = [Image.open(io.BytesIO(base64.b64decode(each))) for each in first["images"]]
        np.testing.assert_array_equal(np.stack(views), seen.views)
    assert "asset_add" in [tool["function"]["name"] for tool in first["tools"]]


def test_openenvs_validator_passes_and_a_mistake_is_named(through_openenv):
    assert through_openenv["report"]["passed"], through_openenv["report"]
    causes = ["call reset", "idx: Extra inputs", "'train' is not one of", "403"]
    assert all(cause in said for cause, said in zip(causes, through_openenv["errors"], strict=True))


@pytest.fixture(scope="module")
def through_verifiers(cases, scripts, tmp_path_factory):
    """Its fifth case outgrows the model's context after a right turn, and its sixth meets an
    outage."""

    def reply(sent):
        assert sent.images == 5 and sent.body["tools"]
        first = sent.body["messages"][1]["content"][0]["text"]
        number = next(n for n, case in enumerate(cases) if case.request in first)
        if number == 5:
            return 401
        if number == 4:
            too_long = (
                400,
                {"error": {"message": "This model's maximum context length is 9 tokens"}},
            )
            return too_long if sent.turn > 1 else calls_in(solution_text(cases[4]))
        later = scripts[number][sent.turn - 1 :]
        return calls_in(later[0]) if later else "Done."

    out = tmp_path_factory.mktemp("verifiers")
    with chat_model("openai", reply) as (name, _):
        command = ["vwjax-verifiers", "--no-push", "--no-rich", "-n", "6", "-m", "m", "-o", out]
        command += [
            "--client.base-url",
            name.partition("@")[2],
            "--client.api-key-var",
            "MODEL_KEY",
        ]
        command += ["--env.taskset.split", "rl", *flags("env.taskset.")]
        run_in(
            "verifiers",
            "vf-eval",
            *command,
            cwd=out,
            env=os.environ | {"MODEL_KEY": KEY},
        )
    episodes = json_lines(next(out.glob("*/traces.jsonl")).read_text())
    return sorted(
        (each["traces"][0] for each in episodes), key=lambda t: t["task"]["data"]["index"]
    )


def test_verifiers_scores_a_full_context_and_leaves_an_outage_unscored(through_verifiers):
    *_, stray, _, too_long, outage = through_verifiers
    assert too_long["rewards"]["world"]["score"] == 1
    assert outage["errors"] and not outage["rewards"].get("world")
    assert (stray["metrics"]["criteria"], stray["metrics"]["in_scope"]) == (1, 0)


def test_every_adapter_gives_the_same_replies_the_same_rewards(
    cases, scripts, through_openenv, through_verifiers
):
    def by_gymnasium(case, script):
        (env := WorldEnv([case], SETTINGS)).reset()
        return sum(env.step(reply)[1] for reply in [*script, "Done."])

    def by_trl(case, script):
        (env := trl.environment_factory([case], SETTINGS)()).reset(0)
        for each in calls_in("".join(script)):
            getattr(env, each["name"])(**each["arguments"])
        return env.get_reward()

    def by_verl(case, script):
        return verl.compute_score("vwjax", "".join(script), verl.ground_truth_of(case))["score"]

    def by_the_loop(case, script):
        return run_episodes([case], Scripted(*script), SETTINGS)[0].reward

    found = {
        f.__name__: list(map(f, cases, scripts))
        for f in (by_the_loop, by_gymnasium, by_trl, by_verl)
    }
    found["OpenEnv"] = [each["reward"] for each in through_openenv["played"][64:]]
    found["verifiers"] = [each["rewards"]["world"]["score"] for each in through_verifiers[:4]]
    assert found == dict.fromkeys(found, REWARDS)


def test_turns_that_wait_are_one_batch_whatever_turn_each_is_at(cases, scripts, monkeypatch):
    def counted(played, *rest):
        sizes.append(len(played))
        return real(played, *rest)

    sizes, real = [], sessions.shown_after
    monkeypatch.setattr(sessions, "shown_after", counted)
    served = sessions.Sessions(sessions.Served(episode=SETTINGS), len)
    with ThreadPoolExecutor(4) as threads, served._one_at_a_time:
        asked = [threads.submit(served.shown, *each) for each in zip(cases, scripts, strict=False)]
        while len(served._observer._waiting) < 4:
            pass
    assert sizes == [4] and not any(each.result()["done"] for each in asked)
