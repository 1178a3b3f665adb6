"""The C++ attention, against the formula."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from vwjax.models import native_attention
from vwjax.models.visibility import Visibility

pytestmark = pytest.mark.skipif(not native_attention.available(), reason="no C++ attention here")


def by_formula(query, key, value, seen):
    mask = seen and seen.mask()
    key, value = (each.repeat(query.shape[2] // each.shape[1], 1) for each in (key, value))
    scores = jnp.einsum("bthd,bhsd->bhts", query, key) / np.sqrt(query.shape[-1])
    weights = jax.nn.softmax(scores if mask is None else jnp.where(mask[:, None], scores, -jnp.inf))
    return jnp.einsum("bhts,bhsd->bthd", weights, value).reshape(*query.shape[:2], -1)


@pytest.mark.parametrize("lanes", [4, 8, 16])
@pytest.mark.parametrize(
    ("queries", "keys", "size", "seen"),
    [(1, 5, 16, 1), (37, 131, 32, 0.1), (70, 70, 64, None), (515, 45, 32, 0.3)],
)
def test_it_gives_the_formulas_values_and_gradients(lanes, queries, keys, size, seen):
    random = np.random.default_rng(0)
    shapes = (2, queries, 4, size), *[(2, 2, keys, size)] * 2, (2, queries, 4 * size)
    *heads, slope = (random.normal(size=shape).astype(np.float32) for shape in shapes)
    starts = random.integers(queries, size=(2, keys))
    ends = starts + random.integers(1 + queries * (seen or 0), size=(2, keys))
    starts[:, 2], ends[:, 2] = 0, queries  # so that every query sees a key
    seen = seen and Visibility(random.integers(queries, size=(2, queries)), starts, ends)

    def with_gradients(attend):
        mixed, backward = jax.vjp(lambda *heads: attend(*heads, seen), *heads)
        return mixed, *backward(slope)

    ours = with_gradients(lambda *given: native_attention.attend(*given, max_lanes=lanes))
    for found, expected in zip(ours, with_gradients(by_formula), strict=True):
        np.testing.assert_allclose(found, expected, atol=2e-5)


def test_shapes_that_do_not_match_never_reach_the_kernel():
    query, key = np.zeros((1, 3, 2, 16)), np.zeros((1, 2, 3, 16))
    with pytest.raises(ValueError, match="cannot attend"):
        native_attention.attend(query, key, key[:, :, :2], None)
