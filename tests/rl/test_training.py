import json
import shutil

import filelock
import pytest

from tests.helpers import FIXTURES, json_lines
from vwjax import InputError
from vwjax.cli.main import main
from vwjax.rl import TrainConfig, load_config, train
from vwjax.rl.config import preset_names, with_overrides

CONFIG = with_overrides(load_config("smoke"), {"checkpoint_every": 2})


def records(folder):
    lines = json_lines((folder / "metrics.jsonl").read_text())
    return [{key: value for key, value in line.items() if key[-2:] != "_s"} for line in lines]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    assert main(["train", "smoke", "--checkpoint-every", "2", "--out", str(folder)]) == 0
    return folder


def test_the_command_writes_its_files(finished):
    summary = json.loads((finished / "summary.json").read_text())
    assert list(summary["pass_at_1"]) == ["base", "sft", "grpo"]
    assert (summary["eval_cases"], summary["steps"]) == (4, {"base": 2, "sft": 4, "grpo": 3})
    assert summary["wall_s"] > 0
    assert TrainConfig.model_validate_json((finished / "config.json").read_text()) == CONFIG
    assert [r["stage"] for r in records(finished)].count("eval") == 3
    page = (finished / "report.html").read_text("utf-8")
    assert page.count('alt="top view"') >= 8
    assert "<think>" not in page


def test_each_step_says_where_its_time_went(finished):
    before, step = json_lines((finished / "metrics.jsonl").read_text())[-3:-1]
    assert {"data", "sample", "step", "render", "observe", "verify", "learn"} <= set(step["time_s"])
    assert 0 < sum(step["time_s"].values()) <= step["wall_s"] - before["wall_s"] + 0.02


def test_worlds_can_be_built_from_an_imported_library(tmp_path):
    library, shorter = str(FIXTURES / "library-v1"), ["--grpo.steps", "0", "--warmup.steps", "0"]
    assert main(["train", "smoke", "--assets", library, *shorter, "--out", str(tmp_path)]) == 0
    assert "- flag " in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("stop_after", [1, 4, 6, 8, 9, 11, 12])
def test_an_interrupted_run_resumes_to_the_unbroken_one(finished, tmp_path, stop_after):
    seen = []

    def interrupt(record):
        seen.append(record)
        if len(seen) == stop_after:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(CONFIG, tmp_path, on_record=interrupt)
    train(CONFIG, tmp_path, on_record=seen.append)
    assert records(tmp_path) == records(finished)
    assert len(seen) <= len(records(finished)) + 2  # at most one checkpoint's steps are repeated


def test_a_finished_run_is_not_trained_again(finished):
    assert train(CONFIG, finished, on_record=pytest.fail) == json.loads(
        (finished / "summary.json").read_text()
    )


def test_other_settings_or_a_second_run_cannot_take_the_folder(finished):
    with pytest.raises(InputError, match=r"grpo\.steps is 3, not 9"):
        train(with_overrides(CONFIG, {"grpo": {"steps": 9}}), finished)
    with filelock.FileLock(finished / ".lock"), pytest.raises(InputError, match="another run"):
        train(CONFIG, finished)


def test_a_folder_of_something_else_is_left_alone(tmp_path):
    (tmp_path / "metrics.jsonl").write_text("mine")
    with pytest.raises(InputError, match="no vwjax run"):
        train(CONFIG, tmp_path)
    assert (tmp_path / "metrics.jsonl").read_text() == "mine"


def test_a_run_folder_of_version_1_resumes(tmp_path):
    shutil.unpack_archive(FIXTURES / "run-v1.zip", tmp_path)
    stored = records(tmp_path)
    assert [record["stage"] for record in stored][-1] == "grpo"
    summary = train(
        TrainConfig.model_validate_json((tmp_path / "config.json").read_text()), tmp_path
    )
    assert records(tmp_path)[: len(stored)] == stored
    assert summary["steps"]["grpo"] == 3


@pytest.mark.parametrize("name", preset_names())
def test_every_preset_parses(name):
    assert load_config(name).grpo.group_size == 8


def test_a_file_overrides_only_the_keys_that_it_gives(tmp_path):
    (tmp_path / "mine.toml").write_text("[episode]\r\nwidth = 96\r\n", "utf-8-sig")
    assert load_config(tmp_path / "mine.toml").episode == TrainConfig().episode.model_copy(
        update={"width": 96}
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[grpo]\nstpes = 3", "mine.toml: grpo.stpes: Extra inputs"),
        ("[episode]\nwidth = 100", "multiples of 32"),
        ("[sft]\nlearning_rate = nan", "sft.learning_rate"),
        ("[episode.look]\nshadow = false", "episode.look.shadow"),
        ("seed = ", "not valid TOML"),
        ("version = 2", "version"),
    ],
)
def test_a_bad_config_fails_before_any_work(tmp_path, capsys, text, message):
    (tmp_path / "mine.toml").write_text(text)
    assert main(["train", str(tmp_path / "mine.toml"), "--out", str(tmp_path / "run")]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
