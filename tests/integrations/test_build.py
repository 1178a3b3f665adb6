"""`vwjax build`, on models at the wire."""

import base64
import io
import json
import os
import signal
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.helpers import FIXTURES, Scripted, call
from tests.wire import chat_model
from vwjax.agent import EpisodeSettings, run_episodes, write_episode
from vwjax.cli.main import main
from vwjax.data import Deleted, builtin_library, generate_case, make_case, write_case
from vwjax.data.opening import library_named
from vwjax.evaluation.opening import origin_of, read_states
from vwjax.integrations.talking.screen import Screen

pytestmark = pytest.mark.usefixtures("keys")

SMALL = [
    "--data",
    "generated",
    "--episode.width",
    "64",
    "--episode.height",
    "64",
    "--episode.room",
    "8",
]


def add(name, x):
    return [{"name": "asset_add", "arguments": {"asset": name, "x": x, "y": 5}}]


def builder(sent):
    """Adds what the request's last word names."""
    if sent.turn > 1:
        return "There \x1b[2J[red]it is."
    return add(sent.text.split("\nThe plot runs")[0].split()[-1], 5 * (1 + sent.text.count("\n- ")))


@pytest.fixture
def build(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, typed="", out="world"):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        status = main(["build", *map(str, arguments), "--out", out, *SMALL])
        return status, capsys.readouterr().out

    return run


def names(folder):
    states = read_states(folder, builtin_library())
    return [[s.case.catalog.name(number) for number in s.case.world.name] for s in states]


def test_a_chat_builds_undoes_saves_and_changes_its_model(build, tmp_path):
    with (
        chat_model("openai", builder) as (first, seen),
        chat_model("gemini", builder) as (second, later),
    ):
        typed = f"a barn\n/save '副本 1'\n/undo\n/model nobody\n/model {second}\nan oak\n"
        typed += "/save '副本 1'\n/quit\nnot sent\n"
        status, printed = build("a well", "--policy", first, typed=typed)
    assert names(tmp_path / "world") == [[], ["well"], ["well", "oak"]]
    assert names(tmp_path / "副本 1")[-1] == ["well", "barn"]
    assert (status, len(seen), len(later)) == (1, 4, 2)
    assert "nobody is not" in printed and "already exists" in printed
    assert printed.count("There \\x1b[2J[red]it is.\n") == 3
    assert "a well" in later[0].text and "barn" not in later[0].text and later[0].images == 5
    assert seen[1].body["messages"][2]["tool_calls"][0]["function"]["name"] == "asset_add"
    assert "thoughtSignature" in later[1].body["contents"][1]["parts"][0]


