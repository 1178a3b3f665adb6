import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from vwjax.models.config import TextConfig
from vwjax.models.experts import MixtureOfExperts


def mixture(experts):
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_experts": experts}
    unused = {"vocab_size": 1, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = TextConfig(**sizes, **unused, num_key_value_heads=1, num_experts_per_tok=2)
    return MixtureOfExperts(config, None, nnx.Rngs(0))


@pytest.mark.parametrize("tokens", [1, 7, 40])
def test_no_token_is_dropped_however_the_router_divides_them(tokens):
    experts, random = mixture(8).experts, np.random.default_rng(tokens)
    graph, state = nnx.split(experts)
    x, aim = random.normal(size=(2, tokens, 32)).astype(np.float32)
    shares = random.random((tokens, 2), np.float32)

    def ours(state, x, shares, chosen):
        return (aim * nnx.merge(graph, state)(x, chosen, shares)).sum()

    def plain(state, x, shares, chosen):
        gate_up, down = (state[name][...][chosen] for name in ("gate_up_proj", "down_proj"))
        gate, up = jnp.split(jnp.einsum("nw,nkwi->nki", x, gate_up), 2, axis=-1)
        return jnp.einsum("nki,nkiw,nk,nw->", jax.nn.silu(gate) * up, down, shares, aim)

    both = [jax.jit(jax.value_and_grad(each, (0, 1, 2))) for each in (ours, plain)]
    for concentration in (0.01, 0.3, 100):
        chosen = random.choice(8, (tokens, 2), p=random.dirichlet([concentration] * 8))
        chex.assert_trees_all_close(*(each(state, x, shares, chosen) for each in both), atol=1e-5)
