"""The SFT and GRPO losses. Each returns a batch's share of the loss and of its metrics."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from vwjax.rl.network import Network, Weights
from vwjax.rl.rows import Batch

Metrics = dict[str, jax.Array]

_MAX_LOG_RATIO = 10.0  # bounds k3's exponential side; its linear side must keep a gradient


def group_advantages(rewards: np.ndarray) -> np.ndarray:
    """[groups, G] rewards less their group's mean, over its sample deviation.

    NaN marks a reward that is unknown: it is left out and gets 0. So does every rollout of a
    group with nothing to choose between, whatever rounding does to its mean.
    """
    known = np.ma.masked_invalid(np.asarray(rewards, np.float64))
    advantages = (known - known.mean(-1, keepdims=True)) / (
        known.std(-1, ddof=1, keepdims=True) + 1e-6
    )
    return np.where(known.ptp(-1, keepdims=True).filled(0) > 0, advantages.filled(0), 0)


def action_logprobs(
    network: Network, weights: Weights, batch: Batch, temperature: float
) -> tuple[jax.Array, jax.Array]:
    """Each action's log-probability, and whether it was the likeliest token, [R, A] each."""
    model = network.bind(weights)
    before = jnp.maximum(batch.actions - 1, 0)
    logits, _ = model(batch.tokens, batch.positions, model.see(batch.images), wanted=before)
    logprobs = network.log_probabilities(logits, temperature)
    taken = jnp.take_along_axis(batch.tokens, batch.actions, axis=1)
    chosen = jnp.take_along_axis(logprobs, taken[..., None], axis=-1)[..., 0]
    return jnp.where(batch.weights > 0, chosen, 0), logprobs.argmax(-1) == taken


@dataclass(frozen=True)
class Imitation:
    def __call__(
        self, network: Network, weights: Weights, reference: Weights, batch: Batch
    ) -> tuple[jax.Array, Metrics]:
        logprobs, likeliest = action_logprobs(network, weights, batch, 1.0)
        is_action = batch.weights > 0
        exact = is_action.any(-1) & (likeliest | ~is_action).all(-1)
        return -(batch.weights * logprobs).sum(), {"exact_rows": exact.sum()}


@dataclass(frozen=True)
class Grpo:
    clip: float
    kl_weight: float
    temperature: float

    def __call__(
        self, network: Network, weights: Weights, reference: Weights, batch: Batch
    ) -> tuple[jax.Array, Metrics]:
        logprobs, _ = action_logprobs(network, weights, batch, self.temperature)
        anchored, _ = action_logprobs(network, reference, batch, self.temperature)
        return self.from_logprobs(logprobs, anchored, batch)

    def from_logprobs(
        self, logprobs: jax.Array, anchored: jax.Array, batch: Batch
    ) -> tuple[jax.Array, Metrics]:
        def mean(values: jax.Array) -> jax.Array:
            return (batch.weights * values).sum()

        drift = jnp.where(batch.weights > 0, logprobs - batch.sampled_logprobs, 0)
        ratio, advantages = jnp.exp(drift), batch.advantages[:, None]
        clipped = jnp.clip(ratio, 1 - self.clip, 1 + self.clip) * advantages
        gain = jnp.minimum(ratio * advantages, clipped)
        kl = mean(_k3(anchored - logprobs))
        return self.kl_weight * kl - mean(gain), {
            "kl": kl,
            "sampler_kl": mean(_k3(drift)),
            "clipped_share": mean(clipped < ratio * advantages),
            "entropy": -mean(logprobs),
        }


def _k3(log_ratio: jax.Array) -> jax.Array:
    log_ratio = jnp.minimum(log_ratio, _MAX_LOG_RATIO)
    return jnp.expm1(log_ratio) - log_ratio
