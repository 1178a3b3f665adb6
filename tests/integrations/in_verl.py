"""Runs in verl's environment: python in_verl.py MODEL ROWS.parquet SOLUTION. It prints its
findings.

verl's own config loader, dataset, reward manager and agent loop base are used. Only its sampler,
which needs a GPU, is stood in for.
"""

import asyncio
import importlib.util
import json
import sys

import hydra
import numpy as np
import torch
from omegaconf import OmegaConf
from verl import DataProto
from verl.experimental.agent_loop.agent_loop import DictConfigWrap
from verl.trainer.ppo.reward import load_reward_manager
from verl.utils import hf_processor, hf_tokenizer
from verl.utils.dataset.rl_dataset import get_dataset_class
from verl.workers.rollout.replica import TokenOutput

model, rows, solution, *flags = sys.argv[1:]
assert importlib.util.find_spec("jax") is None
with hydra.initialize_config_module("verl.trainer.config", version_base=None):
    config = hydra.compose("ppo_trainer", flags)
tokenizer, processor = hf_tokenizer(model), hf_processor(model)
dataset_class = get_dataset_class(config.data)
dataset = dataset_class([rows], tokenizer, config.data, processor)


async def score(row, text):
    ids = torch.tensor([tokenizer.encode(text)])
    others = {key: np.array([row[key]]) for key in ("data_source", "reward_model", "extra_info")}
    data = DataProto.from_dict({"responses": ids, "attention_mask": torch.ones_like(ids)}, others)
    return (await load_reward_manager(config, tokenizer).run_single(data))["reward_score"]


class Sampler:
    replies = iter([solution, "Done."])

    async def generate(self, **asked):
        ids = tokenizer.encode(next(self.replies) + tokenizer.eos_token)
        return TokenOutput(token_ids=ids, log_probs=[-1.0] * len(ids))


async def main():
    scores = [await score(dataset[n], text) for n, text in ((0, solution), (0, "No."), (1, "No."))]
    path = config.actor_rollout_ref.rollout.agent.agent_loop_config_path
    (entry,) = OmegaConf.load(path)
    assert entry.name == config.actor_rollout_ref.rollout.agent.default_agent_loop
    loop = hydra.utils.instantiate(
        entry,
        trainer_config=DictConfigWrap(config),
        server_manager=Sampler(),
        tokenizer=tokenizer,
        processor=processor,
        hf_model_type="qwen3_vl",
        dataset_cls=dataset_class,
        data_config=DictConfigWrap(config.data),
    )
    output = await loop.run({}, **dataset[0])
    ids, mask = np.array(output.response_ids), np.array(output.response_mask, bool)
    found = {
        "scores": scores,
        "reward": output.reward_score,
        "said": tokenizer.decode(ids[mask]),
        "seen": tokenizer.decode(ids[~mask]),
        "logprobs": sum(output.response_logprobs) / mask.sum(),
        "images": len(output.multi_modal_data["images"]),
        "placeholders": (output.prompt_ids + output.response_ids).count(processor.image_token_id),
    }
    print(json.dumps(found))


asyncio.run(main())
