import jax
import numpy as np
import pytest
from flax import nnx

from vwjax.models.config import TextConfig
from vwjax.models.experts import MixtureOfExperts


def mixture(experts):
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_experts": experts}
    unused = {"vocab_size": 1, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = TextConfig(**sizes, **unused, num_key_value_heads=1, num_experts_per_tok=2)
    return MixtureOfExperts(config, nnx.Rngs(0))


@pytest.mark.parametrize("tokens", [1, 7, 40])
def test_no_token_is_dropped_however_the_router_divides_them(tokens):
    experts, random = mixture(8).experts, np.random.default_rng(tokens)
    x, run = random.normal(size=(tokens, 32)).astype(np.float32), jax.jit(experts.__call__)
    gate_up, down = np.asarray(experts.gate_up_proj[...]), np.asarray(experts.down_proj[...])
    for concentration in (0.01, 0.3, 100):
        chosen = random.choice(8, (tokens, 2), p=random.dirichlet([concentration] * 8))
        gate, up = np.split(np.einsum("nw,nkwi->nki", x, gate_up[chosen]), 2, axis=-1)
        expected = np.einsum("nki,nkiw->nkw", gate / (1 + np.exp(-gate)) * up, down[chosen])
        np.testing.assert_allclose(run(x, chosen), expected, atol=1e-5)


def test_the_work_does_not_grow_with_the_number_of_experts():
    def operations(experts):
        lowered = jax.jit(mixture(experts).__call__).lower(np.zeros((1024, 32), np.float32))
        return lowered.cost_analysis()["flops"]

    assert operations(64) < 1.5 * operations(4)
