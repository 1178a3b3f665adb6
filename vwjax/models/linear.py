"""Linear layers: the decoder's projection, which may carry a LoRA adapter, and the towers'."""

import jax
import jax.numpy as jnp
from flax import nnx

from vwjax.models.config import Lora

ADAPTER_LEAVES = ("lora_A", "lora_B")

# Large embeddings and small residual branches keep a token's identity clear through the layers
# of an untrained model, which then learns to copy several times sooner.
RESIDUAL_GAIN = 0.1


def random_matrix(shape: tuple[int, ...], rngs: nnx.Rngs, gain: float = 1.0) -> nnx.Param:
    """Returns random weights of shape [..., inputs, outputs]."""
    return nnx.Param(nnx.initializers.normal(gain * shape[-2] ** -0.5)(rngs.params(), shape))


def product(x: jax.Array, matrix: jax.Array) -> jax.Array:
    """Multiplies [..., inputs] by a matrix [inputs, outputs]."""
    is_narrow = x.dtype == matrix.dtype == jnp.bfloat16 and jax.default_backend() == "cpu"
    return _written_product(x, matrix) if is_narrow else x @ matrix


@jax.custom_vjp
def _written_product(x: jax.Array, matrix: jax.Array) -> jax.Array:
    """Multiplies by a matrix, with a gradient that is written out. The one that JAX derives is slow
    on a CPU in two cases: it mixes bfloat16 with float32, which keeps XLA from the CPU's bfloat16
    instructions, and for an adapter's second matrix it transposes the layer's whole output."""
    return jnp.matmul(x, matrix, preferred_element_type=jnp.float32).astype(x.dtype)


def _slopes(factors: tuple[jax.Array, jax.Array], slope: jax.Array) -> tuple[jax.Array, jax.Array]:
    x, matrix = factors
    inputs, outputs = (each.reshape(-1, each.shape[-1]) for each in (x, slope))
    return _written_product(slope, matrix.T), _written_product(inputs.T, outputs)


_written_product.defvjp(lambda *factors: (_written_product(*factors), factors), _slopes)


class Dense(nnx.Linear):
    """A linear layer with a bias."""

    def __call__(self, inputs: jax.Array, out_sharding: object = None) -> jax.Array:
        assert self.bias is not None
        return product(inputs, self.kernel[...]) + self.bias[...]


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
        y = product(x, self.kernel[...])
        if self.lora:
            narrowed = product(x, self.lora_A[...]) * self.lora.scale
            y += _written_product(narrowed, self.lora_B[...])
        return y
