"""Two general networks for the jitted environments, and a trainer that runs PPO or GRPO in one
`jit`."""

from vwjax.baselines.agent import Agent
from vwjax.baselines.settings import BaselineConfig
from vwjax.baselines.trainer import Trainer

__all__ = ["Agent", "BaselineConfig", "Trainer"]
