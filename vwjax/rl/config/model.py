"""Which model is trained, and which of its weights."""

from pydantic import Field

from vwjax.utils.settings import Settings


class ModelSettings(Settings):
    """The model to train: a pretrained one, or else a small Qwen3-VL with random weights."""

    pretrained: str | None = None
    """Hub name or folder of a Qwen3-VL, Qwen3.5 or SmolVLM model. If it is set, the small model's
    dimensions are ignored."""
    lora_rank: int = Field(default=0, ge=0)
    """Rank of LoRA adapters on the decoder's attention and dense MLPs. Above 0, only the adapters
    are trained."""
    lora_alpha: float = Field(default=32.0, gt=0)
    """Scale of the adapters. Their output is multiplied by lora_alpha / lora_rank."""
    freeze_vision: bool = False
    """Train the decoder only, and leave the vision tower as it is."""
    width: int = Field(default=64, ge=8)
    """Hidden size of the small model's decoder."""
    layers: int = Field(default=3, ge=1)
    """Number of decoder layers in the small model."""
    heads: int = Field(default=4, ge=1)
    """Number of attention heads in the small model. Each has 32 dimensions."""
    key_value_heads: int = Field(default=2, ge=1)
    """Number of key and value heads in the small model."""
    mlp_width: int = Field(default=128, ge=8)
    """Hidden size of each MLP in the small model."""
    experts: int = Field(default=0, ge=0)
    """Number of experts in each of the small model's MLPs. 0 gives a dense model."""
    experts_per_token: int = Field(default=2, ge=1)
    """Number of experts that each token is routed to."""
    vision_width: int = Field(default=32, ge=32, multiple_of=32)
    """Hidden size of the small model's vision tower."""
    vision_layers: int = Field(default=1, ge=1)
    """Number of layers in the small model's vision tower."""
