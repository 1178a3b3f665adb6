"""One optimiser update, with gradients summed over micro-batches."""

import math
from collections.abc import Iterable
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import struct

from vwjax.rl.in_parallel import in_parallel
from vwjax.rl.network import Network, Weights
from vwjax.rl.objectives import Grpo, Imitation, Metrics
from vwjax.rl.rows import Batch

Objective = Imitation | Grpo

# AdamW without its learning rate, which is an argument so that all stages share one program.
_DIRECTION = optax.chain(
    optax.clip_by_global_norm(1.0),
    optax.scale_by_adam(b1=0.9, b2=0.95),
    optax.add_decayed_weights(0.01),
)


class LearnerState(struct.PyTreeNode):
    weights: Weights
    reference: Weights  # the weights that this stage began with; GRPO's KL term stays near them
    optimiser: Any


@jax.jit
def begin_stage(weights: Weights) -> LearnerState:
    return LearnerState(weights, weights, _DIRECTION.init(weights))


def update(
    network: Network,
    objective: Objective,
    state: LearnerState,
    batches: Iterable[Batch],
    rate: float,
) -> tuple[LearnerState, dict[str, float]]:
    share_of = partial(_gradients, network, objective, state.weights, state.reference)
    gradients, metrics = reduce(_add, in_parallel(share_of, batches))
    state, norm = _apply(state, gradients, rate)
    measured = {key: float(value) for key, value in {**metrics, "gradient_norm": norm}.items()}
    if not math.isfinite(measured["loss"] + measured["gradient_norm"]):
        raise FloatingPointError(
            "the loss or its gradient is not finite; try a lower learning rate"
        )
    return state, measured


@partial(jax.jit, static_argnums=(0, 1))
def _gradients(
    network: Network, objective: Objective, weights: Weights, reference: Weights, batch: Batch
) -> tuple[Weights, Metrics]:
    with_gradient = jax.value_and_grad(objective, argnums=1, has_aux=True)
    (loss, metrics), gradients = with_gradient(network, weights, reference, batch)
    return gradients, {"loss": loss, **metrics}


@partial(jax.jit, donate_argnums=0)
def _add(total: Any, share: Any) -> Any:
    return jax.tree.map(jnp.add, total, share)


@jax.jit
def _apply(state: LearnerState, gradients: Weights, rate: float) -> tuple[LearnerState, jax.Array]:
    direction, optimiser = _DIRECTION.update(gradients, state.optimiser, state.weights)
    weights = jax.tree.map(lambda weight, step: weight - rate * step, state.weights, direction)
    return state.replace(weights=weights, optimiser=optimiser), optax.tree.norm(gradients)
