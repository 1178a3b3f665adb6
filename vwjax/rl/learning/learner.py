"""One optimiser update, with gradients summed over micro-batches and devices."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jax.sharding import PartitionSpec

from vwjax.rl.config.stages import Aggregation, StageSettings
from vwjax.rl.learning.batches import Batch, Batcher
from vwjax.rl.learning.in_parallel import in_parallel
from vwjax.rl.learning.network import Network, Weights, joined
from vwjax.rl.learning.objectives import Imitation, Reinforce, TokenLoss, action_logprobs
from vwjax.rl.learning.optimiser import Optimiser, learning_rate
from vwjax.rl.learning.placement import ROWS_AND_TOKENS, Placement
from vwjax.rl.learning.rows import TokenRow
from vwjax.rl.learning.work import OPERATIONS, Reading, decoder_operations, tower_operations
from vwjax.rl.losses import Metrics, needs_only_advantages

Objective = Imitation | TokenLoss | Reinforce

# On a CPU, micro-batches already run side by side, and fresh memory costs page faults at each call.
# XLA's library there is fast at matrix products, and far slower than XLA at a norm's gradient.
_ON_A_CPU = {
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
}


class LearnerState(struct.PyTreeNode):
    """The trained weights with their reference copy and optimiser state. Frozen weights are not
    part of it."""

    weights: Weights
    reference: Weights  # the weights that this stage began with; GRPO's KL term stays near them
    optimiser: optax.OptState


@dataclass(frozen=True, eq=False)
class Learner:
    network: Network
    placement: Placement
    batcher: Batcher
    frozen: Weights

    def begin_stage(self, weights: Weights) -> LearnerState:
        return LearnerState(weights, *_begin(self.placement, self.network.execution.dtype, weights))

    def batches(
        self,
        rows: Sequence[TokenRow],
        mean: Aggregation | None = "token-mean",
        at_once: int | None = None,
        by_advantage: bool = False,
    ) -> Iterator[Batch]:
        """Yields the rows as micro-batches on the devices. `at_once` asks for that many unpacked
        rows in each."""
        shards, batcher = self.placement.data_shards, self.batcher
        if at_once:
            packs = -(-at_once // shards) * shards
            batcher = replace(batcher, packs=packs, pack_tokens=0, tree_tokens=0)
        for batch in batcher(rows, mean, by_advantage):
            yield self.placement.put_rows(batch)

    def logprobs(self, weights: Weights, batch: Batch, temperature: float) -> jax.Array:
        self._count(batch, with_gradient=False)
        all_weights = joined(weights, self.frozen)
        return _logprobs(self.network, self.placement, all_weights, batch, temperature)

    def gradients(
        self, objective: Objective, state: LearnerState, batch: Batch
    ) -> tuple[Weights, Metrics]:
        self._count(batch, with_gradient=True)
        if isinstance(objective, TokenLoss) and not needs_only_advantages(objective.loss):
            self._count(batch, with_gradient=False, sees=self.network.trains_vision)
        weights = (state.weights, state.reference, self.frozen)
        return gradients_of(self.network, self.placement, objective, weights, batch)

    def _count(self, batch: Batch, with_gradient: bool, sees: bool = True) -> None:
        """Adds one pass over this process's part of a micro-batch to `OPERATIONS`."""
        parts = [np.asarray(each.data).sum((0, 1)) for each in batch.sizes.addressable_shards]
        *read, images = map(round, np.sum(parts, axis=0).tolist())
        OPERATIONS.add(decoder_operations(self.network, Reading(*read), with_gradient))
        if sees and batch.images.dtype == jnp.uint8:
            pixels = math.prod(batch.images.shape[2:4])
            OPERATIONS.add(images * tower_operations(self.network, pixels, with_gradient))

    def apply(
        self, state: LearnerState, gradients: Weights, settings: StageSettings, step: int
    ) -> tuple[LearnerState, Metrics]:
        """Applies the gradients. The old state must not be used again, since its arrays are updated
        in place."""
        rule, rate = Optimiser.of(settings), learning_rate(settings, step)
        weights, optimiser, norms = _apply(
            self.placement, rule, state.weights, state.optimiser, gradients, rate
        )
        return LearnerState(weights, state.reference, optimiser), norms

    def update(
        self,
        objective: Objective,
        state: LearnerState,
        batches: Iterable[Batch],
        settings: StageSettings,
        step: int,
    ) -> tuple[LearnerState, dict[str, Any]]:
        # Collectives must be issued in one order, and a large model's gradients one at a time.
        is_small = self.placement.mesh is None and not self.network.execution.remat
        shares = in_parallel(partial(self.gradients, objective, state), batches, is_small)
        total = next(shares)
        for share in shares:
            total = _add(total, share)
            del share  # or it would be held while the next is computed
        gradients, metrics = total
        state, norms = self.apply(state, gradients, settings, step)
        measured: dict[str, Any] = {key: value.tolist() for key, value in (metrics | norms).items()}
        checked = (measured["loss"], measured["gradient_norm"], measured.pop("weight_norm"))
        if not math.isfinite(sum(checked)):
            raise FloatingPointError(
                "the loss, its gradient or a weight is not finite; try a lower learning rate"
            )
        return state, measured


