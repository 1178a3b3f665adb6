"""Matrix products in bfloat16, whose gradient is written out."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from vwjax.models.linear import product


@pytest.mark.parametrize("sides", [(1, 64, 96), (40, 96, 8), (40, 8, 96), (3, 5, 1)])
def test_a_product_and_its_gradients_are_float32s_to_within_rounding(sides):
    rows, inputs, outputs = sides
    shapes = (2, rows, inputs), (inputs, outputs), (2, rows, outputs)
    random = np.random.default_rng(0)
    x, matrix, slope = (jnp.asarray(random.normal(size=each), jnp.float32) for each in shapes)

    def with_gradients(multiply):
        y, backward = jax.vjp(multiply, x, matrix)
        return y, *backward(slope)

    found = jax.jit(with_gradients, static_argnums=0)(lambda x, m: product(x, m.astype("bfloat16")))
    for ours, exact in zip(found, with_gradients(jnp.matmul), strict=True):
        assert ours.dtype == jnp.float32
        assert 0 < np.abs(ours - exact).max() < 0.02 * np.abs(exact).max()
