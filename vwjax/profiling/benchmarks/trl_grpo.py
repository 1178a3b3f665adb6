"""GRPO steps in TRL's `GRPOTrainer`, from a run's present weights, on its cases and settings."""

import itertools
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from vwjax.agent.episode import Reply
from vwjax.agent.loop import EpisodeBatch
from vwjax.data.case import Case
from vwjax.rl.learning.network import flat, joined
from vwjax.rl.run.export import write_model
from vwjax.rl.training import Run
from vwjax.utils.extras import require
from vwjax.utils.files import JsonObject
from vwjax.utils.stopwatch import Stopwatch

_MICRO_BATCHES = (16, 64, 256)  # episodes; which is fastest depends on the machine


def micro_batches(episodes: int) -> list[int]:
    """Returns the sizes of micro-batch to try, each of which divides a step's episodes."""
    divisors = [size for size in range(1, episodes + 1) if episodes % size == 0]
    return sorted({max(size for size in divisors if size <= most) for most in _MICRO_BATCHES})


def trl_steps(run: Run, steps: int, micro_batch: int) -> tuple[list[float], float]:
    """Returns each step's seconds, and the mean reward after the first step. An episode has one
    turn, and a step's rewards come from one batch of our environment, which is the fastest way for
    TRL."""
    trl, datasets = require("trl", "trl"), require("datasets", "trl")
    import transformers  # slow to import

    config, chat = run.tasks.config, run.assembly.chat
    cases = run.tasks.cases("rl", 0, steps * config.grpo.prompts)
    ends, rewards = list[float](), list[float]()

    def reward(completion_ids: list[list[int]], index: list[int], **_: object) -> list[float]:
        batch = EpisodeBatch([cases[each] for each in index], config.episode, Stopwatch())
        batch.advance({n: Reply(chat.decode(ids)) for n, ids in enumerate(completion_ids)})
        batch.verify()
        earned = [episode.reward for episode in batch.episodes]
        rewards.append(statistics.fmean(earned))
        return earned

    class Clock(transformers.TrainerCallback):
        def on_train_begin(self, *_: object, **__: object) -> None:
            ends.append(time.perf_counter())

        on_step_end = on_train_begin

    with tempfile.TemporaryDirectory() as folder:
        weights = flat(joined(run.state.weights, run.trainer.learner.frozen)).items()
        on_host = ((place, np.asarray(array)) for place, array in weights)
        write_model(model := Path(folder, "model"), run.assembly, on_host, config.learner.dtype)
        trainer = trl.GRPOTrainer(
            model=str(model),
            processing_class=transformers.AutoTokenizer.from_pretrained(model, padding_side="left"),
            reward_funcs=reward,
            args=trl.GRPOConfig(folder, max_steps=steps, **_settings(run, micro_batch)),
            train_dataset=datasets.Dataset.from_list(_prompts(run, cases)),
            callbacks=[Clock()],
        )
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
    return [b - a for a, b in itertools.pairwise(ends)], statistics.fmean(rewards[1:])


def _prompts(run: Run, cases: list[Case]) -> list[JsonObject]:
    episodes = EpisodeBatch(cases, run.tasks.config.episode, Stopwatch()).episodes
    chat = run.assembly.chat
    openings = (chat.opening(e.system_prompt, e.observations[0].text, views=0) for e in episodes)
    return [{"prompt": chat.tokenizer.decode(each), "index": n} for n, each in enumerate(openings)]


def _settings(run: Run, micro_batch: int) -> JsonObject:
    import torch  # slow to import

    config = run.tasks.config
    grpo, episodes = config.grpo, config.grpo.prompts * config.grpo.group_size
    return {
        "num_generations": grpo.group_size,
        "per_device_train_batch_size": micro_batch,
        "gradient_accumulation_steps": episodes // micro_batch,
        "max_completion_length": config.max_reply_tokens,
        "temperature": grpo.temperature,
        "generation_kwargs": {"suppress_tokens": list(run.assembly.chat.banned_tokens)},
        "beta": grpo.kl_weight,
        "epsilon": grpo.clip,
        "learning_rate": grpo.learning_rate,
        "warmup_steps": grpo.ramp_steps,
        "lr_scheduler_type": "constant_with_warmup",
        "adam_beta1": grpo.betas[0],
        "adam_beta2": grpo.betas[1],
        "weight_decay": grpo.weight_decay,
        "shuffle_dataset": False,
        "model_init_kwargs": {"dtype": config.learner.dtype, "attn_implementation": "sdpa"},
        "optim": "adamw_torch_fused",
        "gradient_checkpointing": False,
        "bf16": False,
        "use_cpu": not torch.cuda.is_available(),
        "save_strategy": "no",
        "logging_strategy": "no",
        "report_to": "none",
        "disable_tqdm": True,
    }