@partial(jax.jit, static_argnums=(0, 1))
def _begin(placement: Placement, dtype: str, weights: Weights) -> tuple[Weights, optax.OptState]:
    reference = jax.tree.map(lambda weight: weight.astype(dtype), weights)
    return placement.constrain((reference, Optimiser().direction().init(weights)))


@partial(jax.jit, static_argnums=(0, 1))
def _logprobs(
    network: Network, placement: Placement, weights: Weights, batch: Batch, temperature: float
) -> jax.Array:
    def local(weights: Weights, batch: Batch) -> jax.Array:
        return action_logprobs(network, weights, batch, temperature)[0]

    with network.precision():
        return placement.per_device(local, lambda _: ROWS_AND_TOKENS)(weights, batch)


@partial(jax.jit, static_argnums=(0, 1, 2), compiler_options=_ON_A_CPU)
def gradients_of(
    network: Network,
    placement: Placement,
    objective: Objective,
    weights: tuple[Weights, Weights, Weights],  # trained, reference and frozen
    batch: Batch,
) -> tuple[Weights, Metrics]:
    def local(weights: tuple[Weights, ...], batch: Batch) -> tuple[Weights, Metrics]:
        trained, reference, frozen = weights

        def loss_of(trained: Weights) -> tuple[jax.Array, Metrics]:
            return objective(network, joined(trained, frozen), joined(reference, frozen), batch)

        (loss, metrics), gradients = jax.value_and_grad(loss_of, has_aux=True)(trained)
        return placement.total((gradients, {"loss": loss, **metrics}))

    with network.precision():
        return placement.per_device(local, lambda specs: (specs[0], PartitionSpec()))(
            weights, batch
        )


@partial(jax.jit, donate_argnums=0)
def _add(total: tuple[Weights, Metrics], share: tuple[Weights, Metrics]) -> tuple[Weights, Metrics]:
    return jax.tree.map(jnp.add, total, share)


@partial(jax.jit, static_argnums=(0, 1), donate_argnums=(2, 3))
def _apply(
    placement: Placement,
    rule: Optimiser,
    weights: Weights,
    optimiser: optax.OptState,
    gradients: Weights,
    rate: float,
) -> tuple[Weights, optax.OptState, Metrics]:
    direction, optimiser = rule.direction().update(gradients, optimiser, weights)
    weights = jax.tree.map(lambda weight, step: weight - rate * step, weights, direction)
    norms = {"gradient_norm": optax.tree.norm(gradients), "weight_norm": optax.tree.norm(weights)}
    return placement.constrain(weights), placement.constrain(optimiser), norms
