"""What a run does to a machine with GPUs, as far as one without them can show."""

import json
import os
import subprocess
import sys
import time

import numpy as np
import pytest

from tests.rl.rig import smoke
from vwjax.rl.config.machines import VllmSettings
from vwjax.rl.learning.gpu_share import leave_room_for
from vwjax.rl.learning.in_parallel import in_parallel
from vwjax.rl.sampling.vllm.memory_files import MemoryFiles
from vwjax.rl.sampling.vllm.process import LocalProcess, gpus_of, server_dtype
from vwjax.utils.ports import free_port

STARTED = {"environment": ".venv-vllm"}


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def three_gpus(tmp_path, monkeypatch):
    script(tmp_path / "nvidia-smi", "echo GPU-a GPU-b GPU-c")
    for name in ("CUDA_VISIBLE_DEVICES", "XLA_CLIENT_MEM_FRACTION"):
        monkeypatch.setenv(name, "")  # so that it is put back afterwards
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)


@pytest.mark.parametrize(
    ("vllm", "visible", "share"),
    [
        ({}, None, "0.9"),
        (STARTED | {"gpu_share": 0.25}, None, "0.65"),
        ({"urls": ["http://127.0.0.1:1"]}, None, "0.9"),
        (STARTED | {"gpus": ["2"]}, "GPU-a,GPU-b", "0.9"),
        (STARTED | {"gpus": ["GPU-a"]}, "GPU-b,GPU-c", "0.9"),
        (STARTED | {"gpus": ["0", "1", "2"]}, None, "0.6"),
    ],
)
def test_the_learner_leaves_vllm_its_gpus_or_its_share(three_gpus, vllm, visible, share):
    settings = VllmSettings(**vllm)
    for _ in range(2):
        leave_room_for(settings)
        assert os.environ.get("CUDA_VISIBLE_DEVICES") == visible
        assert os.environ["XLA_CLIENT_MEM_FRACTION"] == share
    assert list(gpus_of(settings, 0)) == vllm.get("gpus", ["0"])[:1]


def test_adapters_are_served_in_16_bits_on_a_gpu(three_gpus, monkeypatch):
    plain, adapted = smoke(vllm=STARTED), smoke(vllm=STARTED, model={"lora_rank": 4})
    assert (server_dtype(plain), server_dtype(adapted)) == ("float32", "bfloat16")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert server_dtype(adapted) == "float32"


def test_a_server_finds_its_own_tools_and_its_failure_shows_the_cause(tmp_path):
    script(tmp_path / "bin/ninja", 'echo "ValueError: no room, with $TRITON_F32_DEFAULT floats"')
    python = script(tmp_path / "bin/python", "ninja; seq 100; echo See root cause above")
    (log := tmp_path / "log").write_text("OSError: of an earlier start\n")
    server = LocalProcess(python, [], [], log)
    server.start()
    while (why := server.why_ended()) is None:
        time.sleep(0.01)
    server.stop()
    assert "ValueError: no room, with ieee floats" in why
    assert "earlier" not in why


def test_another_process_reads_weights_from_memory_until_their_link_is_deleted(tmp_path):
    files, path = MemoryFiles(), tmp_path / "new/model.safetensors"
    files.save({"weight": np.arange(2**16, dtype=np.int32)}, path)
    files.free_unlinked()
    read = "import sys, safetensors.numpy as s; print(s.load_file(sys.argv[1])['weight'][-1])"
    assert subprocess.check_output([sys.executable, "-c", read, path]) == b"65535\n"
    assert path.lstat().st_blocks == 0
    target = path.readlink()
    path.unlink()
    files.free_unlinked()
    assert not target.exists()


def test_the_next_input_is_prepared_before_a_result_is_awaited():
    class Result(int):
        def block_until_ready(self):
            events.append(f"wait {self}")
            return self

    def inputs():
        for number in range(2):
            events.append(f"prepare {number}")
            yield number

    def start(number):
        events.append(f"start {number}")
        return Result(number)

    events = []
    assert list(in_parallel(start, inputs(), allowed=False)) == [0, 1]
    assert events == ["prepare 0", "start 0", "prepare 1", "wait 0", "start 1", "wait 1"]


@pytest.mark.integration
def test_under_slurm_a_process_keeps_all_its_gpus_and_shares_no_cache():
    address = f"127.0.0.1:{free_port()}"
    program = (
        "import json, jax, vwjax.cli.train; from vwjax.rl.learning.cluster import join;"
        f"join('{address}', 1, 0); print(json.dumps([jax.config.values[name] for name in "
        "('jax_cuda_visible_devices', 'jax_enable_compilation_cache')]))"
    )
    slurm = {
        "JOB_ID": "1",
        "STEP_NODELIST": "localhost",
        "NTASKS": "1",
        "PROCID": "0",
        "LOCALID": "0",
    }
    environment = os.environ | {f"SLURM_{name}": value for name, value in slurm.items()}
    said = subprocess.check_output([sys.executable, "-c", program], env=environment)
    assert json.loads(said.splitlines()[-1]) == ["all", False]
