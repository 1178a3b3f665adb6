"""The trained model that comes with vwjax."""

import json

import pytest

from vwjax import InputError
from vwjax.cli.main import main
from vwjax.rl import load_config, with_overrides
from vwjax.rl.run.folder import starting_run, stored_config


def test_it_was_trained_by_todays_preset():
    preset = load_config("reasoning")
    folder, _ = starting_run(with_overrides(preset, {"start_from": "pretrained:reasoning"}))
    assert stored_config(folder) == preset


@pytest.mark.parametrize(
    ("named", "said"),
    [
        ("pretrained:other", "only pretrained:reasoning"),
        ("pretrained:../rl", "no such model"),
        ("pretrained:reasoning", "pretrained:reasoning: its model.width"),
    ],
)
def test_a_start_that_does_not_fit_is_refused(named, said):
    with pytest.raises(InputError, match=said):
        starting_run(with_overrides(load_config("smoke"), {"start_from": named}))


@pytest.mark.integration
def test_a_run_that_starts_from_it_can_do_the_task(dataset, tmp_path):
    flags = (
        "--start-from pretrained:reasoning --sft.steps 0 --grpo.steps 0 --eval.cases 16 "
        "--data.referents nearest farthest extreme offset"
    )
    places = ["--data.source", dataset.name, "--out", str(tmp_path / "run")]
    assert main(["train", "reasoning", *flags.split(), *places]) == 0
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert summary["eval_cases"] >= 8 and summary["pass_at_1"]["base"] >= 0.75