@pytest.fixture
def ctrl_c():
    """A shell starts its background jobs with SIGINT ignored."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@pytest.mark.usefixtures("ctrl_c")
@pytest.mark.parametrize("service", ["openai", "gemini"])
def test_text_shows_as_it_comes_and_ctrl_c_keeps_the_world(service, build, tmp_path, monkeypatch):
    shown, over, stream = threading.Event(), threading.Event(), Screen.stream
    monkeypatch.setattr(Screen, "stream", lambda *given: (stream(*given), shown.set()))

    def never_ends():
        yield "Next I will"
        if shown.wait(60):
            os.kill(os.getpid(), signal.SIGINT)
            over.wait(60)

    with chat_model(service, lambda sent: never_ends() if sent.turn > 1 else add("tent", 5)) as (
        model,
        _,
    ):
        status, printed = build("a camp", "--policy", model, typed="/help\n")
        over.set()
    assert status == 0 and "Next I will\nStopped." in printed and "/undo" in printed
    assert names(tmp_path / "world")[-1] == ["tent"]


@pytest.mark.parametrize("service", ["openai", "gemini"])
def test_an_answer_that_breaks_off_is_an_error(service, build):
    with chat_model(service, lambda _: (words for words in ["Half an"])) as (model, _):
        status, printed = build("a camp", "--policy", model)
    assert status == 1 and "the answer broke off" in printed


def test_a_case_is_taken_up_and_its_result_can_be_scored_and_taken_up_again(
    build, tmp_path, capsys
):
    write_case(generate_case(3), tmp_path / "case")
    assert build("--policy", "oracle", "--from", "case", typed="/task\n")[0] == 0
    assert main(["score", "world", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["total_reward"] == 1
    assert build("--policy", "noop", "--from", "world", typed="/undo\n", out="again")[0] == 0
    assert (len(names(tmp_path / "world")), len(names(tmp_path / "again"))) == (2, 1)
    assert build("--policy", "noop")[0] == 2  # the folder is taken


def test_a_served_model_can_be_sent_the_latest_images_only(build):
    with chat_model("openai", builder) as (model, seen):
        build("a well", "--policy", model, "--episode.latest-images-only")
    assert [json.dumps(each.body).count("data:image") for each in seen] == [5, 5]


def test_an_evaluations_episode_opens_with_the_ids_that_its_calls_use(tmp_path):
    arguments = ["--policy", "oracle", "--limit", "2", "--no-both-rules", "--out", str(tmp_path)]
    assert main(["eval", *arguments, *SMALL]) == 0
    folder, case = tmp_path / "episodes/test-0-1", generate_case(1)
    before, after = read_states(folder, library_named(origin_of(folder).data))
    (gone,) = {*before.case.world.instance_id} - {*after.case.world.instance_id}
    assert gone == case.solution[0].instance_id and after.note == f'asset_delete {{"id": {gone}}}'


def test_a_saved_world_of_version_1_opens():
    states = read_states(FIXTURES / "world-v1", builtin_library())
    assert [state.case.world.instance_id.tolist() for state in states] == [[], [1], [1, 2], [2]]
    assert "asset_delete" in states[-1].note


def test_the_model_is_told_of_the_ground_and_sees_all_that_it_builds(build):
    places = iter([("barrel", 5), ("cottage", 30), ("well", 500)])

    def reply(sent):
        if sent.turn > 1:
            return "Done."
        name, x = next(places)
        return [{"name": "asset_add", "arguments": {"asset": name, "x": x, "y": x}}]

    with chat_model("openai", reply) as (model, seen):
        build("a barrel", "--policy", model, "--side", 40, typed="a cottage\na well\n")
    assert "from 0 to 40 m in x" in seen[0].text
    assert "off the map" in seen[5].text and "off the map" not in seen[3].text
    before, after = (last_picture(each) for each in seen[2:4])
    colours = [{*map(tuple, np.reshape(each, (-1, 3)) // 64)} for each in (before, after)]
    assert colours[1] - colours[0], "the cottage is not in the top view"


def last_picture(sent):
    urls = [p["image_url"]["url"] for p in sent.body["messages"][-1]["content"] if "image_url" in p]
    return Image.open(io.BytesIO(base64.b64decode(urls[-1].partition(",")[2])))


def test_a_reopened_world_goes_on_as_if_it_had_never_closed(build, tmp_path):
    delete = [{"name": "asset_delete", "arguments": {"id": 2}}]
    script = iter(
        [add("well", 5), add("oak", 15), "Both.", delete, "Gone.", add("barn", 25), "Ok."]
    )
    with chat_model("openai", lambda _: next(script)) as (model, seen):
        build("two things", "--policy", model, typed="not the oak\n")
        assert build("a barn", "--policy", model, "--from", "world")[0] == 0
    last = read_states(tmp_path / "world", builtin_library())[-1]
    assert last.case.world.instance_id.tolist() == [1, 3]
    assert "Earlier request: not the oak" in seen[-2].text
    build("--policy", "noop", "--from", "world", typed="/undo\n/undo\n")
    assert names(tmp_path / "world")[-1] == ["well", "oak"]
    build("--policy", "noop", "--from", "world", typed="/undo\n")
    assert names(tmp_path / "world") == [[]]


def test_a_reply_that_is_cut_off_says_so(build):
    with chat_model("openai", lambda _: "cut off") as (model, _):
        assert "cut off at the limit" in build("a camp", "--policy", model)[1]


def test_a_picture_goes_with_the_request(build, tmp_path, capsys):
    Image.new("RGBA", (300, 100), (255, 0, 0, 255)).save(tmp_path / "my place.png")
    with chat_model("openai", lambda sent: add("well", 5) if sent.turn == 1 else "Done.") as (
        model,
        seen,
    ):
        assert build("--picture", "my place.png", "--policy", model, typed="again\n")[0] == 0
        assert build("more", "--from", "world", "--policy", model)[0] == 0
        assert build("--picture", "world/query.json", "--policy", model, out="other")[0] == 2
    assert "Rebuild the place in the picture." in seen[0].text
    assert [each.images for each in seen] == [1, 5, 6, 5, 6, 5]
    url = seen[0].body["messages"][1]["content"][-1]["image_url"]["url"]
    red, green, _ = Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).getpixel(
        (32, 32)
    )
    assert red > 240 > 15 > green


def resize(side):
    return [{"name": "map_resize", "arguments": {"x": side, "y": side}}]


def sides(folder):
    return [state.case.world.bounds[1, 0] for state in read_states(folder, builtin_library())]


@pytest.mark.integration
def test_one_request_can_enlarge_the_map_and_add_a_thousand_objects(tmp_path, monkeypatch):
    asked = {"asset": "pine", "count": 1000, "x0": 0, "y0": 0, "x1": 300, "y1": 300}
    calls = [*resize(300), {"name": "asset_scatter", "arguments": asked}]
    monkeypatch.setattr("sys.stdin", io.StringIO())
    with chat_model("openai", lambda sent: calls if sent.turn == 1 else "Done.") as (model, seen):
        flags = ["--policy", model, "--out", str(tmp_path / "wood"), *SMALL[:-2]]
        assert main(["build", "A 300-metre-wide wood", *flags]) == 0
    assert sides(tmp_path / "wood") == [40, 300] and len(names(tmp_path / "wood")[-1]) == 1000
    assert "Faults: none" in seen[1].text and "Overview of 1000 objects" in seen[1].text


def test_a_size_is_the_models_to_set_and_goes_with_its_request(build, tmp_path, capsys):
    script = iter(
        [add("well", 5), "Ok.", add("oak", 15), resize(20_000), resize(90) + add("barn", 80), "Ok."]
    )
    with chat_model("openai", lambda _: next(script)) as (model, seen):
        assert build("a well", "--policy", model, typed="A bay 20 km across\n")[0] == 0
    assert "less than or equal to 10000" in seen[4].text and "from 0 to 90 m" in seen[5].text
    assert seen[5].turn == 4 and sides(tmp_path / "world") == [40, 40, 40, 90]
    assert main(["score", "world", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["height_pass"]
    build("--policy", "noop", "--from", "world", typed="/undo\n")
    assert sides(tmp_path / "world") == [40, 40] and names(tmp_path / "world")[-1] == ["well"]
    assert "90" not in (tmp_path / "world/init_map.json").read_text("utf-8")


def test_a_rejected_request_leaves_no_trace_and_the_next_is_still_sent(build, tmp_path):
    script = iter([400, 400, 400, add("well", 5), "Ok."])
    with chat_model("openai", lambda _: next(script)) as (model, seen):
        assert build("one", "--policy", model, typed="two\nthree\na well\n")[0] == 0
    assert names(tmp_path / "world")[-1] == ["well"] and "Earlier request" not in seen[3].text


def test_a_second_chat_on_one_world_is_refused(build, tmp_path):
    def reply(_):
        statuses.append(main(["build", "--policy", "noop", "--from", "world", "--out", "world"]))
        return "Ok."

    statuses = []
    with chat_model("openai", reply) as (model, _):
        assert build("a well", "--policy", model)[0] == 0
    assert statuses == [2]


def test_a_turn_that_met_a_full_disk_is_written_by_the_next_save(build, tmp_path, monkeypatch):
    def write_bytes(path, data):
        if path.parent.name == "turn_1" and next(faults, None):
            raise OSError(28, "No space left on device")
        return real(path, data)

    faults, real = iter([True]), Path.write_bytes
    monkeypatch.setattr(Path, "write_bytes", write_bytes)
    with chat_model("openai", builder) as (model, _):
        assert "No space left" in build("a well", "--policy", model, typed="an oak\n")[1]
    assert names(tmp_path / "world") == [[], ["well"], ["well", "oak"]]


def test_an_object_has_one_id_in_a_folder_and_in_each_of_its_maps(tmp_path):
    case = make_case(
        "Edit.",
        {n: ("oak", 3 * n, 5) for n in (1, 2, 3)},
        [Deleted(expected_name="oak", expected_pos=[3, 5, 0])],
    )
    script = Scripted(call("asset_delete", id=1), call("asset_add", asset="oak", x=6, y=5))
    write_episode(run_episodes([case], script, EpisodeSettings(width=8, height=8))[0], tmp_path)
    paths = (tmp_path, tmp_path / "turn_1/map.json", tmp_path / "final_map.json")
    found = [
        [s.case.world.instance_id.tolist() for s in read_states(p, case.library)] for p in paths
    ]
    assert found == [[[1, 2, 3], [2, 3], [2, 3, 4]], [[2, 3]], [[2, 3, 4]]]
