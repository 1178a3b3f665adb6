"""SmolVLM: a SigLIP tower that reads one square image, and a Llama decoder."""

from pathlib import Path
from typing import TYPE_CHECKING

from vwjax.models.config import ModelConfig, TextConfig
from vwjax.models.families.family import Family, processor_in, same_names, text_settings
from vwjax.models.images import ImageFormat, Size
from vwjax.models.smol_vision import SmolVision, SmolVisionConfig
from vwjax.utils.files import JsonObject

if TYPE_CHECKING:
    from transformers import PreTrainedConfig

_FENCE, _GLOBAL = "<fake_token_around_image>", "<global-img>"


def _read(whole: "PreTrainedConfig") -> tuple[TextConfig, SmolVisionConfig]:
    text = text_settings(whole.text_config, (0, 0, 0), model_type="llama")
    vision = SmolVisionConfig(
        **same_names(SmolVisionConfig, whole.vision_config),
        depth=whole.vision_config.num_hidden_layers,
        num_heads=whole.vision_config.num_attention_heads,
        out_hidden_size=whole.text_config.hidden_size,
        scale_factor=whole.scale_factor,
    )
    return TextConfig(**text, qk_norm=False), vision


def _side(model: ModelConfig) -> int:
    assert isinstance(model.vision, SmolVisionConfig)
    return model.vision.image_size


def _image_format(folder: Path, model: ModelConfig, view: Size) -> ImageFormat:
    tokens = _side(model) // model.vision.token_side
    return ImageFormat(
        size=(_side(model), _side(model)),  # one tile, with no splitting
        resample=int(processor_in(folder, "Idefics3ImageProcessorPil").resample),
        token=model.image_token_id,
        grid=(tokens, tokens),
        before=(_FENCE, _GLOBAL),
        after=(_FENCE,),
        reserved=(_FENCE, _GLOBAL, "<image>"),
        has_grid_positions=False,
    )


def _processor_options(model: ModelConfig) -> JsonObject:
    return {"do_image_splitting": False, "size": {"longest_edge": _side(model)}}


_256M = ModelConfig(
    family="smolvlm",
    text=TextConfig(
        vocab_size=49_280,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=30,
        num_attention_heads=9,
        num_key_value_heads=3,
        head_dim=64,
        mrope_section=(0, 0, 0),
        rope_theta=1e5,
        rms_norm_eps=1e-5,
        qk_norm=False,
    ),
    vision=SmolVisionConfig(
        depth=12,
        hidden_size=768,
        intermediate_size=3072,
        num_heads=12,
        out_hidden_size=576,
        image_size=512,
        patch_size=16,
        scale_factor=4,
    ),
    image_token_id=49_190,
)

FAMILY = Family(
    model_types=("idefics3", "smolvlm"),
    read=_read,
    tower=SmolVision,
    prefixes={
        "visual.connector": "model.connector.modality_projection.proj",
        "visual": "model.vision_model",
        "language_model": "model.text_model",
    },
    image_format=_image_format,
    processor_options=_processor_options,
    published={"HuggingFaceTB/SmolVLM-256M-Instruct": _256M},
    published_size=lambda model, _: (_side(model), _side(model)),
)
