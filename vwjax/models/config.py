"""A model's dimensions, named as in a Hugging Face `config.json`."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class QwenVisionConfig:
    depth: int
    hidden_size: int
    intermediate_size: int
    num_heads: int
    out_hidden_size: int
    num_position_embeddings: int
    deepstack_visual_indexes: tuple[int, ...]
    patch_size: int = 16
    spatial_merge_size: int = 2
    temporal_patch_size: int = 2
    rope_theta: float = 10_000.0

    @property
    def token_side(self) -> int:
        """The number of pixels along one side of an image token."""
        return self.patch_size * self.spatial_merge_size


@dataclass(frozen=True, kw_only=True)
class SmolVisionConfig:
    depth: int
    hidden_size: int
    intermediate_size: int
    num_heads: int
    out_hidden_size: int
    image_size: int
    patch_size: int
    scale_factor: int
    layer_norm_eps: float = 1e-6

    @property
    def token_side(self) -> int:
        return self.patch_size * self.scale_factor


@dataclass(frozen=True, kw_only=True)
class TextConfig:
    vocab_size: int
    hidden_size: int
    intermediate_size: int  # of the dense MLP, or of one expert
    num_hidden_layers: int
    num_attention_heads: int
    num_key_value_heads: int
    head_dim: int = 32
    mrope_section: tuple[int, int, int] = (6, 5, 5)  # frequencies of time, row and column
    rope_theta: float = 10_000.0
    rms_norm_eps: float = 1e-6
    qk_norm: bool = True
    num_experts: int = 0  # none in a dense model
    num_experts_per_tok: int = 0


@dataclass(frozen=True)
class Lora:
    rank: int
    alpha: float

    @property
    def scale(self) -> float:
        return self.alpha / self.rank


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    text: TextConfig
    vision: QwenVisionConfig | SmolVisionConfig
    image_token_id: int
    tie_word_embeddings: bool = False
    lora: Lora | None = None
