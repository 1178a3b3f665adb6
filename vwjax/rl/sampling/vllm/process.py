"""A vLLM server that we start, on loopback and behind a key of its own. It ends when we do."""

import json
import os
import re
import secrets
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from vwjax.models.config import ModelConfig
from vwjax.models.execution import DtypeName
from vwjax.models.families import processor_options
from vwjax.rl.config.machines import VllmSettings
from vwjax.rl.config.train import TrainConfig, most_images
from vwjax.utils.errors import InputError
from vwjax.utils.gpus import visible_gpus
from vwjax.utils.ports import free_port

SERVER_MODULES = Path(__file__).parent / "worker"
_LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)  # the values of --max-lora-rank
_LOG_LINES, _ERROR_LINES = 12, 4
_ERROR = re.compile(r"\b\w*(Error|Exception): ")
# The server's standard input is a pipe from us, which closes even if we are killed.
_WATCHED = 'exec 3<&0; (read -r _ <&3; kill -KILL 0) & exec "$@"'
_ENVIRONMENT = {
    "VLLM_SERVER_DEV_MODE": "1",  # the routes that reload weights
    "VLLM_ALLOW_RUNTIME_LORA_UPDATING": "1",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "TRITON_F32_DEFAULT": "ieee",  # or float32 attention keeps 10 bits, and fails the probe
    # For a CPU build, which shares its cores and memory with the learner.
    "VLLM_CPU_KVCACHE_SPACE": "1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "OMP_WAIT_POLICY": "PASSIVE",
}


def server_dtype(config: TrainConfig) -> DtypeName:
    """Returns the learner's precision, unless the server cannot take it: on a GPU, vLLM's LoRA
    kernels need 16 bits."""
    has_gpus = config.vllm.gpus or visible_gpus()
    return "bfloat16" if config.model.lora_rank and has_gpus else config.learner.dtype


def server_flags(config: TrainConfig, model: ModelConfig) -> list[str]:
    """Returns the flags that a server needs for this run, apart from its model and address."""
    limits = {"image": most_images(config), "video": 0}
    flags = [
        *("--dtype", server_dtype(config)),
        *("--max-model-len", str(config.max_episode_tokens)),
        *("--limit-mm-per-prompt", json.dumps(limits)),
        *("--logprobs-mode", "processed_logprobs"),
        *("--generation-config", "vllm"),
        *("--tensor-parallel-size", str(config.vllm.tensor_parallel)),
        *("--gpu-memory-utilization", str(config.vllm.gpu_share)),
        "--enable-scale-out",
    ]
    if as_sent := processor_options(model):
        flags += ["--mm-processor-kwargs", json.dumps(as_sent)]
    if model.text.recurrent and not (config.vllm.gpus or visible_gpus()):
        flags += ["--no-enable-prefix-caching"]  # it needs chunked prefill, which is off on a CPU
    if model.lora:
        rank = next((r for r in _LORA_RANKS if r >= model.lora.rank), model.lora.rank)
        flags += ["--enable-lora", "--max-lora-rank", str(rank)]
    return [*flags, *config.vllm.arguments]


def python_of(environment: Path, setting: str = "vllm.environment") -> Path:
    python = environment.expanduser().absolute() / "bin/python"
    if not python.exists():
        raise InputError(
            f"{setting}: {environment} has no bin/python. Make it with "
            f"`python3 -m venv {environment} && {environment}/bin/pip install vllm`."
        )
    return python


def gpus_of(settings: VllmSettings, server: int) -> Sequence[str]:
    own = range(server * settings.tensor_parallel, (server + 1) * settings.tensor_parallel)
    seen = os.environ.get("CUDA_VISIBLE_DEVICES")
    if not settings.gpus and seen is None:
        return list(map(str, own))
    return (settings.gpus or (seen or "").split(","))[own.start : own.stop]


@dataclass(eq=False)
class LocalProcess:
    python: Path
    arguments: list[str]
    gpus: Sequence[str]
    log: Path
    port: int | None = None
    variables: dict[str, str] = field(default_factory=dict)  # of its environment
    key: str = field(default_factory=secrets.token_urlsafe, repr=False)
    _child: subprocess.Popen[bytes] | None = None
    _log_start: int = 0  # the log also holds earlier starts

    def start(self) -> str:
        """Starts the server, and returns its URL without waiting for it."""
        port = self.port or free_port()
        command = [
            *("sh", "-c", _WATCHED, "sh", str(self.python)),
            *("-m", "vllm.entrypoints.launchers.api_server.entry"),
            *("--host", "127.0.0.1", "--port", str(port)),
            *("--worker-extension-cls", "vwjax_worker.Extension"),
            *("--middleware", "vwjax_guard.RequireKey"),
            # vLLM 0.32 on a CPU crashes when it reads a seeded request's prompt in chunks.
            *([] if visible_gpus() else ["--no-enable-chunked-prefill"]),
            *self.arguments,
        ]
        ours = {
            "PYTHONPATH": str(SERVER_MODULES),
            # FlashInfer compiles its kernels with the environment's ninja.
            "PATH": os.pathsep.join([str(self.python.parent), *os.get_exec_path()]),
            "VLLM_API_KEY": self.key,  # a flag would show in the list of processes
            "CUDA_VISIBLE_DEVICES": ",".join(self.gpus),
        }
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            self._child = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=subprocess.STDOUT,
                env=_ENVIRONMENT | dict(os.environ) | self.variables | ours,
                start_new_session=True,
            )
        return f"http://127.0.0.1:{port}"

    def stop(self) -> None:
        child, self._child = self._child, None
        if child:
            with child, suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)

    def why_ended(self) -> str | None:
        if (child := self._child) and child.poll() is None:
            return None
        lines = self.log.read_bytes()[self._log_start :].decode(errors="replace").splitlines()
        said = ["it has ended."]
        # Its last lines only point back to the cause, which a worker has logged long before.
        if errors := list(filter(_ERROR.search, lines[:-_LOG_LINES]))[:_ERROR_LINES]:
            said += ["Its first errors:", *errors]
        return "\n".join([*said, f"The end of {self.log}:", *lines[-_LOG_LINES:]])
