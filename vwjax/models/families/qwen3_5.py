"""Qwen3.5, dense and MoE: Qwen3-VL's tower without DeepStack, and a decoder in which three layers
of four are Gated DeltaNet. Attribute names are those of the Hugging Face weights."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from flax import nnx

from vwjax.models.attention import Rotation, rotate
from vwjax.models.config import Lora, ModelConfig, RecurrentConfig, TextConfig
from vwjax.models.delta_net import GatedDeltaNet
from vwjax.models.experts import MixtureOfExperts
from vwjax.models.families import qwen3_vl
from vwjax.models.families.family import same_names, text_settings
from vwjax.models.layers import Attend, Attention, Mlp, Parts
from vwjax.models.linear import Projection
from vwjax.models.qwen_vision import QwenVisionConfig

if TYPE_CHECKING:
    from transformers import PreTrainedConfig


@dataclass(frozen=True, kw_only=True)
class _TextConfig(TextConfig):
    shared_expert_intermediate_size: int = 0


class _CentredNorm(nnx.Module):
    """An RMS norm that stores its scale less 1, which bfloat16 holds more exactly."""

    def __init__(self, width: int, config: TextConfig, rngs: nnx.Rngs) -> None:
        self.epsilon, self.scale = config.rms_norm_eps, nnx.Param(jnp.zeros(width))

    def __call__(self, x: jax.Array) -> jax.Array:
        exact, scale = x.astype(jnp.float32), 1 + self.scale[...].astype(jnp.float32)
        size = jax.lax.rsqrt((exact * exact).mean(-1, keepdims=True) + self.epsilon)
        return (exact * size * scale).astype(x.dtype)


class _GatedAttention(Attention):
    """Attention in which each head's query comes with a gate on its output."""

    outputs_a_query = 2

    def __call__(self, x: jax.Array, rotation: Rotation, attend: Attend) -> jax.Array:
        both = self.q_proj(x).reshape(*x.shape[:2], -1, 2, self.head_dim)
        query, gate = jnp.unstack(both, axis=3)
        mixed = attend(rotate(self.heads(query, self.q_norm), rotation))
        return self.o_proj(mixed * jax.nn.sigmoid(gate).reshape(mixed.shape))


class _WithSharedExpert(MixtureOfExperts):
    """A mixture with one more expert, which every token visits."""

    def __init__(
        self, config: _TextConfig, lora: Lora | None, sequence_axis: str | None, rngs: nnx.Rngs
    ) -> None:
        super().__init__(config, sequence_axis, rngs)
        width = config.hidden_size
        self.shared_expert = Mlp(width, config.shared_expert_intermediate_size, lora, rngs)
        self.shared_expert_gate = Projection(width, 1, None, rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        shared = jax.nn.sigmoid(self.shared_expert_gate(x)) * self.shared_expert(x)
        return super().__call__(x) + shared


def _mlp(
    config: _TextConfig, lora: Lora | None, sequence_axis: str | None, rngs: nnx.Rngs
) -> Callable[[jax.Array], jax.Array]:
    if config.num_experts:
        return _WithSharedExpert(config, lora, sequence_axis, rngs)
    return Mlp(config.hidden_size, config.intermediate_size, lora, rngs)


def _read(whole: "PreTrainedConfig") -> tuple[TextConfig, QwenVisionConfig]:
    text, vision = whole.text_config, same_names(QwenVisionConfig, whole.vision_config)
    recurrent = RecurrentConfig(
        layers=tuple(n for n, kind in enumerate(text.layer_types) if kind == "linear_attention"),
        key_heads=text.linear_num_key_heads,
        heads=text.linear_num_value_heads,
        key_size=text.linear_key_head_dim,
        value_size=text.linear_value_head_dim,
        window=text.linear_conv_kernel_dim,
    )
    own = same_names(_TextConfig, text) | text_settings(text, (11, 11, 10))
    own["partial_rotary_factor"] = text.rope_parameters.get("partial_rotary_factor", 1.0)
    vision["deepstack_visual_indexes"] = ()
    return _TextConfig(**own, recurrent=recurrent), QwenVisionConfig(**vision)


_2B = ModelConfig(
    family="qwen3_5",
    text=_TextConfig(
        vocab_size=248_320,
        hidden_size=2048,
        intermediate_size=6144,
        num_hidden_layers=24,
        num_attention_heads=8,
        num_key_value_heads=2,
        head_dim=256,
        mrope_section=(11, 11, 10),
        rope_theta=1e7,
        partial_rotary_factor=0.25,
        recurrent=RecurrentConfig(
            layers=tuple(depth for depth in range(24) if depth % 4 < 3),
            key_heads=16,
            heads=16,
            key_size=128,
            value_size=128,
            window=4,
        ),
    ),
    vision=QwenVisionConfig(
        depth=24,
        hidden_size=1024,
        intermediate_size=4096,
        num_heads=16,
        out_hidden_size=2048,
        num_position_embeddings=2304,
        deepstack_visual_indexes=(),
    ),
    image_token_id=248_056,
    tie_word_embeddings=True,
)

FAMILY = replace(
    qwen3_vl.FAMILY,
    model_types=("qwen3_5", "qwen3_5_moe"),
    read=_read,
    parts=Parts(norm=_CentredNorm, attention=_GatedAttention, mlp=_mlp, recurrent=GatedDeltaNet),
    transposes_experts=True,
    published={"Qwen/Qwen3.5-2B": _2B},
)
