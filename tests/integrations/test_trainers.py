"""Gymnasium, verl and the reward service."""

import base64
import functools
import io
import json
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import gymnasium
import numpy as np
import pytest
from fastapi.testclient import TestClient
from gymnasium.spaces import flatten, unflatten
from gymnasium.utils.env_checker import check_env
from PIL import Image

from tests.helpers import Scripted, call, case_of, delete, map_of, scatter, thing
from tests.wire import chat_model, judgement
from vwjax import InputError
from vwjax.agent import EpisodeSettings, OraclePolicy, run_episodes
from vwjax.agent.solution_calls import solution_text
from vwjax.data import builtin_library, generate_case
from vwjax.integrations.coalescing import Coalescer
from vwjax.integrations.gymnasium import WorldEnv, WorldVectorEnv
from vwjax.integrations.reward_service import make_app
from vwjax.integrations.servers import Guarded
from vwjax.integrations.verl import compute_score, compute_scores, ground_truth_of
from vwjax.scoring.judge.judging import Judge
from vwjax.scoring.judge.settings import JudgeSettings

SETTINGS = EpisodeSettings(width=64, height=64, room=4, max_turns=3)
CASES = [generate_case(index, edits=2) for index in range(4)]
IDLE = call("asset_delete", id=999)


def test_the_environment_passes_gymnasiums_checker():
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        check_env(gymnasium.make("vwjax/World-v0", settings=SETTINGS).unwrapped)


def test_the_reward_comes_at_the_end_with_the_last_world():
    env = WorldEnv(CASES[:1], SETTINGS)
    first, _ = env.reset()
    steps = [env.step(action) for action in (IDLE, IDLE, solution_text(CASES[0]))]
    assert [step[1:4] for step in steps] == [(0, False, False)] * 2 + [(1, True, False)]
    assert (steps[-1][0]["views"] != first["views"]).any()
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step("Done.")
    with pytest.raises(InputError, match="kernels give it no reward"):
        WorldEnv([case_of([thing("树", 1, 1)])], SETTINGS).reset()


def test_the_vector_environment_does_what_gymnasiums_own_does_with_single_ones():
    ours = gymnasium.make_vec("vwjax/World-v0", 2, cases=CASES[:1], settings=SETTINGS)
    theirs = gymnasium.vector.SyncVectorEnv([lambda: WorldEnv(CASES[:1], SETTINGS)] * 2)
    assert isinstance(ours, WorldVectorEnv) and ours.action_space.sample() in theirs.action_space
    ours, theirs = map(gymnasium.wrappers.vector.RecordEpisodeStatistics, (ours, theirs))
    np.testing.assert_equal(ours.reset(seed=0), theirs.reset(seed=0))
    right = solution_text(CASES[0])
    for actions in [(right, "No."), ("Done.", ""), ("", right), (IDLE, IDLE), ("", IDLE)]:
        step, expected = ours.step(actions), theirs.step(actions)
        assert step[0] in ours.observation_space
        np.testing.assert_equal(step[:4], expected[:4])
    assert list(ours.return_queue) == list(theirs.return_queue) == [0, 1, 0, 1]


def test_the_vector_environment_is_seeded_as_gymnasiums_own_is():
    env = WorldVectorEnv(2, settings=SETTINGS)
    singles = gymnasium.vector.SyncVectorEnv([lambda: WorldEnv(settings=SETTINGS)] * 2)
    for seed in (1, [7, 3], [None, 3]):
        assert env.reset(seed=seed)[0]["text"] == singles.reset(seed=seed)[0]["text"]


def test_a_reset_chooses_cases_and_leaves_alone_what_its_mask_does():
    env = WorldVectorEnv(3, CASES, SETTINGS)
    _, info = env.reset(options={"case": [2, CASES[1].id, CASES[3]]})
    assert info["case_id"].tolist() == [CASES[n].id for n in (2, 1, 3)]
    before = env.step([solution_text(CASES[n]) for n in (2, 1, 3)])[0]["text"]
    after, _ = env.reset(options={"reset_mask": np.array([False, True, False]), "case": 0})
    assert after["text"][::2] == before[::2] and after["text"][1].startswith(CASES[0].request)
    assert env.step(["Done."] * 3)[1].tolist() == [1, 0, 1]
    with pytest.raises(InputError, match="'other' is not a case"):
        WorldEnv(CASES, SETTINGS).reset(options={"case": "other"})


