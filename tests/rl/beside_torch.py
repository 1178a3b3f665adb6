"""The learner's tokens/s beside transformers on PyTorch: python -m ... [PRESET] [--overrides]

Both take SFT updates from the same weights, on the same micro-batches, in turn. PyTorch gets SDPA,
fused AdamW, no more padding than a micro-batch needs, and logits at the actions alone.
"""

import json
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np
import torch
import transformers

from tests.models.parity import their_image_inputs
from tests.rl.rig import Rig
from vwjax.cli.presets import Overrides, parse_with_preset
from vwjax.rl.learning.network import flat, joined
from vwjax.rl.learning.objectives import Imitation
from vwjax.rl.learning.optimiser import learning_rate
from vwjax.rl.learning.rows import episode_rows
from vwjax.rl.run.export import write_model


@dataclass(frozen=True)
class Options:
    config: Overrides
    updates: int = 20


def our_update(rig, rows):
    state = rig.begin()

    def update(step):
        nonlocal state
        batches = rig.learner.batches(rows)
        state, metrics = rig.learner.update(Imitation(), state, batches, rig.config.sft, step)
        jax.block_until_ready(state)
        return metrics["loss"]

    return update


def their_batch(model, rows):
    ids, real, is_action = (np.zeros((len(rows), len(rows[-1].tokens)), int) for _ in range(3))
    for index, row in enumerate(rows):
        ids[index, : len(row.tokens)] = row.tokens
        real[index, : len(row.tokens)] = is_action[index, row.actions] = 1
    ids = torch.tensor(ids)
    inputs = their_image_inputs(model.config, ids, [row.images for row in rows])
    return {"input_ids": ids, "attention_mask": torch.tensor(real), **inputs}, is_action > 0


def their_update(rig, rows, folder):
    config, settings = rig.config, rig.config.sft
    weights = flat(jax.device_get(joined(rig.weights, rig.learner.frozen)))
    write_model(folder, rig.assembly, weights.items(), "float32")
    model = transformers.AutoModelForImageTextToText.from_pretrained(folder).train()
    for name, parameter in model.named_parameters():
        is_vision = any(part in name for part in ("visual", "vision_model", "connector"))
        parameter.requires_grad_(not (is_vision and config.model.freeze_vision))
    if config.learner.remat:
        model.gradient_checkpointing_enable()
        model.disable_input_require_grads()  # or a frozen tower would get a backward pass
    trained = [each for each in model.parameters() if each.requires_grad]
    adam = torch.optim.AdamW(
        trained, betas=settings.betas, weight_decay=settings.weight_decay, fused=True
    )
    rows, size = sorted(rows, key=lambda row: len(row.tokens)), config.micro_batch
    batches = [their_batch(model, rows[at : at + size]) for at in range(0, len(rows), size)]
    actions, banned = sum(len(row.actions) for row in rows), torch.tensor(rig.chat.banned_tokens)

    def update(step):
        total = 0.0
        for inputs, is_action in batches:
            with torch.autocast("cpu", enabled=config.learner.dtype == "bfloat16"):
                hidden = model.model(**inputs, use_cache=False).last_hidden_state
                logits = model.lm_head(hidden[:, :-1][is_action[:, 1:]]).float()
            logits, taken = logits.index_fill(1, banned, -1e30), inputs["input_ids"][is_action]
            loss = torch.nn.functional.cross_entropy(logits, taken, reduction="sum") / actions
            loss.backward()
            total += loss.item()
        torch.nn.utils.clip_grad_norm_(trained, settings.max_gradient_norm)
        adam.param_groups[0]["lr"] = learning_rate(settings, step)
        adam.step()
        adam.zero_grad()
        return total

    return update


def main(config, updates, folder):
    rig = Rig(folder / "description", config)
    rows = episode_rows(rig.demonstrations(config.sft.batch), rig.prompter)
    sides = {"ours": our_update(rig, rows), "baseline": their_update(rig, rows, folder / "model")}
    seconds, losses = {side: [] for side in sides}, {}
    for step in range(updates + 1):  # the first compiles
        for side, update in sides.items():
            start = time.perf_counter()
            losses[side] = update(step)
            seconds[side].append(time.perf_counter() - start)
    tokens = sum(len(row.tokens) for row in rows)
    rates = {side: round(tokens / statistics.median(each[1:]), 1) for side, each in seconds.items()}
    ratio = round(rates["ours"] / rates["baseline"], 2)
    print(json.dumps(rates | {"unit": "tokens/s", "ratio": ratio, "last_losses": losses}))


if __name__ == "__main__":
    options = parse_with_preset(Options, sys.argv[1:], "beside_torch", "")
    with tempfile.TemporaryDirectory() as scratch:
        main(options.config, options.updates, Path(scratch))
