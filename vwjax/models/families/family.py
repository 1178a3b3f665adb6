"""What one family of models has of its own, and what the families' readers share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vwjax.models.config import ModelConfig, TextConfig, VisionConfig
from vwjax.models.images import ImageFormat, Size
from vwjax.models.layers import Parts
from vwjax.utils.errors import InputError
from vwjax.utils.files import JsonObject

if TYPE_CHECKING:
    from transformers import PreTrainedConfig

# Settings that would change the arithmetic, with the values that we implement.
_REQUIRED_TEXT = {
    "hidden_act": "silu",
    "attention_bias": False,
    "mlp_bias": False,
    "mlp_only_layers": [],
    "decoder_sparse_step": 1,
    "norm_topk_prob": True,
}


@dataclass(frozen=True, kw_only=True)
class Family:
    model_types: tuple[str, ...]  # in `config.json`
    read: Callable[["PreTrainedConfig"], tuple[TextConfig, VisionConfig]]
    tower: Callable[..., Any]  # a module with the interface of `QwenVision`
    parts: Parts = field(default_factory=Parts)
    prefixes: Mapping[str, str]  # ours and the files', of weights' names
    transposes_experts: bool = False  # whether its files always put an expert's outputs first
    image_format: Callable[[Path, ModelConfig, Size], ImageFormat]  # of a view, by a model's folder
    processor_options: Callable[[ModelConfig], JsonObject] = lambda _: {}
    published: Mapping[str, ModelConfig]  # the presets' models, to plan a run with no download
    published_size: Callable[[ModelConfig, Size], Size]  # what their processors make of a view


def same_names(ours: type, theirs: "PreTrainedConfig") -> JsonObject:
    """Returns the settings that have the same names in a dataclass of ours as in transformers."""
    return {f.name: getattr(theirs, f.name) for f in fields(ours) if hasattr(theirs, f.name)}


def text_settings(
    text: "PreTrainedConfig", mrope_section: tuple[int, int, int], **required: object
) -> JsonObject:
    """Returns the arguments of `TextConfig` for a decoder's config, given the family's default
    `mrope_section`. It refuses what we would compute wrongly."""
    rope, wanted = text.rope_parameters, _REQUIRED_TEXT | required
    found = {key: getattr(text, key, value) for key, value in wanted.items()}
    for key, value in (wanted | {"rope_type": "default"}).items():
        if (given := (found | rope)[key]) != value:
            raise InputError(f"text_config.{key}: only {value!r} is supported, not {given!r}")
    inner = getattr(text, "moe_intermediate_size", None) or text.intermediate_size
    return same_names(TextConfig, text) | {
        "intermediate_size": inner,
        "mrope_section": tuple(rope.get("mrope_section", mrope_section)),
        "rope_theta": rope["rope_theta"],
        "partial_rotary_factor": 1.0,
    }


def processor_in(folder: Path, kind: str) -> Any:
    """Opens a model's image processor, as the class of that name in transformers."""
    import transformers  # slow to import

    processor = getattr(transformers, kind).from_pretrained(folder)
    if {*processor.image_mean, *processor.image_std} != {0.5}:
        raise InputError(f"{folder}: only an image_mean and image_std of 0.5 are supported")
    return processor
