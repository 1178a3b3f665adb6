"""The small Qwen3-VL that trains on a CPU, and its vocabulary."""

from typing import Any

from vwjax.agent.observations import map_text, system_prompt
from vwjax.agent.oracle import solution_text
from vwjax.data.edit_queries import ANGLES, generate_case
from vwjax.data.library import builtin_library
from vwjax.models.config import Qwen3VLConfig, TextConfig, VisionConfig
from vwjax.models.small_tokenizer import small_tokenizer
from vwjax.rl.config import ModelSettings, TrainConfig

_SAMPLE_CASES = 128
_HEAD_SIZE = 32  # the least that vLLM serves


def task_tokenizer(config: TrainConfig) -> Any:
    """One token for each word and whole number of the generated task."""
    samples = ["Done.\ndone\nadded\nerror: no object has that id"]
    for index in range(_SAMPLE_CASES):
        case = generate_case(index, split="sft")
        samples += [case.request, map_text(case, case.world, ()), solution_text(case)]
    samples += [f' {asset.name} "{asset.name}"' for asset in builtin_library().assets]
    largest_id = max(60, 2 * config.data.objects + 20)
    numbers = [*range(-9, largest_id), *range(0, 360, 15), *(-angle for angle in ANGLES)]
    samples += [f" {number}" for number in numbers]
    return small_tokenizer(samples, [system_prompt(config.episode.map_columns)])


def model_config(settings: ModelSettings, tokenizer: Any) -> Qwen3VLConfig:
    return Qwen3VLConfig(
        text=TextConfig(
            vocab_size=len(tokenizer),
            hidden_size=settings.width,
            intermediate_size=settings.mlp_width,
            num_hidden_layers=settings.layers,
            num_attention_heads=settings.heads,
            num_key_value_heads=settings.key_value_heads,
            head_dim=_HEAD_SIZE,
        ),
        vision=VisionConfig(
            depth=settings.vision_layers,
            hidden_size=settings.vision_width,
            intermediate_size=2 * settings.vision_width,
            num_heads=settings.vision_width // _HEAD_SIZE,
            out_hidden_size=settings.width,
            num_position_embeddings=16,
            deepstack_visual_indexes=(0,),
        ),
        image_token_id=tokenizer.convert_tokens_to_ids("<|image_pad|>"),
    )
