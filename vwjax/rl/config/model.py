"""Which model is trained, and which of its weights."""

from pydantic import Field

from vwjax.utils.settings import Settings


class ModelSettings(Settings):
    """A pretrained model, or else a Qwen3-VL with random weights and a head size of 32."""

    pretrained: str | None = None
    """A Qwen3-VL or SmolVLM, by its Hub name or folder. The dimensions below are then unused."""
    lora_rank: int = Field(default=0, ge=0)
    """Above 0, trains only adapters on the decoder's attention and dense MLPs."""
    lora_alpha: float = Field(default=32.0, gt=0)
    freeze_vision: bool = False
    width: int = Field(default=64, ge=8)
    layers: int = Field(default=3, ge=1)
    heads: int = Field(default=4, ge=1)
    key_value_heads: int = Field(default=2, ge=1)
    mlp_width: int = Field(default=128, ge=8)
    experts: int = Field(default=0, ge=0)
    """Above 0, every MLP is a mixture of this many, each of `mlp_width`."""
    experts_per_token: int = Field(default=2, ge=1)
    vision_width: int = Field(default=32, ge=32, multiple_of=32)
    vision_layers: int = Field(default=1, ge=1)
