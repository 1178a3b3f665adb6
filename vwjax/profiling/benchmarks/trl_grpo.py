"""Times whole GRPO steps beside TRL's `GRPOTrainer`, from the same weights and on the same cases.

An episode has one turn, which spares TRL its tool loop, and a step's rewards come from one batch of
our environment.
"""

import gc
import itertools
import statistics
import tempfile
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from PIL import Image

from vwjax.agent.episode import Episode, Reply
from vwjax.agent.loop import EpisodeBatch
from vwjax.models.chat import ChatFormat
from vwjax.models.families import processor_options
from vwjax.models.hf_weights import write_adapter
from vwjax.profiling.benchmarks.grpo_steps import time_steps
from vwjax.profiling.benchmarks.timing import BenchmarkLine, Timing, comparison
from vwjax.rl.learning.network import flat, joined
from vwjax.rl.learning.placement import to_host
from vwjax.rl.run.export import write_model
from vwjax.rl.training import Run
from vwjax.utils.extras import require
from vwjax.utils.files import JsonObject
from vwjax.utils.heap import release_freed_memory
from vwjax.utils.stopwatch import Stopwatch

_PRECISIONS = ("bfloat16", "autocast", "float32")  # the second keeps its weights in float32
_COMPILED = (False, True)


@dataclass(frozen=True)
class _Options:
    precision: str
    micro_batch: int  # episodes
    compiled: bool = False


def beside_trl(
    case: str, run: Run, steps: int, micro_batches: tuple[int, ...], trial_prompts: int
) -> BenchmarkLine:
    """Times both sides. TRL's options are first chosen one after another, each by the last step of
    a short run with `trial_prompts` prompts. The first of `micro_batches` is tried first."""
    grpo, tried = run.tasks.config.grpo, dict[_Options, float]()
    sizes = [_divisor(trial_prompts * grpo.group_size, most) for most in micro_batches]
    best = _Options(_PRECISIONS[0], sizes[0])
    choices: dict[str, Any] = {
        "precision": _PRECISIONS,
        "micro_batch": sizes,
        "compiled": _COMPILED,
    }
    with tempfile.TemporaryDirectory() as name:
        _write_weights(folder := Path(name), run)
        for option, values in choices.items():
            for each in dict.fromkeys(replace(best, **{option: value}) for value in values):
                if each not in tried:
                    # Under `torch.compile`, the second step compiles again for shapes that vary.
                    tried[each] = _train(run, folder, each, trial_prompts, 2 + each.compiled)[0][-1]
            best = min(tried, key=tried.__getitem__)
        # Its first step warms up and is left out, as ours is.
        seconds, rewards = _train(run, folder, best, grpo.prompts, 1 + steps + best.compiled)
    ours, theirs = time_steps(run, steps), Timing(1e3 * statistics.fmean(seconds[-steps:]))
    return comparison(case, ours.timing, theirs, "ms a step", "GRPOTrainer") | {
        **ours.of_peak,
        "episodes": grpo.prompts * grpo.group_size,
        "shares": ours.shares,
        "reward": ours.reward,
        "baseline_reward": round(statistics.fmean(rewards[-steps:]), 4),
        "baseline_options": asdict(best),
        "baseline_trials": [asdict(each) | {"ms": round(1e3 * s)} for each, s in tried.items()],
    }


def _divisor(episodes: int, most: int) -> int:
    return max(size for size in range(1, most + 1) if episodes % size == 0)


def _write_weights(folder: Path, run: Run) -> None:
    model, frozen = run.assembly.network.config, run.trainer.learner.frozen

    def on_host(weights: JsonObject) -> Any:
        return ((place, to_host(array)) for place, array in flat(weights).items())

    whole = frozen if model.lora else joined(run.state.weights, frozen)
    write_model(folder / "model", run.assembly, on_host(whole), "float32")
    if model.lora:
        write_adapter(folder / "adapter", model, on_host(run.state.weights), None)


