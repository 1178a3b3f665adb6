"""Trains a model to edit worlds with TRL: python examples/trl_grpo.py [MODEL] [STEPS] [OUT]"""

import sys

import torch
from trl import GRPOConfig, GRPOTrainer

from vwjax.agent import EpisodeSettings
from vwjax.data import generate_case
from vwjax.integrations.trl import dataset, environment_factory

defaults = ["Qwen/Qwen3-VL-2B-Instruct", "200", "runs/trl"]
model, steps, out = sys.argv[1:] + defaults[len(sys.argv) - 1 :]
cases = [generate_case(index, split="rl") for index in range(8 * int(steps))]
settings = EpisodeSettings(width=128, height=64, views=("front", "top"))

config = GRPOConfig(
    out,
    max_steps=int(steps),
    num_generations=4,
    per_device_train_batch_size=8,
    max_completion_length=512,
    max_tool_calling_iterations=4,
    logging_steps=1,
    use_cpu=not torch.cuda.is_available(),
    bf16=torch.cuda.is_available(),
)
trainer = GRPOTrainer(
    model,
    args=config,
    train_dataset=dataset(cases, settings),
    environment_factory=environment_factory(cases, settings),
)
trainer.train()
