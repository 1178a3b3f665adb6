import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import filelock
import jax
import markupsafe
import numpy as np
import orbax.checkpoint as ocp
import pytest

from tests.helpers import FIXTURES, ROOT, json_lines
from tests.rl.rig import assert_same_run, interrupt, largest_gap, records, saved_weights, smoke
from vwjax import InputError
from vwjax.cli.main import main
from vwjax.rl import TrainConfig, load_config, train
from vwjax.rl.learning.network import flat
from vwjax.rl.run.checkpoints import saved_steps
from vwjax.rl.run.folder import stored_config
from vwjax.rl.training import open_run
from vwjax.utils.settings import presets, with_overrides

CONFIG = smoke(checkpoint_every=2)


def run_with_fault(fault, folder):
    command = [sys.executable, "-m", "tests.rl.faulty_run", fault, folder]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    assert main(["train", "smoke", "--checkpoint-every", "2", "--out", str(folder)]) == 0
    return folder


@pytest.mark.integration
def test_the_command_writes_its_files(finished):
    summary = json.loads((finished / "summary.json").read_text())
    assert list(summary["pass_at_1"]) == ["base", "sft", "grpo"]
    assert (summary["eval_cases"], summary["steps"]) == (4, {"base": 2, "sft": 4, "grpo": 3})
    assert summary["wall_s"] > 0
    assert TrainConfig.model_validate_json((finished / "config.json").read_text()) == CONFIG
    assert [r["stage"] for r in records(finished)].count("eval") == 3
    page = (finished / "report.html").read_text("utf-8")
    assert page.count("As the policy saw it") >= 8
    assert "<think>" not in page


@pytest.mark.integration
def test_eval_scores_a_run_as_its_training_did(finished, tmp_path):
    assert main(["eval", "--policy", str(finished), "--out", str(tmp_path)]) == 0
    ours, trained = (
        json.loads((each / "summary.json").read_text()) for each in (tmp_path, finished)
    )
    assert (ours["cases"], ours["failure_modes"]) == (4, trained["failure_modes"]["grpo"])
    story = json.loads(next(tmp_path.glob("episodes/*-0/episode.json")).read_text())
    assert markupsafe.escape(story["turns"][0]["said"]) in (finished / "report.html").read_text(
        "utf-8"
    )


@pytest.mark.integration
def test_each_step_says_where_its_time_went(finished):
    before, step = json_lines((finished / "metrics.jsonl").read_text())[-3:-1]
    assert {"data", "sample", "step", "render", "observe", "verify", "learn"} <= set(step["time_s"])
    assert 0 < sum(step["time_s"].values()) <= step["wall_s"] - before["wall_s"] + 0.02


@pytest.mark.integration
def test_worlds_can_be_built_from_an_imported_library(tmp_path):
    library, shorter = str(FIXTURES / "library-v1"), ["--grpo.steps", "0", "--warmup.steps", "0"]
    assert main(["train", "smoke", "--assets", library, *shorter, "--out", str(tmp_path)]) == 0
    assert "- flag " in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.integration
@pytest.mark.parametrize("stop_after", [1, 4, 6, 8, 9, 11, 12])
def test_an_interrupted_run_resumes_to_the_unbroken_one(finished, tmp_path, stop_after):
    interrupt(CONFIG, tmp_path, stop_after)
    seen = []
    train(CONFIG, tmp_path, on_record=seen.append)
    assert_same_run(tmp_path, finished)
    assert stop_after + len(seen) <= len(records(finished)) + 2  # one checkpoint's steps repeat


@pytest.mark.integration
def test_a_run_resumes_at_the_end_of_an_epoch(tmp_path):
    config = with_overrides(CONFIG, {"sft": {"queries": 8}, "grpo": {"queries": 4}})
    train(config, tmp_path / "unbroken")
    for records_made in (6, 6):  # each is a step past a checkpoint that ends an epoch
        interrupt(config, tmp_path / "broken", records_made)
    train(config, tmp_path / "broken")
    assert_same_run(tmp_path / "broken", tmp_path / "unbroken")


