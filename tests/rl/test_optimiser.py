"""Muon, against Optax's."""

import jax
import numpy as np
import optax

from vwjax.rl.learning.optimiser import Optimiser


def test_muon_turns_the_layers_matrices_as_optax_does_and_leaves_the_rest_to_adam():
    random, shapes = np.random.default_rng(0), {"tall": (24, 8), "wide": (8, 24), "scale": (8,)}

    def drawn():
        layer = {name: random.normal(size=shape).astype("f4") for name, shape in shapes.items()}
        head = random.normal(size=(8, 24)).astype("f4")
        return {"language_model": {"layers": {0: layer}}, "lm_head": {"kernel": head}}

    weights, gradients = drawn(), [drawn(), drawn(), drawn()]

    def last_direction(rule):
        state, update = rule.init(weights), jax.jit(rule.update)
        for each in gradients:
            direction, state = update(each, state, weights)
        return direction["language_model"]["layers"][0] | direction["lm_head"], state

    ours, state = last_direction(Optimiser("muon", max_gradient_norm=1e9).direction())
    adams, adams_state = last_direction(Optimiser(max_gradient_norm=1e9).direction())
    theirs, _ = last_direction(optax.contrib.muon(-1.0, beta=0.9, consistent_rms=0.2))
    for name in (
        "tall",
        "wide",
    ):  # Optax also corrects the momentum's bias, which turns it a little
        assert np.corrcoef(ours[name].ravel(), theirs[name].ravel())[0, 1] > 0.99
        np.testing.assert_allclose(ours[name].std(), theirs[name].std(), rtol=0.1)
        assert np.linalg.cond(ours[name]) < 1.8 < np.linalg.cond(adams[name])
    for name in ("scale", "kernel"):
        np.testing.assert_array_equal(ours[name], adams[name])
    jax.tree.map(np.testing.assert_array_equal, state, adams_state)
