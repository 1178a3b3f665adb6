"""Converts between a `ModelConfig` and a Hugging Face `config.json`."""

from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING

from vwjax.models.config import ModelConfig, QwenVisionConfig, SmolVisionConfig, TextConfig
from vwjax.utils.errors import InputError, located
from vwjax.utils.files import JsonObject, read_json

if TYPE_CHECKING:
    from transformers import PreTrainedConfig

_QWEN_TYPES, _SMOL_TYPES = ("qwen3_vl", "qwen3_vl_moe"), ("idefics3", "smolvlm")

# Settings that would change the arithmetic, with the values that we implement.
_REQUIRED_TEXT = {
    "hidden_act": "silu",
    "attention_bias": False,
    "mlp_bias": False,
    "mlp_only_layers": [],
    "decoder_sparse_step": 1,
    "norm_topk_prob": True,
}


def read_config(folder: Path) -> ModelConfig:
    from huggingface_hub.errors import StrictDataclassError
    from transformers import AutoConfig  # slow to import; it knows every key's default

    path = folder / "config.json"
    written = read_json(path)
    with located(path):
        kind = written.get("model_type") if isinstance(written, dict) else None
        if kind not in _QWEN_TYPES + _SMOL_TYPES:
            known = ", ".join(_QWEN_TYPES + _SMOL_TYPES)
            raise InputError(f"model_type: {kind!r} is not one of {known}")
        if written.get("quantization_config"):
            raise InputError("quantization_config: quantised weights cannot be trained")
        try:
            whole = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        except StrictDataclassError as error:
            raise InputError(" ".join(str(error).split())) from None
        is_qwen = kind in _QWEN_TYPES
        return ModelConfig(
            text=_text(whole.text_config, is_qwen),
            vision=_qwen_vision(whole.vision_config) if is_qwen else _smol_vision(whole),
            image_token_id=whole.image_token_id,
            tie_word_embeddings=whole.tie_word_embeddings,
        )


def _same_names(ours: type, theirs: "PreTrainedConfig") -> JsonObject:
    return {f.name: getattr(theirs, f.name) for f in fields(ours) if hasattr(theirs, f.name)}


def _text(text: "PreTrainedConfig", is_qwen: bool) -> TextConfig:
    rope = text.rope_parameters
    found = {key: getattr(text, key, value) for key, value in _REQUIRED_TEXT.items()}
    wanted = (
        _REQUIRED_TEXT | {"rope_type": "default"} | ({} if is_qwen else {"model_type": "llama"})
    )
    found |= {"rope_type": rope["rope_type"], "model_type": text.model_type}
    for key, value in wanted.items():
        if found[key] != value:
            raise InputError(f"text_config.{key}: only {value!r} is supported, not {found[key]!r}")
    if getattr(text, "moe_intermediate_size", None) in (text.hidden_size, text.hidden_size / 2):
        raise InputError(
            "text_config.moe_intermediate_size: it makes an expert's matrix square. Files hold "
            "those either way round, and transformers and vLLM would read them differently"
        )
    sections = rope.get("mrope_section", (24, 20, 20)) if is_qwen else (0, 0, 0)
    own = {
        "intermediate_size": getattr(text, "moe_intermediate_size", text.intermediate_size),
        "mrope_section": tuple(sections),
        "rope_theta": rope["rope_theta"],
        "qk_norm": is_qwen,
    }
    return TextConfig(**_same_names(TextConfig, text) | own)


def _qwen_vision(vision: "PreTrainedConfig") -> QwenVisionConfig:
    levels: JsonObject = {"deepstack_visual_indexes": tuple(vision.deepstack_visual_indexes)}
    return QwenVisionConfig(**_same_names(QwenVisionConfig, vision) | levels)


def _smol_vision(whole: "PreTrainedConfig") -> SmolVisionConfig:
    return SmolVisionConfig(
        **_same_names(SmolVisionConfig, whole.vision_config),
        depth=whole.vision_config.num_hidden_layers,
        num_heads=whole.vision_config.num_attention_heads,
        out_hidden_size=whole.text_config.hidden_size,
        scale_factor=whole.scale_factor,
    )


def qwen_config_json(config: ModelConfig) -> JsonObject:
    text, vision = asdict(config.text), asdict(config.vision)
    rope = {key: text.pop(key) for key in ("rope_theta", "mrope_section")}
    text["rope_parameters"] = {"rope_type": "default", "mrope_interleaved": True, **rope}
    del text["qk_norm"], vision["rope_theta"]
    if sparse := bool(config.text.num_experts):
        text |= {"moe_intermediate_size": text["intermediate_size"], "norm_topk_prob": True}
    else:
        del text["num_experts"], text["num_experts_per_tok"]
    return {
        "architectures": [f"Qwen3VL{'Moe' * sparse}ForConditionalGeneration"],
        "model_type": _QWEN_TYPES[sparse],
        "text_config": text | {"tie_word_embeddings": config.tie_word_embeddings},
        "vision_config": vision,
        "image_token_id": config.image_token_id,
        "tie_word_embeddings": config.tie_word_embeddings,
    }
