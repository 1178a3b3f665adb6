"""A step, or a run, is the same on one device, on a mesh of them and in several processes. The one
device reads every episode whole, and the others share prefixes."""

import json
import os
import pickle
import socket
import subprocess
import sys

import pytest

from tests.helpers import ROOT
from tests.rl.rig import Rig, assert_same_step, largest_gap, records, saved_weights, smoke
from vwjax.rl import train

pytestmark = pytest.mark.integration

EXPERTS = {"experts": 4, "mlp_width": 24}
LEAN = {"sequence_shards": 2, "remat": True, "pack_tokens": 512}


def run_together(commands, devices):
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    children = [
        subprocess.Popen([sys.executable, "-m", *map(str, each)], cwd=ROOT, env=environment)
        for each in commands
    ]
    try:
        assert [child.wait(600) for child in children] == [0] * len(children)
    finally:
        for child in children:
            child.kill()


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return f"127.0.0.1:{spare.getsockname()[1]}"


@pytest.mark.parametrize(
    ("processes", "devices", "model", "learner"),
    [(2, 4, EXPERTS, LEAN), (1, 24, {"width": 96}, LEAN)],
    ids=["experts and sequences in 2 processes", "24 devices"],
)
def test_a_step_gives_the_loss_and_weights_of_one_device(
    tmp_path, processes, devices, model, learner
):
    rig = Rig(tmp_path, smoke(model=model, learner={"share_prefixes": False}))
    metrics, gradients, weights = rig.step(rig.rows() + rig.groups())

    overrides = json.dumps({"model": model, "learner": learner, "micro_batch": 1})
    command, address = ["tests.rl.one_step", tmp_path, overrides], free_address()
    ranks = [[address, processes, rank] for rank in range(processes)] if processes > 1 else [[]]
    run_together([command + rank for rank in ranks], devices)
    found, share_held, by_episode = pickle.loads((tmp_path / "step.pickle").read_bytes())

    gaps = largest_gap(found[1], gradients), largest_gap(found[2], weights)
    print("loss, gradient and weight gaps:", abs(found[0]["loss"] - metrics["loss"]), *gaps)
    assert found[0] == pytest.approx(metrics, rel=1e-4, abs=1e-6)
    assert gaps[0] < 1e-6
    assert gaps[1] < largest_gap(weights, rig.weights) / 10
    if processes > 1:
        assert_same_step(by_episode, rig.gspo_step())
    assert share_held < 1.5 / (processes * devices)


def test_two_processes_take_up_a_run_of_one_and_end_where_it_does(tmp_path):
    def stop(record):
        if record["stage"] == "sft":
            raise KeyboardInterrupt

    # Rank 0 is late, as it is when it downloads and indexes, by more than Gloo would wait.
    (tmp_path / "mixed.py").write_text(
        "import time, jax\n"
        "from tests.fixtures.own_parts import by_first_token\n"
        "time.sleep(33 * (jax.process_count() > 1 and not jax.process_index()))\n"
    )
    config = smoke(grpo={"steps": 1, "reward": f"{tmp_path}/mixed.py:by_first_token"})
    train(config, tmp_path / "one")
    assert records(tmp_path / "one")[-2]["mixed_groups"] == 1
    with pytest.raises(KeyboardInterrupt):
        train(config, tmp_path / "two", on_record=stop)
    command = ["vwjax", "train", "smoke", "--grpo.steps", 1, "--grpo.reward", config.grpo.reward]
    command += ["--out", tmp_path / "two", "--coordinator", free_address()]
    command += ["--processes", 2, "--rank"]
    run_together([[*command, rank] for rank in range(2)], devices=1)

    for found, expected in zip(records(tmp_path / "two"), records(tmp_path / "one"), strict=True):
        if found["stage"] == "grpo":
            shares, episodes = found.pop("processes"), config.grpo.prompts * config.grpo.group_size
            assert [each["episodes"] for each in shares] == [episodes // 2] * 2
            pixels = episodes // 2 * 5 * 3 * config.episode.width * config.episode.height
            assert all(0 < each["sent_bytes"] < pixels / 4 for each in shares)
        for nested in [key for key, value in expected.items() if isinstance(value, dict | list)]:
            assert found.pop(nested) == expected.pop(nested)
        assert found == pytest.approx(expected, abs=1e-5)
    assert (tmp_path / "two/report.html").exists()
    assert largest_gap(saved_weights(tmp_path / "two"), saved_weights(tmp_path / "one")) < 1e-4
