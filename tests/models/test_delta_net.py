"""The chunked delta rule over trees, against its definition a token at a time."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from vwjax.models.config import RecurrentConfig, TextConfig
from vwjax.models.delta_net import GatedDeltaNet
from vwjax.models.recurrence import RUN_TOKENS, runs_of_trees

SIZES = RecurrentConfig(layers=(0,), key_heads=1, heads=2, key_size=4, value_size=3, window=4)
UNUSED = ["vocab_size", "intermediate_size", "num_hidden_layers", "num_attention_heads"]
CONFIG = TextConfig(
    **dict.fromkeys(UNUSED, 1), num_key_value_heads=1, hidden_size=5, recurrent=SIZES
)


def forest(length):
    """Each token's parent, depth first: a chain of over two runs, and then many short branches."""
    random, path, parents = np.random.default_rng(0), [], []
    for token in range(length):
        if token > 2 * RUN_TOKENS + 3 and random.random() < 0.3:
            del path[int(len(path) * random.random() ** 0.2) * (token % 7 > 0) :]
        parents.append(path[-1] if path else -1)
        path.append(token)
    ends = np.arange(1, length + 1)
    for token in reversed(range(length)):
        if (parent := parents[token]) >= 0:
            ends[parent] = max(ends[parent], ends[token])
    return np.array(parents), ends


def by_definition(layer, x, parents):
    def read(kept, token):
        parent, inputs, rate, decay = token
        window, matrix = (each[parent] for each in kept[1:])  # the last of each stays empty
        window = jnp.vstack([window[1:], inputs])
        mixed = jax.nn.silu((window * layer.conv1d["kernel"][:, 0]).sum(0))
        query, key = (each / jnp.sqrt(each @ each + 1e-6) for each in mixed[:8].reshape(2, 4))
        matrix = matrix * decay[:, None, None]
        error = mixed[8:].reshape(2, 3) - key @ matrix
        matrix += key[:, None] * (rate[:, None] * error)[:, None]
        at = kept[0]
        return (at + 1, kept[1].at[at].set(window), kept[2].at[at].set(matrix)), query @ matrix / 2

    step = jax.nn.softplus(layer.in_proj_a(x) + layer.dt_bias[...])
    gates = jax.nn.sigmoid(layer.in_proj_b(x)), jnp.exp(-jnp.exp(layer.A_log[...]) * step)
    empty = (0, jnp.zeros((len(x) + 1, 4, 14)), jnp.zeros((len(x) + 1, 2, 4, 3)))
    _, found = jax.lax.scan(read, empty, (parents, layer.in_proj_qkv(x), *gates))
    return layer.out_proj(layer.norm(found).reshape(-1, 6) * jax.nn.silu(layer.in_proj_z(x)))


def test_each_token_of_a_forest_gets_the_output_and_gradient_of_its_own_path():
    parents, ends = forest(260)
    assert (parents < 0).sum() > 2 and (parents != np.arange(260) - 1).sum() > 20
    runs = jax.tree.map(lambda each: jnp.array(each[None]), runs_of_trees(ends).padded(80))
    layer = GatedDeltaNet(CONFIG, None, None, nnx.Rngs(0))
    layer.A_log[...] = jnp.log(jnp.array([0.01, 16]))  # one head forgets nothing, and one all
    x, slope = np.random.default_rng(0).normal(size=(2, 260, 5)).astype(np.float32)

    def with_gradients(function):
        found, backward = jax.vjp(function, layer, x)
        return jax.tree.leaves((found, backward(slope)))

    found = jax.jit(lambda: with_gradients(lambda layer, x: layer(x[None], runs)[0][0]))()
    expected = jax.jit(lambda: with_gradients(lambda *each: by_definition(*each, parents)))()
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4 * np.abs(theirs).max())
