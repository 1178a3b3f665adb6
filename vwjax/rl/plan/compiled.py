"""Compiles a run's SFT and GRPO steps for a card, and reports what they need of each device."""

from collections.abc import Sequence

from vwjax.models.config import ModelConfig
from vwjax.rl.config.train import TrainConfig
from vwjax.rl.learning.rows import TokenRow
from vwjax.rl.plan.cards import Card
from vwjax.rl.plan.memory import AbstractStep
from vwjax.utils.files import JsonObject

# CUB asks the device how much memory a long sort needs. XLA's own sort does not.
_WITHOUT_A_DEVICE = {"xla_gpu_enable_cub_radix_sort": False}


def compile_steps(config: TrainConfig, model: ModelConfig, devices: int, card: Card) -> JsonObject:
    """Returns each stage's figures for one micro-batch of the longest episodes, and those of a
    typical group."""
    step = AbstractStep(config, model, devices, card)

    def compiled_bytes(stage: str, rows: Sequence[TokenRow] = ()) -> int:
        memory = step.traced(stage, rows).lower().compile(_WITHOUT_A_DEVICE).memory_analysis()
        working = memory.temp_size_in_bytes + memory.output_size_in_bytes
        return sum(step.resident_bytes().values()) + working

    stages = {}
    for stage in ("sft", "grpo"):
        work = step.micro_batch().work(has_reference=stage == "grpo" and config.grpo.kl_weight > 0)
        stages[stage] = {
            "compiled_bytes": compiled_bytes(stage),
            **work,
            "least_seconds": max(
                work["flops"] / card.flops,
                work["memory_traffic_bytes"] / card.memory_bytes_per_s,
                sum(work["collective_bytes"].values()) / card.link_bytes_per_s,
            ),
        }
    rows, read = step.typical_group()
    group = {"tokens_read": read, "tokens_apart": sum(int(row.actions[-1]) for row in rows)}
    return {"stages": stages, "group": group | {"compiled_bytes": compiled_bytes("grpo", rows)}}
