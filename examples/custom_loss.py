"""A loss of your own: REINFORCE with one importance ratio for the whole episode.

vwjax train --grpo.loss examples/custom_loss.py:reinforce --grpo.loss-options.cap 1.5
"""

import jax
import jax.numpy as jnp


def reinforce(inputs, cap=2.0, kl_weight=0.1):
    """Returns one episode's REINFORCE loss with a KL penalty, and a metric. Each field of `inputs`
    has one value for every token that the policy wrote in one episode."""
    log_ratio = (inputs.logprobs - inputs.old_logprobs).sum()
    ratio = jax.lax.stop_gradient(jnp.minimum(jnp.exp(log_ratio), cap))
    gain = ratio * inputs.advantages * inputs.logprobs

    gap = inputs.reference_logprobs - inputs.logprobs
    kl = jnp.expm1(gap) - gap
    return (inputs.weights * (kl_weight * kl - gain)).sum(), {"episode_ratio": ratio}
