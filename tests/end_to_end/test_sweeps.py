"""Sweeps whose runs are real processes, here and on a Ray cluster of this machine."""

import json
import os
import re
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.helpers import json_lines
from tests.rl.rig import largest_gap, records, saved_weights, smoke
from vwjax.cli.main import main
from vwjax.native import usable_cores
from vwjax.rl import train
from vwjax.utils.ports import free_port

pytestmark = pytest.mark.integration

VWJAX = [sys.executable, "-m", "vwjax"]


def test_a_failure_stops_no_other_run_and_a_shared_start_changes_nothing(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    for key, value in (("MODE", "offline"), ("ERROR_REPORTING", "false")):
        monkeypatch.setenv(f"WANDB_{key}", value)
    for folder in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{folder}_DIR", str(tmp_path / "wandb"))
    Path("reward.py").write_text(
        "import os\ndef pay(episode, reward):\n"
        f"    is_rehearsal = os.getpid() == {os.getpid()}\n"
        "    assert is_rehearsal or os.path.exists('mended'), 'not yet'\n"
        "    return len(episode.replies[0].text)\n"
    )
    # Rounding depends on the number of cores, so swept runs get as many as the lone one below.
    Path("two.toml").write_text(
        f'base = "smoke"\nneeds.cores = {usable_cores()}\n'
        "settings.episode.views = []\n[variants]\n"
        'fragile = { grpo.reward = "reward.py:pay" }\n'
        'plain = { grpo.steps = 0, log = { tensorboard = true, wandb = "tests" } }\n'
    )
    command = ["sweep", "two.toml", "--cores", str(usable_cores())]
    runs = tmp_path / "runs/two/runs"
    assert main(command) == 1
    printed = capsys.readouterr()
    assert "fragile, seed 0: failed: AssertionError: not yet" in printed.err
    assert "| fragile | 0 of 1 |" in printed.out and "| plain | 1 |" in printed.out

    Path("mended").touch()
    assert main(command) == 0
    assert "1 of 2 runs to do, and 0 shared starts" in capsys.readouterr().err
    fragile, plain = runs / "fragile/seed-0", runs / "plain/seed-0"
    train(
        smoke(episode={"views": []}, grpo={"reward": "reward.py:pay"}), alone := tmp_path / "alone"
    )
    assert records(fragile) == records(alone)
    assert largest_gap(saved_weights(fragile), saved_weights(alone)) == 0
    assert largest_gap(saved_weights(fragile), saved_weights(plain)) > 0

    board = EventAccumulator(str(plain / "tensorboard")).Reload()
    losses = [record["loss"] for record in records(plain) if record["stage"] == "sft"]
    assert [event.value for event in board.Scalars("sft/loss")] == pytest.approx(losses)
    assert [event.step for event in board.Scalars("test/pass_at_1")] == [0, 4, 4]
    (sent,) = plain.glob("wandb/offline-run-*/*.wandb")
    assert all(text.encode() in sent.read_bytes() for text in ("sft/loss", repr(losses[-1])[:8]))


@pytest.fixture
def ray_cluster(monkeypatch):
    with tempfile.TemporaryDirectory() as home:  # a short path, for Ray's sockets
        # Without this file, Ray asks cloud providers' metadata services which of them it is on.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        monkeypatch.setenv("HOME", home)
        monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
        monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # keeps it on loopback
        port, log = free_port(), Path(home, "log")
        command = [Path(sys.executable).with_name("ray"), "start", "--head", "--block"]
        command += [f"--port={port}", f"--temp-dir={home}/ray", "--node-ip-address=127.0.0.1"]
        command += ["--num-cpus=1", "--num-gpus=2", "--include-dashboard=false"]
        command += ["--object-store-memory=100000000"]
        with log.open("w") as out, subprocess.Popen(command, stdout=out, stderr=out) as head:
            try:
                until(lambda: Path(home, "ray/ray_current_cluster").exists(), head, log)
                yield f"127.0.0.1:{port}"
            finally:
                head.terminate()


def until(found, process, log):
    deadline = time.monotonic() + 180
    while not (value := found()):
        assert process.poll() is None and time.monotonic() < deadline, log.read_text()
        time.sleep(0.1)
    return value


def test_a_run_whose_ray_worker_is_killed_is_run_again(ray_cluster, tmp_path):
    # The first run's tool notes its process and its Ray worker, and then hangs.
    (tmp_path / "tool.py").write_text(
        "import os, time, pathlib\nfrom vwjax.agent import WorldTool\n"
        "class Idle(WorldTool):\n    name = 'idle'\n    def answer(self, case, world): ...\n"
        "if 'JAX_PLATFORMS' in os.environ and not os.path.exists('pids'):\n"
        "    pathlib.Path('pids').write_text(f'{os.getpid()} {os.getppid()}')\n"
        "    time.sleep(600)\n"
    )
    (tmp_path / "evals.toml").write_text(
        'command = "eval"\nbase = "smoke"\n'
        'settings = { data = "generated", limit = 2, both_rules = false }\n[variants]\n'
        'oracle = { policy = "oracle", episode.tools = ["tool.py:Idle"] }\n'
        'noop = { policy = "noop", needs.learner_gpus = 1 }\n'
    )
    command, log, pids = (
        [*VWJAX, "sweep", "evals.toml", "--ray", ray_cluster],
        tmp_path / "log",
        tmp_path / "pids",
    )
    ours = {key: value for key, value in os.environ.items() if key != "JAX_PLATFORMS"}
    with (
        log.open("w") as out,
        subprocess.Popen(command, cwd=tmp_path, stderr=out, env=ours) as sweep,
    ):
        try:
            job, worker = map(
                int, until(lambda: pids.exists() and pids.read_text(), sweep, log).split()
            )
            os.kill(worker, signal.SIGKILL)
            assert sweep.wait(300) == 0, log.read_text()
        finally:
            sweep.kill()
    status = Path(f"/proc/{job}/status")
    assert not status.exists() or "zombie" in status.read_text()
    runs = tmp_path / "runs/evals/runs"
    assert (runs / "oracle/seed-0.log").read_text().count("Starting") == 2
    assert re.search(r"GPUs \['[01]'\]", (runs / "noop/seed-0.log").read_text())
    scores = [
        json.loads((runs / name / "seed-0/summary.json").read_text()) for name in ("oracle", "noop")
    ]
    assert [each["pass_at_1"] for each in scores] == [1, 0]


def test_a_jitted_trainers_seeds_run_together_and_more_can_be_added(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(
        "import jax, jax.numpy as jnp\ndef train(key, scale: float = 1.0):\n"
        "    return {'pass_at_1': scale * jax.random.uniform(key), \n"
        "        'reward': jnp.arange(3) * scale}\n"
    )
    text = 'command = "jit"\nbase = "mine.py:train"\nagainst = "scale=1"\ngrid.scale = [1, 0.5]\n'
    for seeds, said in (([0, 1, 2], "seed 0 and 2 more"), ([0, 1, 2, 7], "2 of 8 runs to do")):
        Path("own.toml").write_text(f"{text}seeds = {seeds}")
        assert main(["sweep", "own.toml"]) == 0
        assert said in (printed := capsys.readouterr()).err
    assert "these seeds would find a true difference" in printed.out
    run = tmp_path / "runs/own/runs/scale=0.5/seed-7"
    summary = json.loads((run / "sweep-result.json").read_text())["summary"]
    assert summary["pass_at_1"] == pytest.approx(jax.random.uniform(jax.random.key(7)) / 2)
    assert [each["reward"] for each in json_lines((run / "metrics.jsonl").read_text())] == [
        0,
        0.5,
        1,
    ]

    Path("own.toml").write_text(f"{text}settings.scael = 2")
    assert main(["sweep", "own.toml"]) == 2
    assert "has no option scael" in capsys.readouterr().err
