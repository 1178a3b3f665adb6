"""What the learner differentiates. Each returns a micro-batch's share of the loss and metrics."""

from collections.abc import Mapping
from dataclasses import dataclass

import jax
import jax.numpy as jnp

from vwjax.models.model import Model
from vwjax.rl.learning.batches import Batch
from vwjax.rl.learning.network import Network, Weights
from vwjax.rl.losses import LossInputs, Metrics, k3, needs_only_advantages
from vwjax.utils.parts import Part

LOGITS_AT_ONCE = 2**27
# These are means over the tokens that have an advantage, since a step may read no others.
OF_ADVANTAGED = ("sampler_kl", "clipped_share", "truncated_share")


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
        return chosen, chosen >= logprobs.max(-1)

    hidden = model.read(
        batch.tokens,
        batch.positions,
        features,
        ends=batch.ends,
        runs=batch.runs,
        wanted=batch.before,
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
    """The SFT objective. Its metric `misses` counts the tokens that were not the likeliest, in each
    of so many `episodes`."""

    episodes: int = 0

    def __call__(
        self, network: Network, weights: Weights, reference: Weights, batch: Batch
    ) -> tuple[jax.Array, Metrics]:
        logprobs, likeliest = action_logprobs(network, weights, batch, 1.0)
        loss = -(batch.weights * logprobs).sum()
        if not self.episodes:
            return loss, {}
        is_missed = 1.0 * ((batch.weights > 0) & ~likeliest)
        misses = jnp.bincount(batch.episode.ravel(), is_missed.ravel(), length=self.episodes)
        return loss, {"misses": misses}


@dataclass(frozen=True)
class TokenLoss:
    """A `per_token` loss, in the same pass as its gradient. Its metrics are the sums of
    `monitored`."""

    loss: Part
    temperature: float

    def __call__(
        self, network: Network, weights: Weights, reference: Weights, batch: Batch
    ) -> tuple[jax.Array, Metrics]:
        model, anchor = network.bind(weights), network.bind(reference)
        features = model.see(batch.images)
        logprobs, _ = _logprobs(network, model, features, batch, self.temperature)
        anchored = constant = jax.lax.stop_gradient(logprobs)
        if not needs_only_advantages(self.loss):
            features = anchor.see(batch.images) if network.trains_vision else features
            anchored, _ = _logprobs(network, anchor, features, batch, self.temperature)
        inputs = LossInputs(
            logprobs=logprobs,
            old_logprobs=constant if batch.old_logprobs is None else batch.old_logprobs,
            sampled_logprobs=batch.sampled_logprobs,
            reference_logprobs=anchored,
            advantages=batch.advantages,
            weights=batch.weights,
        )
        inputs = jax.tree.map(jnp.ravel, inputs)
        loss, means = self.loss(inputs)
        return loss, monitored(self.loss, inputs, means)


def monitored(loss: Part, inputs: LossInputs, means: Metrics) -> Metrics:
    """Returns the loss's `means`, and the metrics that are logged whatever the loss, as sums under
    `inputs.weights`. `means_of` divides their totals."""
    has_advantage, weight = inputs.advantages != 0, inputs.weights.sum()
    terms = {
        "advantaged_weight": has_advantage,
        "sampler_kl": has_advantage * k3(inputs.old_logprobs - inputs.sampled_logprobs),
    }
    if not needs_only_advantages(loss):
        terms["kl"] = k3(inputs.reference_logprobs - inputs.logprobs)
    sums = {name: (inputs.weights * term).sum() for name, term in terms.items()}
    # A device may hold only padding, whose means are 0 / 0.
    sums |= {name: jnp.where(weight > 0, weight * mean, 0) for name, mean in means.items()}
    return sums | {"weight": weight}


def means_of(sums: Mapping[str, float]) -> dict[str, float]:
    """Turns the totals of `monitored` into means, and leaves out any mean of no tokens."""
    weights = {name: "advantaged_weight" if name in OF_ADVANTAGED else "weight" for name in sums}
    return {
        name: sums[name] / sums[weight]
        for name, weight in weights.items()
        if name not in ("weight", "advantaged_weight") and sums[weight]
    }


@dataclass(frozen=True)
class Reinforce:
    """The REINFORCE objective, which raises each token's log-probability in proportion to its
    weight times its advantage."""

    temperature: float

    def __call__(
        self, network: Network, weights: Weights, reference: Weights, batch: Batch
    ) -> tuple[jax.Array, Metrics]:
        logprobs, _ = action_logprobs(network, weights, batch, self.temperature)
        return -(batch.weights * batch.advantages * logprobs).sum(), {}
