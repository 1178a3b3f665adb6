"""Takes a GRPO step's optimiser updates under any loss.

A `per_token` loss is differentiated along with the model. Any other needs whole episodes, whose
tokens may lie in several rows, micro-batches and devices. So the learner first gathers every
token's log-probability. The loss then gives each token's slope, and by the chain rule the model's
gradient is that of the log-probabilities weighted by those slopes. Axis A is all of an update's
actions, row after row.
"""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from statistics import fmean

import jax
import numpy as np

from vwjax.rl.config.stages import GrpoSettings
from vwjax.rl.learning.batches import weighted
from vwjax.rl.learning.learner import Learner, LearnerState
from vwjax.rl.learning.network import Weights
from vwjax.rl.learning.objectives import OF_ADVANTAGED, Reinforce, TokenLoss, means_of, monitored
from vwjax.rl.learning.on_host import traced_for_host
from vwjax.rl.learning.placement import to_host
from vwjax.rl.learning.rows import TokenRow
from vwjax.rl.losses import LossAndMetrics, LossInputs, Metrics, needs_only_advantages, open_loss
from vwjax.utils.files import JsonObject
from vwjax.utils.parts import Part

RowsByUpdate = list[list[TokenRow]]
Measured = dict[str, float]
Update = Callable[[LearnerState], tuple[LearnerState, Measured]]

_LENGTHS_KEPT = 1024  # an episode's loss is traced once for each number of tokens


def update_weights(
    learner: Learner, state: LearnerState, rows: RowsByUpdate, settings: GrpoSettings, step: int
) -> tuple[LearnerState, JsonObject]:
    """Takes one optimiser update for each list of rows, and returns the means of their metrics. One
    that no token could give is None."""
    loss = open_loss(settings)
    prepare = _by_token if hasattr(loss.function, "is_per_token") else _by_episode
    # All are prepared first, since a later one's ratio is to the weights that the step began with.
    updates = [
        prepare(learner, loss, each, state.weights if number else None, settings, step)
        for number, each in enumerate(rows)
    ]
    measured = []
    for update in updates:
        state, metrics = update(state)
        measured.append(metrics)
    keys = dict.fromkeys(key for each in measured for key in each)
    return state, {
        key: fmean(known) if (known := [m[key] for m in measured if key in m]) else None
        for key in (*keys, *OF_ADVANTAGED)
    }


def objective_of(settings: GrpoSettings) -> TokenLoss | Reinforce:
    """Returns what the learner differentiates under these settings."""
    loss, temperature = open_loss(settings), settings.temperature
    is_per_token = hasattr(loss.function, "is_per_token")
    return TokenLoss(loss, temperature) if is_per_token else Reinforce(temperature)


def _by_token(
    learner: Learner,
    loss: Part,
    rows: list[TokenRow],
    old_weights: Weights | None,
    settings: GrpoSettings,
    step: int,
) -> Update:
    batches = learner.batches(rows, settings.aggregation, by_advantage=needs_only_advantages(loss))
    if old_weights is not None:
        read = functools.partial(learner.logprobs, old_weights, temperature=settings.temperature)
        batches = iter([batch.replace(old_logprobs=read(batch)) for batch in batches])

    def update(state: LearnerState) -> tuple[LearnerState, Measured]:
        state, sums = learner.update(objective_of(settings), state, batches, settings, step)
        whole = {key: sums.pop(key) for key in ("loss", "gradient_norm")}
        return state, whole | means_of(sums)

    return update


