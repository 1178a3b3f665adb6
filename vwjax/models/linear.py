"""Linear layers: the decoder's projection, which may carry a LoRA adapter, and the towers'."""

import jax
import jax.numpy as jnp
from flax import nnx

from vwjax.models.config import Lora
from vwjax.models.execution import stored

ADAPTER_LEAVES = ("lora_A", "lora_B")

# Large embeddings and small residual branches keep a token's identity clear through the layers
# of an untrained model, which then learns to copy several times sooner.
RESIDUAL_GAIN = 0.1


def random_matrix(shape: tuple[int, ...], rngs: nnx.Rngs, gain: float = 1.0) -> nnx.Param:
    """Returns random weights of shape [..., inputs, outputs]."""
    return nnx.Param(nnx.initializers.normal(gain * shape[-2] ** -0.5)(rngs.params(), shape))


@jax.custom_vjp
def product(x: jax.Array, matrix: jax.Array) -> jax.Array:
    """Multiplies [..., inputs] by a matrix [inputs, outputs] in the matrix's precision. The result
    has the dtype of `x`.

    Its gradient is written out, since the one that JAX derives has transposed factors and mixed
    dtypes, and either keeps XLA from a CPU's bfloat16 instructions.
    """
    narrowed = x.astype(matrix.dtype)
    return jnp.matmul(narrowed, matrix, preferred_element_type=jnp.float32).astype(x.dtype)


def _slopes(factors: tuple[jax.Array, jax.Array], slope: jax.Array) -> tuple[jax.Array, jax.Array]:
    x, matrix = factors
    inputs, outputs = (each.reshape(-1, each.shape[-1]).astype(matrix.dtype) for each in (x, slope))
    # Only the narrower factor is transposed, which for an adapter is a small one.
    if outputs.shape[1] < inputs.shape[1]:
        of_matrix = transposed(product(transposed(outputs), inputs))
    else:
        of_matrix = product(transposed(inputs), outputs)
    return product(slope, transposed(matrix)), of_matrix


product.defvjp(lambda *factors: (product(*factors), factors), _slopes)


def transposed(matrix: jax.Array) -> jax.Array:
    """Returns a matrix's transpose. In bfloat16 on a CPU it is a real copy: XLA would fold it into
    the product that reads it, and then multiply in float32 at half the speed."""
    return stored(jnp.transpose, matrix) if matrix.dtype == jnp.bfloat16 else matrix.T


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
            y += product(narrowed, self.lora_B[...])
        return y