def test_observations_flatten_and_take_the_usual_wrappers():
    env = WorldEnv([case_of([thing("树", 1, 1)], [delete("树", 1, 1)])], SETTINGS)
    seen, space = env.reset()[0], env.observation_space
    np.testing.assert_equal(unflatten(space, flatten(space, seen)), seen)
    wrappers = gymnasium.wrappers
    wrapped = wrappers.FlattenObservation(
        wrappers.RecordEpisodeStatistics(wrappers.TimeLimit(env, 1))
    )
    assert wrapped.reset()[0] in wrapped.observation_space and wrapped.step(IDLE)[3]
    stacked = wrappers.FrameStackObservation(env, 2)
    assert stacked.reset()[0]["text"] == (seen["text"],) * 2


@pytest.mark.integration
def test_gymnasiums_own_processes_play_it():
    name, options = "vwjax.integrations.gymnasium:vwjax/World-v0", {"case": 1}
    make = functools.partial(gymnasium.make, name, cases=CASES, settings=SETTINGS)
    with closing(gymnasium.vector.AsyncVectorEnv([make] * 2, context="spawn")) as envs:
        first, _ = envs.reset(options=options)
        np.testing.assert_equal(first["text"], (make().reset(options=options)[0]["text"],) * 2)
        later = envs.step([solution_text(CASES[1]), IDLE])[0]["text"]
        assert later[0].startswith("done") and later[1].startswith("error")
        assert envs.step(["Done."] * 2)[1].tolist() == [1, 0]


def test_verl_gets_the_loops_reward_from_a_whole_response():
    case = CASES[0]
    one, two = (solution_text(case, [step]) for step in case.solution)
    stray = call("asset_delete", id=int(case.world.instance_id[-1])) * 2
    # As verl decodes it: the prompt opened the first thought, and observations lie between turns.
    response = (
        f"Not {stray}{one.removeprefix('<think>')}\nuser\ndone\nassistant\n{two}<think>{stray}"
    )
    asked = {"data_source": "vwjax", "ground_truth": ground_truth_of(case), "extra_info": {}}
    assert compute_score(solution_str=response, **asked)["score"] == 1
    texts, truths = (
        [one, "No.", one + call("asset_add", asset="well", x=1, y=1)],
        [asked["ground_truth"]] * 3,
    )
    scores = compute_scores(
        data_sources=[""] * 3, solution_strs=texts, ground_truths=truths, extra_infos=[{}] * 3
    )
    assert [(each["score"], each["scope_violation"]) for each in scores] == [
        (0.5, 0),
        (0, 0),
        (0, 1),
    ]
    for truth, cause in (
        ("{", "not valid JSON"),
        (ground_truth_of(case_of([])), "needs replies and a judge"),
    ):
        with pytest.raises(InputError, match=cause):
            compute_score("", "", truth)


def client_of(judge=None, token="", library=None):
    app = make_app(library or builtin_library(), SETTINGS, judge)
    return TestClient(Guarded(app, token), base_url="http://127.0.0.1")


def test_the_service_scores_maps_and_replies_and_a_bad_case_has_no_reward():
    (episode,) = run_episodes(CASES[:1], OraclePolicy(), SETTINGS)
    truth = json.loads(ground_truth_of(CASES[0]))
    cases = [
        truth | {"final_map": episode.map()},
        truth | {"replies": [reply.text for reply in episode.replies]},
        truth | {"replies": ["Done.", episode.replies[0].text]},
        truth | {"final_map": map_of([scatter("grass", num=10**9)])},
        truth | {"final_map": {"a": json.loads("[" * 200 + "]" * 200)}},
        {"id": "\ud800", "init_map": {}, "final_map": {}},
        7,
    ]
    results = (
        client_of()
        .post(
            "/score",
            content=json.dumps({"cases": cases}),
            headers={"content-type": "application/json"},
        )
        .json()["results"]
    )
    assert [each["reward"] for each in results] == [1, 1, 0, None, None, None, None]
    causes = ["at most 100000", "nested too deeply", "needs replies and a judge", "an object"]
    assert all(cause in each["error"] for cause, each in zip(causes, results[3:], strict=True))


@pytest.mark.integration
def test_the_service_pays_by_constraints_or_by_a_judge_whose_failure_is_no_zero(dataset, keys):
    case = next(each for each in dataset.cases("test") if each.query_type == "fuzzy_edit")
    (episode,) = run_episodes(
        [case], OraclePolicy(), EpisodeSettings(views=(), retriever="lexical")
    )
    record = json.loads(ground_truth_of(case)) | {
        "replies": [each.text for each in episode.replies]
    }

    def score(judge):
        client = client_of(judge, library=dataset.library)
        return client.post("/score", json={"cases": [record]}).json()["results"][0]

    assert score(None)["reward"] == 1
    for reply, reward in ((lambda _: 500, None), (judgement, 1)):
        with chat_model("openai", reply) as (model, _):
            found = score(Judge(JudgeSettings(model=model, retries=0, width=64, height=64)))
        assert (found["reward"], "error" in found) == (reward, reward is None)


