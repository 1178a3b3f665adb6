"""The losses that `grpo.loss` can name. A user's own has the same form.

A loss is a JAX function of one episode's `LossInputs`. It returns the episode's share of the
step's loss, and a dict of metrics.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from flax import struct

from vwjax.rl.config.stages import GrpoSettings
from vwjax.utils.errors import InputError
from vwjax.utils.parts import Part, open_part

Metrics = dict[str, jax.Array]
LossAndMetrics = tuple[jax.Array, Metrics]
Loss = TypeVar("Loss", bound=Callable[..., LossAndMetrics])

_MAX_LOG_RATIO = 10.0  # bounds k3's exponential side; its linear side must keep a gradient
_RESERVED = {
    *("stage", "step", "loss", "gradient_norm", "weight", "weight_norm", "reward", "turns"),
    *("verifier_reward", "reply_tokens", "time_s", "wall_s", "share_of_peak", "advantaged_weight"),
}


class LossInputs(struct.PyTreeNode, kw_only=True):
    """What a loss is given: a value for each of the T tokens that the policy wrote in one episode,
    over all of its turns and in order. There is no padding."""

    logprobs: jax.Array  # [T] under the weights being trained; the only field with a gradient
    old_logprobs: jax.Array  # [T] under the weights that the step began with
    sampled_logprobs: jax.Array  # [T] from the sampler, which may be older or round otherwise
    reference_logprobs: jax.Array  # [T] under the cold start
    advantages: jax.Array  # [T] the episode's, or with credit by turn each turn's
    weights: jax.Array  # [T] each token's share of the step, as `grpo.aggregation` sets it


def per_token(loss: Loss) -> Loss:
    """Marks a loss as a sum of `inputs.weights` times a term that depends on one token alone.

    Such a loss is given many episodes' tokens at once, and padding whose weights are 0. That saves
    a forward pass. Its metrics must be means under `inputs.weights`.
    """
    loss.is_per_token = True  # type: ignore[attr-defined]
    return loss


@per_token
def grpo(
    inputs: LossInputs,
    clip: float,
    clip_high: float | None,
    dual_clip: float | None,
    importance_cap: float,
    kl_weight: float,
) -> LossAndMetrics:
    """Computes PPO's clipped objective on each token's ratio (Shao et al., arXiv:2402.03300)."""
    ratio, advantages = _ratio(inputs.logprobs - inputs.old_logprobs), inputs.advantages
    gain = _clipped_gain(ratio, advantages, clip, clip_high or clip)
    if dual_clip:
        gain = jnp.where(advantages < 0, jnp.maximum(gain, dual_clip * advantages), gain)
    return _total(inputs, gain, gain != ratio * advantages, importance_cap, kl_weight)


def gspo(
    inputs: LossInputs,
    importance_cap: float,
    kl_weight: float,
    clip: float = 3e-4,
    clip_high: float = 4e-4,
) -> LossAndMetrics:
    """Computes the clipped objective on the geometric mean of the episode's ratios (Zheng et al.,
    arXiv:2507.18071). It is written as that paper's GSPO-token, which has the same value and
    gradient, and also allows each turn its own advantage."""
    of_episode = jax.lax.stop_gradient((inputs.logprobs - inputs.old_logprobs).mean())
    ratio = _ratio(of_episode) * jnp.exp(inputs.logprobs - jax.lax.stop_gradient(inputs.logprobs))
    gain = _clipped_gain(ratio, inputs.advantages, clip, clip_high)
    return _total(inputs, gain, gain != ratio * inputs.advantages, importance_cap, kl_weight)


@per_token
def cispo(
    inputs: LossInputs, importance_cap: float, kl_weight: float, max_ratio: float = 5.0
) -> LossAndMetrics:
    """Computes REINFORCE with a capped ratio as a constant weight, so that no token loses its
    gradient (MiniMax, arXiv:2506.13585)."""
    ratio = jax.lax.stop_gradient(_ratio(inputs.logprobs - inputs.old_logprobs))
    gain = jnp.minimum(ratio, max_ratio) * inputs.advantages * inputs.logprobs
    return _total(inputs, gain, ratio > max_ratio, importance_cap, kl_weight)


LOSSES: dict[str, Callable[..., LossAndMetrics]] = {"grpo": grpo, "gspo": gspo, "cispo": cispo}


def _ratio(log_ratio: jax.Array) -> jax.Array:
    return jnp.exp(jnp.minimum(log_ratio, _MAX_LOG_RATIO))


def _clipped_gain(ratio: jax.Array, advantages: jax.Array, low: float, high: float) -> jax.Array:
    return jnp.minimum(ratio * advantages, jnp.clip(ratio, 1 - low, 1 + high) * advantages)


def _total(
    inputs: LossInputs, gain: jax.Array, is_clipped: jax.Array, cap: float, kl_weight: float
) -> LossAndMetrics:
    """Sums a loss over tokens, with the importance weight for the sampler and the KL term."""
    importance = jnp.exp(inputs.old_logprobs - inputs.sampled_logprobs)
    terms = kl_weight * k3(inputs.reference_logprobs - inputs.logprobs)
    terms -= jnp.minimum(importance, cap) * gain
    shares = {"clipped_share": is_clipped, "truncated_share": importance > cap}
    total = jnp.maximum(inputs.weights.sum(), 1e-30)  # a device may hold only padding
    counted = inputs.weights * (inputs.advantages != 0)
    means = {name: (counted * each).sum() / total for name, each in shares.items()}
    return (inputs.weights * terms).sum(), means


def k3(log_ratio: jax.Array) -> jax.Array:
    """Estimates KL(p, q) from one token that was drawn from p, where `log_ratio` is log(q / p)."""
    log_ratio = jnp.minimum(log_ratio, _MAX_LOG_RATIO)
    return jnp.expm1(log_ratio) - log_ratio


def open_loss(settings: GrpoSettings) -> Part:
    own = settings.model_dump(mode="json")
    return open_part("grpo.loss", settings.loss, settings.loss_options, LOSSES, ("inputs",), own)


def needs_only_advantages(loss: Part) -> bool:
    """Whether a loss is known to ignore the reference, and every token that has no advantage."""
    return loss.is_built_in and not loss.options["kl_weight"]


def check_loss(loss: Part) -> None:
    """Traces the loss and its gradient, without computing anything."""

    def checked(logprobs: jax.Array) -> LossAndMetrics:
        constant = jax.lax.stop_gradient(logprobs)
        fields = dict.fromkeys(LossInputs.__dataclass_fields__, constant)
        given: Any = loss(LossInputs(**fields | {"logprobs": logprobs}))
        if not (isinstance(given, tuple) and len(given) == 2 and isinstance(given[1], dict)):
            raise InputError(f"{loss.place}: it must return the loss and a dict of metrics")
        for name, value in [("the loss", given[0]), *given[1].items()]:
            if not isinstance(value, jax.Array | int | float) or jnp.ndim(value):
                raise InputError(f"{loss.place}: {name} must be a single number")
            if name in _RESERVED:
                raise InputError(f"{loss.place}: a step already logs {name}; rename that metric")
        return given[0] * 1.0, given[1]

    jax.eval_shape(jax.grad(checked, has_aux=True), jax.ShapeDtypeStruct((7,), jnp.float32))
