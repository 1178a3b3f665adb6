"""GRPO raises the verifier's reward, and a run that is learning resumes to the unbroken one."""

from statistics import fmean

import pytest

from tests.rl.rig import assert_same_run, interrupt, records, smoke
from vwjax.data import generate_case
from vwjax.data.sources.generated import GeneratedCases
from vwjax.rl import train

CONFIG = smoke(
    checkpoint_every=5,
    micro_batch=1,
    data={"objects": 1},
    episode={"max_turns": 1, "views": [], "list_assets": False},
    learner={"pack_tokens": 256},
    warmup={"steps": 0},
    sft={"steps": 28, "batch": 4, "learning_rate": 1e-2, "stop_at_accuracy": 2},
    grpo={"steps": 50, "prompts": 4, "learning_rate": 2e-3, "ramp_steps": 1, "kl_weight": 0},
)


@pytest.fixture(scope="module", autouse=True)
def four_cases():
    """Every split repeats the same four, which a model can learn within seconds."""
    cases = [generate_case(index, objects=1) for index in range(4)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(GeneratedCases, "case", lambda self, split, index, **_: cases[index % 4])
        yield


@pytest.fixture(scope="module")
def learnt(tmp_path_factory):
    train(CONFIG, folder := tmp_path_factory.mktemp("learnt"))
    return folder


def grpo_steps(folder):
    return [record for record in records(folder) if record["stage"] == "grpo"]


def test_grpo_raises_the_reward(learnt):
    rewards = [step["reward"] for step in grpo_steps(learnt)]
    assert fmean(rewards[-10:]) > fmean(rewards[:4]) + 0.2


@pytest.mark.integration
def test_a_run_that_is_learning_resumes_to_the_unbroken_one(learnt, tmp_path):
    first_of_grpo = records(learnt).index(grpo_steps(learnt)[0])
    for records_made in (first_of_grpo + 7, 5):  # past the checkpoints of steps 5 and 10
        interrupt(CONFIG, tmp_path, records_made + 1)
    train(CONFIG, tmp_path)
    assert all(step["gradient_norm"] > 0 for step in grpo_steps(learnt)[3:8])
    assert_same_run(tmp_path, learnt)