@pytest.mark.integration
def test_a_run_killed_during_a_save_resumes_to_the_unbroken_one(finished, tmp_path):
    assert run_with_fault("kill", tmp_path).returncode == -signal.SIGKILL
    assert any(not path.name.isdigit() for path in (tmp_path / "checkpoints").iterdir())
    train(CONFIG, tmp_path)
    assert_same_run(tmp_path, finished)


@pytest.mark.integration
def test_a_full_disk_stops_a_run_and_leaves_its_last_checkpoint(finished, tmp_path):
    stopped = run_with_fault("full-disk", tmp_path)
    assert stopped.returncode == 2
    assert "earlier ones are intact" in stopped.stderr
    # TensorStore may print a traceback of its own, if a write ends after Orbax has given up.
    assert "vwjax/rl" not in stopped.stderr
    seen = []
    train(CONFIG, tmp_path, on_record=seen.append)
    assert (seen[0]["stage"], seen[0]["step"]) == ("sft", 3)
    assert_same_run(tmp_path, finished)


@pytest.mark.integration
def test_a_weight_that_is_not_finite_is_never_saved(tmp_path):
    config = with_overrides(CONFIG, {"checkpoint_every": 1, "sft": {"learning_rate": 1e12}})
    with pytest.raises(FloatingPointError, match="lower learning rate"):
        train(config, tmp_path)
    assert records(tmp_path)[-1]["stage"] == "sft"
    assert all(np.isfinite(each).all() for each in flat(saved_weights(tmp_path)).values())


@pytest.mark.integration
def test_a_finished_run_is_not_trained_again(finished):
    assert train(CONFIG, finished, on_record=pytest.fail) == json.loads(
        (finished / "summary.json").read_text()
    )


@pytest.mark.integration
def test_other_settings_or_a_second_run_cannot_take_the_folder(finished):
    with pytest.raises(InputError, match=r"grpo\.steps is 3, not 2"):
        train(with_overrides(CONFIG, {"grpo": {"steps": 2}}), finished)
    with filelock.FileLock(finished / ".lock"), pytest.raises(InputError, match="another run"):
        train(CONFIG, finished)


def test_a_folder_of_something_else_is_left_alone(tmp_path):
    (tmp_path / "metrics.jsonl").write_text("mine")
    with pytest.raises(InputError, match="no vwjax run"):
        train(CONFIG, tmp_path)
    assert (tmp_path / "metrics.jsonl").read_text() == "mine"


def by_name(tree):
    return {".".join(map(str, place)): np.asarray(each) for place, each in flat(tree).items()}


def test_a_checkpoint_of_version_1_is_restored_exactly(tmp_path):
    shutil.unpack_archive(FIXTURES / "run-v1.zip", tmp_path)
    reader, state = ocp.PyTreeCheckpointer(), tmp_path / "checkpoints/10/state"
    as_numpy = ocp.RestoreArgs(restore_type=np.ndarray)
    kinds = jax.tree.map(lambda _: as_numpy, reader.metadata(state).item_metadata.tree)
    stored = reader.restore(state, restore_args=kinds)
    with open_run(stored_config(tmp_path), tmp_path, 0) as run:
        assert (run.progress.stages_done, run.progress.step) == (2, 2)
        np.testing.assert_equal(by_name(run.state.weights), by_name(stored["weights"]))
        np.testing.assert_equal(by_name(run.state.reference), by_name(stored["reference"]))
        moments = run.state.optimiser[1].nu, stored["optimiser"][1]["nu"]
        np.testing.assert_equal(*map(by_name, moments))
    assert largest_gap(stored["weights"], stored["reference"]) > 0


