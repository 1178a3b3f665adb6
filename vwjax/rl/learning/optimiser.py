"""The learning rate's schedule, and the direction of an update under AdamW or Muon."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import optax

from vwjax.rl.config.stages import StageSettings
from vwjax.rl.learning.network import Weights, flat, nested

# Of the quintic Newton-Schulz iteration (Jordan et al., 2024).
_COEFFICIENTS, _ITERATIONS = (3.4445, -4.7750, 2.0315), 5
_ADAMS_SIZE = 0.2  # the usual root mean square of Adam's direction (Liu et al., arXiv:2502.16982)


def learning_rate(settings: StageSettings, step: int) -> float:
    """Returns the rate at a step that counts from 0: a linear ramp times the decay."""
    peak, share = settings.learning_rate, settings.final_rate_share
    span = max(settings.steps - 1, 1)
    ramp = optax.linear_schedule(1 / settings.ramp_steps, 1, max(settings.ramp_steps - 1, 1))
    decay = optax.linear_schedule(peak, peak * share, span)
    if settings.decay == "cosine":
        decay = optax.cosine_decay_schedule(peak, span, share)
    return float(ramp(step) * decay(step))


@dataclass(frozen=True)
class Optimiser:
    """An optimiser without its learning rate, so that all steps share one program. Muon takes
    Adam's first moment as its momentum, so both keep the same state."""

    name: str = "adamw"
    betas: tuple[float, float] = (0.9, 0.95)
    weight_decay: float = 0.0
    max_gradient_norm: float = 1.0

    @classmethod
    def of(cls, stage: StageSettings) -> "Optimiser":
        return cls(stage.optimiser, stage.betas, stage.weight_decay, stage.max_gradient_norm)

    def direction(self) -> optax.GradientTransformation:
        adam = optax.scale_by_adam(*self.betas)
        return optax.chain(
            optax.clip_by_global_norm(self.max_gradient_norm),
            _with_muon(adam, self.betas[0]) if self.name == "muon" else adam,
            optax.add_decayed_weights(self.weight_decay),
        )


def _with_muon(adam: optax.GradientTransformation, beta: float) -> optax.GradientTransformation:
    """Gives the matrices of the decoder's layers Muon's direction, and leaves Adam's to the
    embeddings, the head, the norms and the vision tower."""

    def update(gradients: Weights, state: optax.OptState, _: object = None) -> tuple:
        directions, state = adam.update(gradients, state)
        ours, momenta = flat(directions), flat(optax.tree.get(state, "mu"))
        for place, gradient in flat(gradients).items():
            if place[:2] == ("language_model", "layers") and gradient.ndim > 1:
                ahead = beta * momenta[place] + (1 - beta) * gradient  # Nesterov's
                size = _ADAMS_SIZE * max(gradient.shape[-2:]) ** 0.5
                ours[place] = size * _orthogonalised(ahead)
        return nested(ours), state

    return optax.GradientTransformation(adam.init, update)


def _orthogonalised(matrices: jax.Array) -> jax.Array:
    """Moves the singular values of each matrix [..., rows, columns] to near 1."""
    if matrices.shape[-2] > matrices.shape[-1]:
        return _orthogonalised(matrices.mT).mT
    x = matrices / (jnp.linalg.norm(matrices, axis=(-2, -1), keepdims=True) + 1e-12)
    linear, cubic, quintic = _COEFFICIENTS
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = linear * x + (cubic * gram + quintic * gram @ gram) @ x
    return x
