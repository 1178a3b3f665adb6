"""Starts a job's process on the cores, GPUs and ports that it is handed."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from vwjax.sweep.jobs import Job
from vwjax.utils.files import JsonObject
from vwjax.utils.ports import free_port


def launch(
    job: Job, cores: Sequence[int], gpus: Sequence[str], cwd: Path
) -> subprocess.Popen[bytes]:
    """Starts a job's process, pinned to `cores` if any are given. It ends when its standard input
    closes, as it does when we end."""
    learners, vllm = job.needs.learner_gpus, job.settings.get("vllm", {})
    handed: JsonObject = {}
    if vllm.get("environment") and not vllm["urls"]:
        ports = [free_port() for _ in range(vllm["servers"])]
        handed = {"vllm": {"gpus": list(gpus[learners:]), "ports": ports}}
    order = {
        **{key: getattr(job, key) for key in ("command", "settings", "stages")},
        "out": str(job.out),
        "start": job.start and not job.has_begun and str(job.start.out),
        "seeds": [(each.settings["seed"], str(each.out)) for each in (job, *job.companions)],
        "cores": list(cores),
        "handed": handed,
    }
    ours = {
        "CUDA_VISIBLE_DEVICES": ",".join(gpus[:learners]),
        "OMP_NUM_THREADS": str(job.needs.cores),
    }
    ours |= {} if learners else {"JAX_PLATFORMS": "cpu"}
    job.log.parent.mkdir(parents=True, exist_ok=True)
    with job.log.open("ab") as log:
        said = (
            f"Starting {job.name} on cores {list(cores) or 'any'} and GPUs {list(gpus) or 'none'}"
        )
        log.write(f"{said}\n".encode())
        log.flush()
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", "vwjax.sweep.worker"],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=subprocess.STDOUT,
            cwd=cwd,
            env=os.environ | ours,
            start_new_session=True,
        )
    assert child.stdin
    child.stdin.write(json.dumps(order).encode() + b"\n")
    return child


def status_of(child: subprocess.Popen[bytes]) -> int:
    with child:  # leaving it closes the pipe
        return child.wait()