@pytest.mark.integration
def test_a_run_folder_of_version_1_resumes(tmp_path):
    shutil.unpack_archive(FIXTURES / "run-v1.zip", tmp_path)
    stored = records(tmp_path)
    assert [record["stage"] for record in stored][-1] == "grpo"
    summary = train(
        TrainConfig.model_validate_json((tmp_path / "config.json").read_text()), tmp_path
    )
    *kept, repeated = records(tmp_path)[: len(stored)]  # the last is past its checkpoint
    assert kept == stored[:-1] and (repeated["stage"], repeated["step"]) == ("grpo", 3)
    assert summary["steps"]["grpo"] == 3
    assert summary["unscored"] == {"base": 0, "sft": 0, "grpo": 0}
    assert main(["report", str(tmp_path), "--out", str(tmp_path)]) == 0
    assert main(["export", str(tmp_path), "--out", str(tmp_path / "exported")]) == 0


@pytest.mark.parametrize("name", presets())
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
        ("[model]\nexperts = 4\nmlp_width = 32", "neither model.mlp_width nor twice"),
        ("[grpo]\noverlap = true", "grpo.overlap needs vllm"),
        ("[vllm]\nurls = ['localhost:8000']", "vllm.urls"),
        ("seed = ", "not valid TOML"),
        ("version = 2", "version"),
    ],
)
def test_a_bad_config_fails_before_any_work(tmp_path, capsys, text, message):
    (tmp_path / "mine.toml").write_text(text)
    assert main(["train", str(tmp_path / "mine.toml"), "--out", str(tmp_path / "run")]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def cut_short(checkpoint):
    for path in filter(Path.is_file, checkpoint.glob("state/**/d/*")):
        path.write_bytes(path.read_bytes()[:10])


@pytest.mark.integration
def test_a_truncated_checkpoint_is_named_and_the_one_before_is_used(finished, tmp_path, caplog):
    run = shutil.copytree(finished, tmp_path / "run")
    latest, before = (run / "checkpoints" / str(step) for step in saved_steps(run)[:2])
    cut_short(latest)
    assert main(["export", str(run), "--out", str(tmp_path / "out")]) == 0
    assert f"{latest} is damaged, so {before} is used" in caplog.text
    train(CONFIG, run)
    assert_same_run(run, finished)
    for step in saved_steps(run):
        cut_short(run / "checkpoints" / str(step))
    with pytest.raises(InputError, match="is damaged or cut short"):
        saved_weights(run)


@pytest.mark.integration
def test_a_run_does_not_resume_on_an_edited_library(tmp_path):
    library = shutil.copytree(FIXTURES / "library-v1", tmp_path / "library")
    config = with_overrides(CONFIG, {"assets": library})
    interrupt(config, tmp_path / "run", 3)
    index = library / "library.json"
    index.write_text(index.read_text().replace('"flag"', '"banner"'))
    with pytest.raises(InputError, match=r"since this run began, assets .*library has changed"):
        train(config, tmp_path / "run")


@pytest.mark.integration
def test_an_evaluation_is_refused_once_its_policy_has_trained_further(tmp_path, capsys):
    command = [
        "eval",
        "--policy",
        str(tmp_path / "run"),
        "--limit",
        "1",
        "--out",
        str(tmp_path / "e"),
    ]
    interrupt(CONFIG, tmp_path / "run", 6)
    assert main(command) == 0
    train(CONFIG, tmp_path / "run")
    assert main(command) == 2
    assert "has been trained further" in capsys.readouterr().err


@pytest.mark.integration
@pytest.mark.parametrize("command", ["eval", "build"])
def test_code_that_only_a_run_s_settings_name_is_not_run(finished, tmp_path, capsys, command):
    run, code = shutil.copytree(finished, tmp_path / "run"), tmp_path / "theirs.py"
    code.write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    settings = json.loads((run / "config.json").read_text())
    settings["episode"]["tools"] = [f"{code}:Tool"]
    (run / "config.json").write_text(json.dumps(settings))
    arguments = [command, "--policy", str(run), "--out", str(tmp_path / "out")]
    assert main(arguments) == 2
    assert "--episode.tools" in capsys.readouterr().err and not (tmp_path / "ran").exists()
    assert main(["export", str(run), "--out", str(tmp_path / "model")]) == 0
    assert not (tmp_path / "ran").exists()
    main([*arguments, "--episode.tools", f"{code}:Tool"])
    assert (tmp_path / "ran").exists()