def _by_episode(
    learner: Learner,
    loss: Part,
    rows: list[TokenRow],
    old_weights: Weights | None,
    settings: GrpoSettings,
    step: int,
) -> Update:
    rows = weighted(rows, settings.aggregation)
    read = functools.partial(_logprobs, learner, rows, settings.temperature)
    old = None if old_weights is None else read(old_weights)

    def update(state: LearnerState) -> tuple[LearnerState, Measured]:
        logprobs = read(state.weights)
        fields = {
            "logprobs": logprobs,
            "old_logprobs": logprobs if old is None else old,
            "reference_logprobs": logprobs
            if needs_only_advantages(loss)
            else read(state.reference),
            "sampled_logprobs": _joined(rows, lambda row: row.sampled_logprobs),
            "advantages": _joined(rows, lambda row: row.advantage),
            "weights": _joined(rows, lambda row: row.weight / row.copies),
        }
        slopes, metrics = _slopes(loss, fields, _episodes(rows))
        sloped = [replace(row, weight=1.0, advantage=-slopes[_span(row)]) for row in rows]
        batches = learner.batches(sloped, None, by_advantage=True)
        state, found = learner.update(objective_of(settings), state, batches, settings, step)
        return state, found | metrics

    return update


def _logprobs(
    learner: Learner, rows: list[TokenRow], temperature: float, weights: Weights
) -> np.ndarray:
    """Returns the log-probabilities [A] on the host of every process."""
    logprobs = np.zeros(_span(rows[-1]).stop, np.float32)
    for batch in learner.batches(rows, None):
        found = learner.logprobs(weights, batch, temperature)
        values, action, share = map(to_host, (found, batch.action, batch.weights))
        logprobs[action[share > 0]] = values[share > 0]
    return logprobs


def _span(row: TokenRow) -> slice:
    return slice(row.offset, row.offset + len(row.actions))


def _joined(rows: list[TokenRow], value: Callable[[TokenRow], float | np.ndarray]) -> np.ndarray:
    return np.concatenate([np.broadcast_to(value(r), r.actions.shape) for r in rows], dtype="f4")


def _episodes(rows: list[TokenRow]) -> list[tuple[np.ndarray, int]]:
    """Returns the places in A of each distinct episode's actions, and its number of copies."""
    parts = defaultdict(list)
    for number in sorted(range(len(rows)), key=lambda each: rows[each].first_turn):
        for episode in rows[number].episodes:
            parts[episode].append(number)
    distinct = Counter(map(tuple, parts.values())).items()
    return [(np.r_[*(_span(rows[n]) for n in own)], copies) for own, copies in distinct]


def _slopes(
    loss: Part, fields: dict[str, np.ndarray], episodes: list[tuple[np.ndarray, int]]
) -> tuple[np.ndarray, Measured]:
    """Returns the gradient of the step's loss with respect to each log-probability [A], and its
    metrics. The loss's own metrics are means over episodes."""
    slopes, count = np.zeros_like(fields["logprobs"]), sum(copies for _, copies in episodes)
    totals, sums = defaultdict[str, float](float), defaultdict[str, float](float)
    for places, copies in episodes:
        own = {name: values[places] for name, values in fields.items()}
        slope, value, means, weighted_sums = _differentiated(loss, len(places))(own)
        slopes[places] += copies * slope
        totals["loss"] += copies * float(value)
        for name, mean in means.items():
            totals[name] += copies * float(mean) / count
        for name, each in weighted_sums.items():
            sums[name] += copies * float(each)
    if not (np.isfinite(slopes).all() and np.isfinite(totals["loss"])):
        raise FloatingPointError(f"{loss.place}: the loss or its gradient is not finite")
    return slopes, means_of(sums) | totals


@functools.lru_cache(maxsize=_LENGTHS_KEPT)
def _differentiated(loss: Part, length: int) -> Callable[..., tuple]:
    """Returns a function that gives an episode's gradient in its log-probabilities, its loss, the
    loss's own metrics and the sums of those that are means over tokens."""

    def differentiate(fields: Metrics) -> tuple[jax.Array, jax.Array, Metrics, Metrics]:
        def of(logprobs: jax.Array) -> LossAndMetrics:
            return loss(LossInputs(**fields | {"logprobs": logprobs}))

        (value, means), slope = jax.value_and_grad(of, has_aux=True)(fields["logprobs"])
        by_token = {name: means.pop(name) for name in OF_ADVANTAGED if name in means}
        return slope, value, means, monitored(loss, LossInputs(**fields), by_token)

    shape = jax.ShapeDtypeStruct((length,), np.float32)
    return traced_for_host(differentiate, dict.fromkeys(LossInputs.__dataclass_fields__, shape))