def _train(
    run: Run, folder: Path, options: _Options, prompts: int, steps: int
) -> tuple[list[float], list[float]]:
    """Returns each step's seconds and mean reward."""
    trl, datasets = require("trl", "trl"), require("datasets", "trl")
    import torch  # slow to import
    import transformers

    config, chat = run.tasks.config, run.assembly.chat
    cases = run.tasks.cases("rl", 0, steps * prompts)
    episodes = EpisodeBatch(cases, config.episode, Stopwatch()).episodes
    ends, rewards = list[float](), list[float]()

    def reward(completion_ids: list[list[int]], index: list[int], **_: object) -> list[float]:
        batch = EpisodeBatch([cases[n] for n in index], config.episode, Stopwatch(), draws=False)
        batch.advance({n: Reply(chat.decode(ids)) for n, ids in enumerate(completion_ids)})
        batch.verify()
        earned = [episode.reward for episode in batch.episodes]
        rewards.append(statistics.fmean(earned))
        return earned

    class Clock(transformers.TrainerCallback):
        def on_train_begin(self, *_: object, **__: object) -> None:
            ends.append(time.perf_counter())

        on_step_end = on_train_begin

    release_freed_memory()
    transformers.utils.logging.disable_progress_bar()
    transformers.utils.logging.set_verbosity_error()
    dtype = torch.bfloat16 if options.precision == "bfloat16" else torch.float32
    model = transformers.AutoModelForImageTextToText.from_pretrained(folder / "model", dtype=dtype)
    if config.model.lora_rank:
        peft = require("peft", "trl")
        model = peft.PeftModel.from_pretrained(model, folder / "adapter", is_trainable=True)
    reader, own = transformers.AutoTokenizer, {}
    if config.episode.views:
        reader, own = transformers.AutoProcessor, processor_options(run.assembly.network.config)
    settings = _settings(run, options, prompts) | {"use_cpu": not torch.cuda.is_available()}
    trainer = trl.GRPOTrainer(
        model=model,
        processing_class=reader.from_pretrained(folder / "model", padding_side="left", **own),
        reward_funcs=reward,
        args=trl.GRPOConfig(str(folder), max_steps=steps, **settings),
        train_dataset=datasets.Dataset.from_list(
            [example_of(chat, episode) | {"index": n} for n, episode in enumerate(episodes)]
        ),
        callbacks=[Clock()],
    )
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.train()
    del trainer, model
    gc.collect()
    release_freed_memory()
    return [b - a for a, b in itertools.pairwise(ends)], rewards


def example_of(chat: ChatFormat, episode: Episode) -> JsonObject:
    """Returns an episode's first prompt as a row of TRL's dataset."""
    seen = episode.observations[0]
    if not len(seen.views):
        tokens = chat.opening(episode.system_prompt, seen.text, views=0)
        return {"prompt": chat.tokenizer.decode(tokens)}
    images = list(map(Image.fromarray, chat.images.fit(seen.views)))
    system = [{"type": "text", "text": episode.system_prompt + chat.after_system}]
    user = [{"type": "text", "text": seen.text}, *[{"type": "image"}] * len(images)]
    prompt = [{"role": "system", "content": system}, {"role": "user", "content": user}]
    return {"prompt": prompt, "images": images}


def _settings(run: Run, options: _Options, prompts: int) -> JsonObject:
    config = run.tasks.config
    grpo = config.grpo
    return {
        "num_generations": grpo.group_size,
        "per_device_train_batch_size": options.micro_batch,
        "gradient_accumulation_steps": prompts * grpo.group_size // options.micro_batch,
        "bf16": options.precision == "autocast",
        "torch_compile": options.compiled,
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
        "optim": "adamw_torch_fused",
        "gradient_checkpointing": False,
        "save_strategy": "no",
        "logging_strategy": "no",
        "report_to": "none",
        "disable_tqdm": True,
    }
