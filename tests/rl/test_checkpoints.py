"""Keeping checkpoints, naming them, going on from a finished run, and starting from another."""

import json
import shutil
from unittest import mock

import jax
import numpy as np
import pytest

from tests.helpers import FIXTURES
from tests.rl.rig import assert_same_run, largest_gap, records, saved_weights, smoke
from vwjax import InputError
from vwjax.cli.main import main
from vwjax.rl import train, training, with_overrides
from vwjax.rl.run.checkpoints import Progress, find_checkpoint, open_checkpoints, saved_steps
from vwjax.utils.provenance import record_provenance

# Its rewards are all 0, so weight decay is what moves the weights in GRPO.
CONFIG = smoke(checkpoint_every=1, keep_checkpoints="all", grpo={"final_rate_share": 1})


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    train(CONFIG, folder := tmp_path_factory.mktemp("at@home"))
    return folder


def steps_of(folder):
    return [record for record in records(folder) if record["stage"] == "grpo"]


def test_saved_states_come_back_exactly_and_the_end_of_a_stage_is_kept(rig, tmp_path):
    state = rig.begin()
    with open_checkpoints(tmp_path, 1) as checkpoints:
        for number in (1, 2, 3):
            state = state.replace(weights=jax.tree.map(lambda x: np.asarray(x) + 1, state.weights))
            checkpoints.save(state, Progress(step=number, records=number), stage_ends=[1])
        restored, progress = checkpoints.restore(rig.learner)
    assert (saved_steps(tmp_path), progress.step) == ([3, 1], 3)
    assert largest_gap(restored.weights, state.weights) == 0
    assert largest_gap(restored.reference, rig.weights) == 0


@pytest.mark.integration
def test_a_checkpoint_is_named_by_its_step_or_stage(run, tmp_path, capsys):
    for same in (("sft", "0", "sft:4"), ("grpo", "3", None), ("base", "warmup:2")):
        assert len({find_checkpoint(run, each) for each in same}) == 1
    assert largest_gap(saved_weights(run, "1"), saved_weights(run)) > 0
    assert main(["export", f"{run}@9", "--out", str(tmp_path / "none")]) == 2
    assert (
        "has no checkpoint @9, only grpo, 3, 2, 1, sft, sft:4, 0, sft:3" in capsys.readouterr().err
    )

    def made(step):
        assert main(["export", f"{run}@{step}", "--out", str(tmp_path / step)]) == 0
        out = tmp_path / f"eval-{step}"
        assert main(["eval", "--policy", f"{run}@{step}", "--limit", "1", "--out", str(out)]) == 0
        weights = next((tmp_path / step).glob("*.safetensors")).read_bytes()
        return weights, json.loads((out / "eval.json").read_text())["weights"]

    assert all(a != b for a, b in zip(made("sft:2"), made("2"), strict=True))


@pytest.mark.integration
def test_a_finished_run_that_is_given_more_steps_ends_as_a_longer_one(run, tmp_path):
    train(with_overrides(CONFIG, {"grpo": {"steps": 1}}), tmp_path)
    summary = train(CONFIG, tmp_path)
    assert summary["steps"]["grpo"] == 3 and steps_of(tmp_path) == steps_of(run)
    assert largest_gap(saved_weights(tmp_path), saved_weights(run)) == 0
    for less in ({"grpo": {"steps": 2}}, {"keep_checkpoints": 2}, {"sft": {"steps": 9}}):
        with pytest.raises(InputError, match="holds a run in which"):
            train(with_overrides(CONFIG, less), tmp_path)


@pytest.mark.integration
def test_a_cold_start_alone_can_be_given_more_steps_and_then_grpo(tmp_path):
    train(with_overrides(CONFIG, {"sft": {"steps": 2}, "grpo": {"steps": 0}}), tmp_path)
    assert train(CONFIG, tmp_path)["steps"] == {"base": 2, "sft": 4, "grpo": 3}
    assert [each["step"] for each in records(tmp_path) if each["stage"] == "sft"] == [1, 2, 3, 4]


@pytest.mark.integration
def test_a_new_run_starts_from_anothers_weights_and_then_needs_it_no_more(run, tmp_path):
    source = shutil.copytree(run, tmp_path / "source")
    config = with_overrides(CONFIG, {"start_from": f"{source}@sft", "sft": {"steps": 0}})
    with pytest.raises(InputError, match=r"start_from: .*its model.width is 32, not 64"):
        train(with_overrides(config, {"model": {"width": 64}}), tmp_path / "wider")
    assert train(config, tmp_path / "new")["steps"] == {"base": 0, "sft": 0, "grpo": 3}
    assert largest_gap(saved_weights(tmp_path / "new"), saved_weights(run)) == 0
    shutil.rmtree(source)
    before = shutil.copytree(tmp_path / "new", tmp_path / "before")
    train(config, tmp_path / "new")
    assert_same_run(tmp_path / "new", before)
    assert list(json.loads((tmp_path / "new/inputs.json").read_text())) == [
        f"start_from {source}@sft:4"
    ]


@pytest.mark.integration
def test_the_best_on_validation_is_kept_beside_the_last_two(run, tmp_path, monkeypatch):
    scores, evaluate = iter([0.1, 0.2, 0.1, 0.1, 0.6, 0.6, 0.3]), training.evaluate

    def scripted(sampler, split):
        found = evaluate(sampler, split)
        return found | {"pass_at_1": next(scores)} if split == "val" else found

    monkeypatch.setattr(training, "evaluate", scripted)
    best = {"keep_checkpoints": "best", "checkpoint_every": 50, "eval": {"every": 1}}
    train(with_overrides(CONFIG, best), tmp_path)
    assert largest_gap(saved_weights(tmp_path, "best"), saved_weights(run, "1")) == 0
    assert len(saved_steps(tmp_path)) <= 5 < len(saved_steps(run))
    for stage in ("base", "sft"):
        assert largest_gap(saved_weights(tmp_path, stage), saved_weights(run, stage)) == 0


@pytest.mark.integration
@pytest.mark.parametrize(
    "error", [OSError(5, "Input/output error"), MemoryError(), ValueError("UNAVAILABLE: timed out")]
)
def test_an_error_that_is_not_damage_stops_a_run_and_costs_nothing(run, tmp_path, error):
    copy = shutil.copytree(run, tmp_path / "run")
    with (
        mock.patch("orbax.checkpoint.CheckpointManager.restore", side_effect=error),
        pytest.raises(OSError, match="could not be read, and is left as it is"),
    ):
        train(CONFIG, copy)
    assert saved_steps(copy) == saved_steps(run) and records(copy) == records(run)


@pytest.mark.integration
def test_kept_episodes_and_provenance_of_version_1_open(tmp_path):
    shutil.unpack_archive(FIXTURES / "kept-episodes-v1.zip", tmp_path)
    assert main(["report", str(tmp_path), "--out", str(tmp_path / "page.html")]) == 0
    assert (tmp_path / "page.html").read_text("utf-8").count("Verifier's reward 0 · task 0") == 2
    (first,) = json.loads((tmp_path / "provenance.json").read_text())["entries"]
    for _ in range(2):
        record_provenance(tmp_path, [])
    entries = json.loads((tmp_path / "provenance.json").read_text())["entries"]
    assert entries[0] == first and len(entries) == 2
