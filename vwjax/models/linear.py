"""The decoder's projection, which may carry a LoRA adapter."""

import jax
import jax.numpy as jnp
from flax import nnx

from vwjax.models.config import Lora

ADAPTER_LEAVES = ("lora_A", "lora_B")

# Large embeddings and small residual branches keep a token's identity clear through the layers
# of an untrained model, which then learns to copy several times sooner.
RESIDUAL_GAIN = 0.1


def random_matrix(shape: tuple[int, ...], rngs: nnx.Rngs, gain: float = 1.0) -> nnx.Param:
    """[..., inputs, outputs]"""
    return nnx.Param(nnx.initializers.normal(gain * shape[-2] ** -0.5)(rngs.params(), shape))


class Projection(nnx.Module):
    def __init__(
        self, inputs: int, outputs: int, lora: Lora | None, rngs: nnx.Rngs, gain: float = 1.0
    ) -> None:
        self.lora = lora
        self.kernel = random_matrix((inputs, outputs), rngs, gain)
        if lora:
            self.lora_A = random_matrix((inputs, lora.rank), rngs)
            self.lora_B = nnx.Param(jnp.zeros((lora.rank, outputs)))

    def __call__(self, x: jax.Array) -> jax.Array:
        y = x @ self.kernel[...]
        if self.lora:
            y += (x @ self.lora_A[...] * self.lora.scale) @ self.lora_B[...]
        return y
