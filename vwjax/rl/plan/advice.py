"""Whether a run fits, and the changes that would make it."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vwjax.models.config import ModelConfig
from vwjax.models.families import PUBLISHED
from vwjax.models.hf_config import read_config
from vwjax.models.hf_folder import locate
from vwjax.retriever.index import LEXICAL, resolve_encoder
from vwjax.rl.config.machines import VllmSettings
from vwjax.rl.config.train import TrainConfig
from vwjax.rl.demo.small_model import model_config, task_tokenizer
from vwjax.rl.plan.cards import Card
from vwjax.rl.plan.compiled import compile_steps
from vwjax.rl.plan.memory import AbstractStep
from vwjax.rl.tasks import Tasks
from vwjax.utils.errors import InputError
from vwjax.utils.files import JsonObject
from vwjax.utils.gpus import USABLE_SHARE
from vwjax.utils.settings import with_overrides

Changes = JsonObject  # by dotted key

_ENCODER_BYTES = {  # of retrievers, in bfloat16
    "usail-hkust/VibeWorlder-Embedding-4B": 8_050_000_000,
    "Qwen/Qwen3-Embedding-4B": 8_050_000_000,
}
_SMALL_ENCODER_BYTES = 10**9  # an allowance for one that is not published here or in a folder
_MOST_DEVICES = 4096
_LORA_RANK = 32
_FEWEST_TOKENS = 2048


def plan(
    config: TrainConfig, devices: int, device_bytes: int, card: Card | None = None
) -> JsonObject:
    """Estimates a run's memory, and with a `card` also compiles its steps. If its settings do not
    divide the devices, the figures are for the nearest settings that do."""
    if not (1 <= devices <= _MOST_DEVICES and device_bytes > 0):
        raise InputError(f"give --devices from 1 to {_MOST_DEVICES}, and --device-gb above 0")
    planner = _Planner(_model_of(config), devices, device_bytes)
    changes = planner.forced_changes(config)
    config = _changed(config, changes)
    step = AbstractStep(config, planner.model, devices)
    parts = planner.bytes_per_device(config, step)
    total = sum(parts.values())
    compiled: JsonObject = {}
    if card:
        compiled = {"card": card.name} | compile_steps(config, planner.model, devices, card)
        stages = compiled["stages"]
        compiled["compiled_bytes"] = max(each["compiled_bytes"] for each in stages.values())
        compiled["estimated_bytes"] = sum(step.resident_bytes().values()) + parts["activations"]
        total += compiled["compiled_bytes"] - compiled["estimated_bytes"]
    after = total
    for remedy in planner.remedies(config):
        if after <= planner.usable:
            break
        if remedy := {key: new for key, new in remedy.items() if new != _read(config, key)}:
            config, changes = _changed(config, remedy), changes | remedy
            after = sum(planner.bytes_per_device(config).values())
    return {
        "parameters": step.parameters,
        "trained_parameters": step.trained_parameters,
        "devices": devices,
        "bytes_per_device": parts,
        "total_bytes": total,
        "usable_bytes": planner.usable,
        "fits": not changes and total <= planner.usable,
        "changes": changes,
        "total_bytes_after_changes": after,
        **compiled,
    }


class _Planner:
    def __init__(self, model: ModelConfig, devices: int, device_bytes: int) -> None:
        self.model, self._devices, self._device_bytes = model, devices, device_bytes
        self.usable = int(USABLE_SHARE * device_bytes)

    def bytes_per_device(
        self, config: TrainConfig, step: AbstractStep | None = None
    ) -> dict[str, int]:
        step = step or AbstractStep(config, self.model, self._devices)
        share = int(config.vllm.gpu_share * self._device_bytes)
        return step.learner_bytes() | {
            "vllm": max(share, step.vllm_least_bytes()) if _shares_gpus(config.vllm) else 0,
            "retriever": _retriever_bytes(config),
            "sampler": 0 if config.vllm.is_used else step.in_process_bytes(),
        }

    def forced_changes(self, config: TrainConfig) -> Changes:
        """Returns the changes without which the run would not start."""
        shards = math.gcd(config.learner.sequence_shards, self._most_sequence_shards())
        wanted: Changes = {"learner.sequence_shards": shards}
        if _shares_gpus(config.vllm):
            gpus = math.gcd(config.vllm.tensor_parallel, self._devices)
            wanted["vllm.tensor_parallel"] = gpus
            wanted["vllm.servers"] = min(config.vllm.servers, self._devices // gpus)
            least = self._least_share(_changed(config, wanted))
            wanted["vllm.gpu_share"] = max(config.vllm.gpu_share, least)
        return {key: value for key, value in wanted.items() if value != _read(config, key)}

    def remedies(self, config: TrainConfig) -> Iterator[Changes]:
        """Yields changes that save memory. Those that do not affect the result come first."""
        yield {"learner.remat": True}
        yield {"micro_batch": 1, "learner.pack_tokens": 0}
        yield {"learner.sequence_shards": self._most_sequence_shards()}
        yield self._vllm_at_least(config) if _shares_gpus(config.vllm) else {"sampler_batch": 1}
        yield {"episode.retriever_on_cpu": True} if _retriever_bytes(config) else {}
        yield {"learner.dtype": "bfloat16"}
        yield {"model.lora_rank": config.model.lora_rank or _LORA_RANK}
        tokens = config.max_episode_tokens
        while (tokens := tokens // 4) >= _FEWEST_TOKENS:
            shorter = {"max_episode_tokens": tokens}
            yield shorter | self._vllm_at_least(_changed(config, shorter))

    def _vllm_at_least(self, config: TrainConfig) -> Changes:
        return {"vllm.gpu_share": self._least_share(config)} if _shares_gpus(config.vllm) else {}

    def _least_share(self, config: TrainConfig) -> float:
        least = AbstractStep(config, self.model, self._devices).vllm_least_bytes()
        return min(math.ceil(100 * least / self._device_bytes) / 100, USABLE_SHARE)

    def _most_sequence_shards(self) -> int:
        return math.gcd(self._devices, self.model.text.num_attention_heads)


def _shares_gpus(vllm: VllmSettings) -> bool:
    return vllm.starts_servers and not vllm.gpus


def _retriever_bytes(config: TrainConfig) -> int:
    """Returns the memory of the retriever's encoder, which PyTorch loads on the first GPU."""
    name = resolve_encoder(config.episode.retriever)
    if name == LEXICAL or config.episode.retriever_on_cpu or not config.data.may_search:
        return 0
    stored = sum(file.stat().st_size for file in Path(name).glob("**/*.safetensors"))
    return stored or _ENCODER_BYTES.get(name, _SMALL_ENCODER_BYTES)


def _model_of(config: TrainConfig) -> ModelConfig:
    if name := config.model.pretrained:
        return PUBLISHED.get(name) or read_config(locate(name, weights=False))
    return model_config(config.model, task_tokenizer(Tasks(config)))


def _read(config: TrainConfig, key: str) -> Any:
    table, _, name = key.rpartition(".")
    return getattr(getattr(config, table) if table else config, name)


def _changed(config: TrainConfig, changes: Changes) -> TrainConfig:
    for key, value in changes.items():
        table, _, name = key.rpartition(".")
        config = with_overrides(config, {table: {name: value}} if table else {name: value})
    return config
