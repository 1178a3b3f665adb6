"""Compiles a run's SFT and GRPO steps for a card, and reports what they need of each device."""

from vwjax.models.config import ModelConfig
from vwjax.models.experts import BLOCKS_AN_EXPERT
from vwjax.rl.config.train import TrainConfig
from vwjax.rl.plan.cards import Card
from vwjax.rl.plan.memory import AbstractStep
from vwjax.rl.plan.work import COLLECTIVES, work_of
from vwjax.utils.files import JsonObject

# CUB asks the device how much memory a long sort needs. XLA's own sort does not.
_WITHOUT_A_DEVICE = {"xla_gpu_enable_cub_radix_sort": False}


def compile_steps(
    config: TrainConfig, model: ModelConfig, devices: int, card: Card
) -> dict[str, JsonObject]:
    """Returns each stage's figures for one micro-batch of the longest episodes."""
    step = AbstractStep(config, model, devices, card)
    resident, stages = sum(step.resident_bytes().values()), {}
    experts, shards = model.text.num_experts, config.learner.sequence_shards
    held = experts if experts % shards else experts // shards
    for stage in ("sft", "grpo"):
        traced = step.traced(stage)
        memory = traced.lower().compile(_WITHOUT_A_DEVICE).memory_analysis()
        work = work_of(traced.jaxpr.jaxpr, step.axis_sizes, BLOCKS_AN_EXPERT * held)
        sent = {name: work[name] for name in COLLECTIVES}
        stages[stage] = {
            "compiled_bytes": resident + memory.temp_size_in_bytes + memory.output_size_in_bytes,
            "collective_bytes": sent,
            "flops": work["flops"],
            "memory_traffic_bytes": work["bytes"],
            "least_seconds": max(
                work["flops"] / card.flops,
                work["bytes"] / card.memory_bytes_per_s,
                sum(sent.values()) / card.link_bytes_per_s,
            ),
        }
    return stages
