"""Compares sampler and learner on one fixed prompt, whose images a stale cache would still hold."""

from collections.abc import Sequence

import numpy as np

from vwjax.agent.loop import EpisodeBatch
from vwjax.rl.config.train import TrainConfig
from vwjax.rl.learning.learner import Learner
from vwjax.rl.learning.network import Weights
from vwjax.rl.learning.placement import to_host
from vwjax.rl.learning.rows import TokenRow
from vwjax.rl.losses import k3
from vwjax.rl.prompts import Prompt, Prompter
from vwjax.rl.sampling.vllm.process import server_dtype
from vwjax.rl.tasks import Tasks
from vwjax.utils.errors import ServiceError
from vwjax.utils.stopwatch import Stopwatch

TOKENS = 32
TEMPERATURE = 1.5  # above 1, since a near-certain token hides a difference in its logit
_DEFAULT_LIMITS = {"float32": {"max_error": 1e-3}, "bfloat16": {"max_kl": 0.01}}


def probe_prompt(tasks: Tasks, prompter: Prompter) -> Prompt:
    batch = EpisodeBatch(tasks.cases("test", 0, 1), tasks.config.episode, Stopwatch())
    return prompter.latest(batch.episodes[0])


def limits_of(config: TrainConfig) -> dict[str, float]:
    """Returns the limits that the user has set, or else those for the servers' precision."""
    chosen = config.vllm.model_dump(include={"max_error", "max_kl"}, exclude_none=True)
    return chosen or _DEFAULT_LIMITS[server_dtype(config)]


def compare(
    rows: Sequence[TokenRow], learner: Learner, weights: Weights, limits: dict[str, float]
) -> dict[str, float]:
    """Compares the learner with each server's reply in `rows`, and returns the worst result."""
    gaps = []
    for row in rows:
        (batch,) = learner.batches([row], at_once=1)
        ours = to_host(learner.logprobs(weights, batch, TEMPERATURE))
        gaps.append((ours - to_host(batch.sampled_logprobs))[to_host(batch.weights) > 0])
    found = {
        "max_error": float(np.max([np.abs(each).max() for each in gaps])),
        "max_kl": float(np.max([k3(each).mean() for each in gaps])),
    }
    for name, limit in limits.items():
        if not found[name] <= limit:
            raise ServiceError(
                f"after a sync, vLLM and the learner differ by {found[name]:.3g}, past "
                f"vllm.{name} of {limit:g}. The server may have another model, dtype or "
                "--logprobs-mode, or may not have taken the weights."
            )
    return {"probe_error": found["max_error"], "probe_kl": found["max_kl"]}
