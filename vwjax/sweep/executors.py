"""Where jobs run: in processes on this machine, or on a Ray cluster."""

import logging
import os
import subprocess
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol

from vwjax.sweep.jobs import Job
from vwjax.sweep.launch import launch, status_of
from vwjax.utils.errors import InputError, ServiceError
from vwjax.utils.extras import require
from vwjax.utils.gpus import visible_gpus

_RETRIES = 3  # of a job whose Ray worker or node is lost
# A job's process needs these as the sweep has them. Keys and tokens are each node's own.
_PASSED_ON = ("JAX_", "XLA_", "TRANSFORMERS_NO_ADVISORY_WARNINGS", "WANDB_MODE")


class Executor(Protocol):
    def check(self, job: Job) -> None:
        """Raises an error if the job could never run here."""
        ...

    def submit(self, job: Job) -> Future[int] | None:
        """Starts a job and returns a future of its exit status, or None if there is no room for it
        now."""
        ...

    def close(self) -> None:
        """Ends whatever is still running."""
        ...


class Local:
    def __init__(self, cores: list[int], gpus: list[str]) -> None:
        self._cores, self._gpus = cores, gpus
        self._threads = ThreadPoolExecutor(len(cores))
        self._running: dict[subprocess.Popen[bytes], tuple[list[int], list[str]]] = {}

    def check(self, job: Job) -> None:
        if job.needs.cores > len(self._cores) or job.needs.gpus > len(self._gpus):
            raise InputError(
                f"{job.variant}: needs {job.needs.cores} cores and {job.needs.gpus} GPUs, and the "
                f"sweep has {len(self._cores)} and {len(self._gpus)}"
            )

    def submit(self, job: Job) -> Future[int] | None:
        self._running = {c: held for c, held in self._running.items() if c.returncode is None}
        cores = [c for c in self._cores if not any(c in own for own, _ in self._running.values())]
        gpus = [g for g in self._gpus if not any(g in own for _, own in self._running.values())]
        if job.needs.cores > len(cores) or job.needs.gpus > len(gpus):
            return None
        held = cores[: job.needs.cores], gpus[: job.needs.gpus]
        self._running[child := launch(job, *held, Path.cwd())] = held
        return self._threads.submit(status_of, child)

    def close(self) -> None:
        for child in self._running:
            child.kill()
        self._threads.shutdown()


class RayCluster:
    """Runs jobs on a Ray cluster. Every node needs vwjax, and must see the sweep's folder and ours
    at the same paths."""

    def __init__(self, address: str) -> None:
        self._ray: Any = require("ray", "ray")
        try:
            self._ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, ValueError, self._ray.exceptions.RayError) as error:
            raise ServiceError(f"--ray {address}: {error}") from None
        self._task = self._ray.remote(_on_a_node)

    def check(self, job: Job) -> None:
        nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        needs = job.needs
        if not any(n.get("CPU", 0) >= needs.cores and n.get("GPU", 0) >= needs.gpus for n in nodes):
            logging.getLogger(__name__).warning(
                "%s waits for a node that is large enough", job.name
            )

    def submit(self, job: Job) -> Future[int]:
        wanted = {"num_cpus": job.needs.cores, "num_gpus": job.needs.gpus, "max_retries": _RETRIES}
        passed = {key: value for key, value in os.environ.items() if key.startswith(_PASSED_ON)}
        return self._task.options(name=job.name, **wanted).remote(job, passed, Path.cwd()).future()

    def close(self) -> None:
        self._ray.shutdown()


def _on_a_node(job: Job, environment: dict[str, str], cwd: Path) -> int:
    os.environ.update(environment)
    gpus = visible_gpus() if job.needs.gpus else []  # Ray has named the task's own
    return status_of(launch(job, (), gpus, cwd))
