"""Training: a copy warm-up, cold-start SFT, then GRPO."""

from vwjax.rl.config.train import TrainConfig, load_config
from vwjax.rl.training import train
from vwjax.utils.settings import with_overrides

__all__ = ["TrainConfig", "load_config", "train", "with_overrides"]
