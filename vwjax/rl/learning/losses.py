"""The SFT and GRPO losses. Each returns a batch's share of the loss and of its metrics."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from vwjax.models.model import Model
from vwjax.rl.learning.batches import Batch
from vwjax.rl.learning.network import Network, Weights

Metrics = dict[str, jax.Array]

LOGITS_AT_ONCE = 2**27
_MAX_LOG_RATIO = 10.0  # bounds k3's exponential side; its linear side must keep a gradient


def group_advantages(rewards: np.ndarray, normalise: bool = True) -> np.ndarray:
    """Subtracts each group's mean from rewards [groups, G]. With `normalise`, it also divides by
    the group's sample standard deviation.

    NaN marks an unknown reward, which is left out and gets 0. Every rollout of a group whose
    rewards are all equal gets exactly 0, whatever rounding does to the mean.
    """
    known = np.ma.masked_invalid(np.asarray(rewards, np.float64))
    advantages = known - known.mean(-1, keepdims=True)
    if normalise:
        advantages = advantages / (known.std(-1, ddof=1, keepdims=True) + 1e-6)
    return np.where(known.ptp(-1, keepdims=True).filled(0) > 0, advantages.filled(0), 0)


def action_logprobs(
    network: Network, weights: Weights, batch: Batch, temperature: float
) -> tuple[jax.Array, jax.Array]:
    """Returns each action's log-probability [R, A], and whether it was the likeliest token [R,
    A]."""
    model = network.bind(weights)
    return _logprobs(network, model, model.see(batch.images), batch, temperature)


def _logprobs(
    network: Network, model: Model, features: jax.Array | None, batch: Batch, temperature: float
) -> tuple[jax.Array, jax.Array]:
    def score(hidden: jax.Array, taken: jax.Array) -> tuple[jax.Array, jax.Array]:
        logprobs = network.log_probabilities(model.logits(hidden), temperature)
        chosen = jnp.take_along_axis(logprobs, taken[..., None], axis=-1)[..., 0]
        return chosen, logprobs.argmax(-1) == taken

    hidden = model.read(
        batch.tokens, batch.positions, features, ends=batch.ends, wanted=batch.before
    )
    count, chunk = batch.taken.size, max(LOGITS_AT_ONCE // network.config.text.vocab_size, 1)
    if count <= chunk:
        chosen, likeliest = score(hidden, batch.taken)
    else:
        at = jnp.minimum(jnp.arange(-(-count // chunk) * chunk), count - 1).reshape(-1, chunk)
        chunks = (hidden.reshape(count, -1)[at], batch.taken.ravel()[at])
        scored = jax.lax.map(jax.checkpoint(lambda each: score(*each)), chunks)
        chosen, likeliest = (each.ravel()[:count].reshape(batch.taken.shape) for each in scored)
    chosen, likeliest = (jnp.take_along_axis(x, batch.choice, axis=1) for x in (chosen, likeliest))
    return jnp.where(batch.weights > 0, chosen, 0), likeliest


@dataclass(frozen=True)
class Imitation:
    def __call__(
        self, network: Network, weights: Weights, reference: Weights, batch: Batch
    ) -> tuple[jax.Array, Metrics]:
        logprobs, likeliest = action_logprobs(network, weights, batch, 1.0)
        is_action, axis = batch.weights > 0, network.execution.sequence_axis
        most = batch.episode.shape[1] * (jax.lax.axis_size(axis) if axis else 1)
        by_episode = jax.vmap(lambda at, x: jnp.bincount(at, x, length=most))
        counts = [by_episode(batch.episode, 1.0 * x) for x in (is_action, is_action & ~likeliest)]
        actions, misses = jax.lax.psum(counts, axis) if axis else counts
        exact = ((actions > 0) & (misses == 0)).sum() / (jax.lax.axis_size(axis) if axis else 1)
        return -(batch.weights * logprobs).sum(), {"exact_rows": exact}


@dataclass(frozen=True, kw_only=True)
class Grpo:
    """The GRPO loss. Its ratio is to the learner's weights at the start of the step. A separate
    importance weight corrects for a sampler that was older or rounds differently."""

    clip_low: float
    clip_high: float
    dual_clip: float | None
    importance_cap: float
    kl_weight: float
    temperature: float

    def __call__(
        self, network: Network, weights: Weights, reference: Weights, batch: Batch
    ) -> tuple[jax.Array, Metrics]:
        model, anchor = network.bind(weights), network.bind(reference)
        features = model.see(batch.images)
        logprobs, _ = _logprobs(network, model, features, batch, self.temperature)
        if not self.kl_weight:
            return self.from_logprobs(logprobs, None, batch)
        if network.trains_vision:
            features = anchor.see(batch.images)
        anchored, _ = _logprobs(network, anchor, features, batch, self.temperature)
        return self.from_logprobs(logprobs, anchored, batch)

    def from_logprobs(
        self, logprobs: jax.Array, anchored: jax.Array | None, batch: Batch
    ) -> tuple[jax.Array, Metrics]:
        """Returns the loss, and metrics as sums that must be divided by `weight`. With no KL term
        the reference is not read, so `anchored` is None and there is no `kl`."""

        def total(values: jax.Array) -> jax.Array:
            return (batch.weights * values).sum()

        old = jax.lax.stop_gradient(logprobs) if batch.old_logprobs is None else batch.old_logprobs
        drift = jnp.where(batch.weights > 0, old - batch.sampled_logprobs, 0)
        importance = jnp.minimum(jnp.exp(drift), self.importance_cap)
        ratio, advantages = jnp.exp(jnp.minimum(logprobs - old, _MAX_LOG_RATIO)), batch.advantages
        clipped = jnp.clip(ratio, 1 - self.clip_low, 1 + self.clip_high) * advantages
        gain = jnp.minimum(ratio * advantages, clipped)
        if self.dual_clip:
            gain = jnp.where(advantages < 0, jnp.maximum(gain, self.dual_clip * advantages), gain)
        kl = {} if anchored is None else {"kl": total(k3(anchored - logprobs))}
        return self.kl_weight * kl.get("kl", 0) - total(importance * gain), {
            **kl,
            "sampler_kl": total(k3(drift)),
            "truncated_share": total(jnp.exp(drift) > self.importance_cap),
            "clipped_share": total(gain != ratio * advantages),
            "entropy": -total(logprobs),
            "weight": batch.weights.sum(),
        }


def k3(log_ratio: jax.Array) -> jax.Array:
    """Estimates KL(p, q) from one token that was drawn from p, where `log_ratio` is log(q / p)."""
    log_ratio = jnp.minimum(log_ratio, _MAX_LOG_RATIO)
    return jnp.expm1(log_ratio) - log_ratio
