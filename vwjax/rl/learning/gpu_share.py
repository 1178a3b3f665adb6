"""Divides a machine's GPUs and their memory between the learner and the run's vLLM servers."""

import os

from vwjax.rl.config.machines import VllmSettings
from vwjax.utils.gpus import visible_gpus, without

USABLE_SHARE = 0.9  # of a GPU's memory; the rest is for CUDA, NCCL and fragmentation


def leave_room_for(vllm: VllmSettings) -> None:
    """Hides the servers' own GPUs from JAX, or keeps it out of their share of the others. JAX reads
    this when it first uses a device, and a limit that the user has set stands."""
    is_shared = vllm.starts_servers
    if is_shared and vllm.gpus and (rest := without(visible_gpus(), vllm.gpus)):
        os.environ["CUDA_VISIBLE_DEVICES"], is_shared = ",".join(rest), False
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if "XLA_PYTHON_CLIENT_MEM_FRACTION" not in os.environ:  # JAX refuses both names at once
        share = max(USABLE_SHARE - is_shared * vllm.gpu_share, 0.01)
        os.environ.setdefault("XLA_CLIENT_MEM_FRACTION", f"{share:.3g}")