def test_the_service_draws_what_an_episode_shows():
    case = case_of([thing("well", 5, 5), thing("oak", 9, 20)])
    (episode,) = run_episodes([case], Scripted(call("asset_delete", id=2)), SETTINGS)
    record = json.loads(ground_truth_of(case)) | {"final_map": episode.map()}
    asked = {"cases": [record, {"final_map": {"a": {"b": [{}]}}}], "width": 64, "height": 64}
    drawn, bad = client_of().post("/render", json=asked | {"format": "png"}).json()["results"]
    assert list(drawn["images"]) == list(SETTINGS.views) and "name is missing" in bad["error"]
    top = np.asarray(Image.open(io.BytesIO(base64.b64decode(drawn["images"]["top"]))))
    np.testing.assert_array_equal(top, episode.observations[-1].views[4])


def test_the_service_gives_an_episodes_observations_turn_by_turn():
    (episode,) = run_episodes(CASES[:1], OraclePolicy(), SETTINGS)
    truth, said = json.loads(ground_truth_of(CASES[0])), [each.text for each in episode.replies]
    asked = [truth | {"replies": said[:turn]} for turn in range(3)]
    *found, ended, bad = client_of().post("/observe", json={"cases": [*asked, 7]}).json()["results"]
    assert found[0]["system_prompt"] == episode.system_prompt and len(found[0]["tools"]) == 5
    assert [each["text"] for each in found] == [each.text for each in episode.observations]
    assert [len(each["images"]) for each in found] == [5, 5] and found[0]["images"] != found[1][
        "images"
    ]
    assert ended["done"] and bad["id"] == 3 and "error" in bad


def test_requests_that_wait_are_served_together():
    batches, busy = [], threading.Lock()
    served = Coalescer(lambda items: batches.append(items) or [2 * n for n in items], busy)
    with ThreadPoolExecutor(4) as threads:
        with busy:
            answers = threads.map(served, [[1, 2], [3], [], [4]])
            while len(served._waiting) < 4:
                time.sleep(0.001)
        assert (list(answers), len(batches)) == ([[2, 4], [6], [], [8]], 1)


def test_a_bad_case_among_requests_that_are_served_together_fails_alone():
    def serve(items):
        if 3 in items:
            raise InputError("three is bad")
        return [{"reward": 6 / each} for each in items]

    served = Coalescer(serve, busy := threading.Lock(), reward=None)
    with ThreadPoolExecutor(3) as threads, busy:
        good, bad, fatal = (threads.submit(served, each) for each in ([1, 2], [3, 6], [0]))
        while len(served._waiting) < 3:
            time.sleep(0.01)
    assert good.result() == [{"reward": 6}, {"reward": 3}]
    assert bad.result() == [{"reward": None, "error": "three is bad"}, {"reward": 1}]
    assert isinstance(fatal.exception(), ZeroDivisionError)

    case = json.loads(ground_truth_of(generate_case(0))) | {"replies": ["Done."]}
    wrong = case | {"query": case["query"] | {"objects_allowed": -1}}
    first, second = client_of().post("/score", json={"cases": [wrong, case]}).json()["results"]
    assert "objects_allowed" in first["error"] and (first["reward"], second["reward"]) == (None, 0)


def test_the_service_describes_itself_and_refuses_what_it_should():
    client, locked = client_of(), client_of(token="0123456789abcdef")
    described = client.get("/openapi.json").json()
    assert set(described["paths"]) == {"/health", "/score", "/observe", "/render"}
    assert "replies" in described["components"]["schemas"]["CaseIn"]["properties"]
    refusals = [
        client.post("/score", json={"cases": [], "rules": "lax"}),
        client.post("/render", json={"cases": [{}] * 100}),
        client.post("/score", content=b" " * (64 * 2**20 + 1)),
        client.get("/health", headers={"Origin": "http://elsewhere.invalid"}),
        client.get("/health", headers={"Host": "elsewhere.invalid"}),
        locked.get("/health", headers={"Authorization": "Bearer 0123456789abcdeg"}),
        locked.get("/health", headers={"Authorization": "Bearer 0123456789abcdef"}),
    ]
    assert [each.status_code for each in refusals] == [422, 422, 413, 403, 403, 401, 200]
    assert refusals[0].json()["detail"].startswith("body.rules: ")
