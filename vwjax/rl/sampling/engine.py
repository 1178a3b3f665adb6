"""What holds the weights that are sampled from: this process, or vLLM servers."""

from typing import Protocol

import jax
import numpy as np

from vwjax.rl.assembly import Assembly
from vwjax.rl.learning.learner import Learner
from vwjax.rl.learning.network import Weights, joined
from vwjax.rl.learning.placement import to_host
from vwjax.rl.learning.vision_cache import VisionCache
from vwjax.rl.sampling.jax_sampler import JaxSampler
from vwjax.rl.sampling.policy import TokenSampler


class Engine(Protocol):
    test_batch: int  # episodes that an evaluation plays at once

    def load(self, weights: Weights) -> dict[str, float]:
        """Takes new trained weights, and returns the metrics of doing so. Every process calls
        it."""
        ...

    def sampler(
        self, temperature: float, random: np.random.Generator, group_size: int
    ) -> TokenSampler:
        """Returns a sampler for one batch of episodes."""
        ...


class InProcess:
    """Samples on one device, which must hold the whole model."""

    def __init__(self, assembly: Assembly, learner: Learner) -> None:
        self._assembly, self._learner = assembly, learner
        self._weights: Weights = {}
        self.test_batch = 2 * assembly.config.sampler_batch

    def load(self, weights: Weights) -> dict[str, float]:
        self._weights = joined(weights, self._learner.frozen)
        if self._learner.placement.mesh:
            self._weights = jax.device_put(jax.tree.map(to_host, self._weights))
        return {}

    def sampler(
        self, temperature: float, random: np.random.Generator, group_size: int
    ) -> TokenSampler:
        vision = self._learner.batcher.vision
        return sampler_of(self._assembly, self._weights, temperature, random, group_size, vision)


def sampler_of(
    assembly: Assembly,
    weights: Weights,
    temperature: float,
    random: np.random.Generator,
    group_size: int,
    vision: VisionCache | None = None,
) -> JaxSampler:
    config = assembly.config
    return JaxSampler(
        network=assembly.network,
        weights=weights,
        key=jax.random.key(random.integers(2**31)),
        temperature=temperature,
        end_tokens=assembly.chat.end_tokens,
        max_tokens=config.max_reply_tokens,
        rollouts=config.sampler_batch * group_size,
        vision=vision,
    )
