"""The head that both networks share, which chooses an action's factors one after another.

Axes: B observations, F factors, G objects or patches, C channels.
"""

import math
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct

from vwjax.baselines.networks import encoded
from vwjax.envs import problems
from vwjax.envs.discrete import FACTORS, Discrete, DiscreteAction, DiscreteMask
from vwjax.envs.state import EnvObservation

_ILLEGAL = -1e9

_Output = partial(nn.Dense, kernel_init=nn.initializers.zeros)  # so that it starts uniform


class Choice(struct.PyTreeNode, kw_only=True):
    """A batch of actions, and what the policy thought of them."""

    action: DiscreteAction
    logprobs: jax.Array  # [B, F]
    entropies: jax.Array  # [B, F]
    uniform_logprobs: jax.Array  # [B, F] if every legal choice were as likely as another
    value: jax.Array  # [B]


class Policy(nn.Module):
    """Chooses an op, then points at a target, and then chooses the rest from what is there."""

    env: Discrete
    network: nn.Module

    @nn.compact
    def __call__(
        self,
        seen: EnvObservation,
        mask: DiscreteMask,
        draws: jax.Array | None = None,
        given: DiscreteAction | None = None,
    ) -> Choice:
        """Scores the `given` actions, or else samples by the uniform `draws` [B, F], or else takes
        the likeliest."""
        summary, targets = self.network(seen)
        spec, chosen, found = self.env.action_spec, dict[str, jax.Array](), []
        rows, width = jnp.arange(len(summary)), targets.shape[-1]

        def choose(factor: str, logits: jax.Array) -> jax.Array:
            legal = jax.vmap(lambda mask, op: self.env.legal(mask, factor, op))(
                mask, chosen.get("op")
            )
            logprobs = jax.nn.log_softmax(jnp.where(legal, logits, _ILLEGAL))
            if given is not None:
                choice = getattr(given, factor)
            elif draws is None:
                choice = logprobs.argmax(-1)
            else:
                choice = jax.vmap(problems.choose)(draws[:, len(chosen)], jnp.exp(logprobs))
            own = (logprobs * jax.nn.one_hot(choice, logits.shape[-1])).sum(-1)
            entropy = -(jnp.exp(logprobs) * logprobs).sum(-1)
            found.append((own, entropy, -jnp.log(legal.sum(-1).clip(1))))
            chosen[factor] = choice.astype(jnp.int32)
            return choice

        op = jax.nn.one_hot(choose("op", _Output(spec.op.size)(summary)), spec.op.size)
        so_far = jnp.concatenate([summary, op], -1)

        # A patch holds several cells, each with a query of its own. A slot is one target.
        across = math.isqrt(targets.shape[1]) if self.env.by == "cell" else 1
        parts = self.env.cells // across if self.env.by == "cell" else 1
        queries = _Output(width * parts**2)(so_far).reshape(len(op), width, -1) / width**0.5
        logits = (targets @ queries).reshape(len(op), -1, across, parts, parts).swapaxes(2, 3)
        row, column = jnp.divmod(choose("target", logits.reshape(len(op), -1)), across * parts)
        there = targets[rows, row // parts * across + column // parts]

        x = nn.relu(nn.Dense(2 * width)(so_far) + nn.Dense(2 * width)(there))
        # An offer may be chosen by its name, or by its place in the list.
        names = nn.Dense(width)(encoded(seen.offer_name, self.env.observation_spec.offer_name, 2))
        choose("offer", (names * _Output(width)(x)[:, None]).sum(-1) + _Output(spec.offer.size)(x))
        for factor in FACTORS[3:]:
            choose(factor, _Output(getattr(spec, factor).size)(x))

        logprobs, entropies, uniform = (jnp.stack(each, -1) for each in zip(*found, strict=True))
        return Choice(
            action=DiscreteAction(**chosen),
            logprobs=logprobs,
            entropies=entropies,
            uniform_logprobs=uniform,
            value=_Output(1)(nn.relu(nn.Dense(width)(summary)))[:, 0],
        )
