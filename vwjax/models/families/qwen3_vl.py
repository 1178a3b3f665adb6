"""Qwen3-VL, dense and MoE."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from vwjax.models.config import ModelConfig, TextConfig
from vwjax.models.families.family import Family, processor_in, same_names, text_settings
from vwjax.models.images import ImageFormat, Size
from vwjax.models.qwen_vision import QwenVision, QwenVisionConfig
from vwjax.utils.errors import InputError
from vwjax.utils.files import JsonObject

if TYPE_CHECKING:
    from transformers import PreTrainedConfig

VISION_TOKENS = ("<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>")
MOST_PIXELS = 4096**2
_LEAST_PUBLISHED_PIXELS = 256**2
_MODEL_TYPES = ("qwen3_vl", "qwen3_vl_moe")


def _read(whole: "PreTrainedConfig") -> tuple[TextConfig, QwenVisionConfig]:
    text, vision = whole.text_config, same_names(QwenVisionConfig, whole.vision_config)
    if getattr(text, "moe_intermediate_size", None) in (text.hidden_size, text.hidden_size / 2):
        raise InputError(
            "text_config.moe_intermediate_size: it makes an expert's matrix square. Files hold "
            "those either way round, and transformers and vLLM would read them differently"
        )
    vision["deepstack_visual_indexes"] = tuple(vision["deepstack_visual_indexes"])
    return TextConfig(**text_settings(text, (24, 20, 20))), QwenVisionConfig(**vision)


def qwen_config_json(config: ModelConfig) -> JsonObject:
    """Returns the `config.json` of a new model."""
    text, vision = asdict(config.text), asdict(config.vision)
    rope = {key: text.pop(key) for key in ("rope_theta", "mrope_section")}
    text["rope_parameters"] = {"rope_type": "default", "mrope_interleaved": True, **rope}
    del text["qk_norm"], text["partial_rotary_factor"], text["recurrent"], vision["rope_theta"]
    if sparse := bool(config.text.num_experts):
        text |= {"moe_intermediate_size": text["intermediate_size"], "norm_topk_prob": True}
    else:
        del text["num_experts"], text["num_experts_per_tok"]
    return {
        "architectures": [f"Qwen3VL{'Moe' * sparse}ForConditionalGeneration"],
        "model_type": _MODEL_TYPES[sparse],
        "text_config": text | {"tie_word_embeddings": config.tie_word_embeddings},
        "vision_config": vision,
        "image_token_id": config.image_token_id,
        "tie_word_embeddings": config.tie_word_embeddings,
    }


def qwen_size(view: Size, side: int, least: int, most: int) -> Size:
    """Returns the width and height that Qwen's processor gives a view: whole tokens of `side`, and
    from `least` to `most` pixels."""
    from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import smart_resize

    return smart_resize(view[1], view[0], side, least, most)[::-1]


def _image_format(folder: Path, model: ModelConfig, view: Size) -> ImageFormat:
    processor, side = processor_in(folder, "Qwen2VLImageProcessorPil"), model.vision.token_side
    limits = (processor.size["shortest_edge"], processor.size["longest_edge"])
    width, height = qwen_size(view, side, *limits)
    return ImageFormat(
        size=(width, height),
        resample=int(processor.resample),
        token=model.image_token_id,
        grid=(height // side, width // side),
        reserved=VISION_TOKENS,
        has_grid_positions=True,
    )


def _published_size(model: ModelConfig, view: Size) -> Size:
    return qwen_size(view, model.vision.token_side, _LEAST_PUBLISHED_PIXELS, MOST_PIXELS)


_8B = ModelConfig(
    family="qwen3_vl",
    text=TextConfig(
        vocab_size=151_936,
        hidden_size=4096,
        intermediate_size=12_288,
        num_hidden_layers=36,
        num_attention_heads=32,
        num_key_value_heads=8,
        head_dim=128,
        mrope_section=(24, 20, 20),
        rope_theta=5e6,
    ),
    vision=QwenVisionConfig(
        depth=27,
        hidden_size=1152,
        intermediate_size=4304,
        num_heads=16,
        out_hidden_size=4096,
        num_position_embeddings=2304,
        deepstack_visual_indexes=(8, 16, 24),
    ),
    image_token_id=151_655,
)
_30B_A3B = replace(
    _8B,
    text=replace(
        _8B.text,
        hidden_size=2048,
        intermediate_size=768,
        num_hidden_layers=48,
        num_key_value_heads=4,
        num_experts=128,
        num_experts_per_tok=8,
    ),
    vision=replace(_8B.vision, out_hidden_size=2048),
)

FAMILY = Family(
    model_types=_MODEL_TYPES,
    read=_read,
    tower=QwenVision,
    prefixes={"visual": "model.visual", "language_model": "model.language_model"},
    image_format=_image_format,
    published={
        f"Qwen/Qwen3-VL-{size}-{edition}": config
        for size, config in (("8B", _8B), ("30B-A3B", _30B_A3B))
        for edition in ("Instruct", "Thinking")
    },
    published_size=_published_size,
)
