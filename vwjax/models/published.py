"""The dimensions of the presets' models, so that a run can be planned with no download."""

from dataclasses import replace

from vwjax.models.config import ModelConfig, QwenVisionConfig, SmolVisionConfig, TextConfig

_8B = ModelConfig(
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
_SMOL = ModelConfig(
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

QWEN_PIXELS = (65_536, 16_777_216)  # their processors scale an image to within these
ENCODER_BYTES = {  # of retrievers, in bfloat16
    "usail-hkust/VibeWorlder-Embedding-4B": 8_050_000_000,
    "Qwen/Qwen3-Embedding-4B": 8_050_000_000,
}
PUBLISHED = {"HuggingFaceTB/SmolVLM-256M-Instruct": _SMOL} | {
    f"Qwen/Qwen3-VL-{size}-{edition}": config
    for size, config in (("8B", _8B), ("30B-A3B", _30B_A3B))
    for edition in ("Instruct", "Thinking")
}
