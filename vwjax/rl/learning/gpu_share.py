"""Divides a machine's GPUs and their memory between the learner and the run's vLLM servers."""

import os

from vwjax.rl.config.machines import VllmSettings
from vwjax.utils.gpus import limit_jax_memory, visible_gpus, without


def leave_room_for(vllm: VllmSettings) -> None:
    """Hides the servers' own GPUs from JAX, or keeps it out of their share of the others. Call it
    before JAX first uses a device."""
    is_shared = vllm.starts_servers
    if is_shared and vllm.gpus and (rest := without(visible_gpus(), vllm.gpus)):
        os.environ["CUDA_VISIBLE_DEVICES"], is_shared = ",".join(rest), False
    limit_jax_memory(is_shared * vllm.gpu_share)
