"""Training: a copy warm-up, cold-start SFT, then GRPO."""

from vwjax.data.sources.buckets import Bucket
from vwjax.rl.config.train import TrainConfig, load_config
from vwjax.rl.losses import LossInputs, per_token
from vwjax.rl.training import train
from vwjax.utils.settings import with_overrides

__all__ = [
    "Bucket",
    "LossInputs",
    "TrainConfig",
    "load_config",
    "per_token",
    "train",
    "with_overrides",
]
