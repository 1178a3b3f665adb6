"""Compiles a run's SFT and GRPO steps for a card, and reports what they need of each device."""

from vwjax.models.config import ModelConfig
from vwjax.rl.config.train import TrainConfig
from vwjax.rl.plan.cards import Card
from vwjax.rl.plan.memory import AbstractStep
from vwjax.utils.files import JsonObject

# CUB asks the device how much memory a long sort needs. XLA's own sort does not.
_WITHOUT_A_DEVICE = {"xla_gpu_enable_cub_radix_sort": False}


def compile_steps(
    config: TrainConfig, model: ModelConfig, devices: int, card: Card
) -> dict[str, JsonObject]:
    """Returns each stage's figures for one micro-batch of the longest episodes."""
    step = AbstractStep(config, model, devices, card)
    resident, stages = sum(step.resident_bytes().values()), {}
    for stage in ("sft", "grpo"):
        memory = step.traced(stage).lower().compile(_WITHOUT_A_DEVICE).memory_analysis()
        work = step.micro_batch().work(has_reference=stage == "grpo" and config.grpo.kl_weight > 0)
        stages[stage] = {
            "compiled_bytes": resident + memory.temp_size_in_bytes + memory.output_size_in_bytes,
            **work,
            "least_seconds": max(
                work["flops"] / card.flops,
                work["memory_traffic_bytes"] / card.memory_bytes_per_s,
                sum(work["collective_bytes"].values()) / card.link_bytes_per_s,
            ),
        }
    return stages
