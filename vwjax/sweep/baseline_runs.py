"""Sweeps of the baseline trainer. A variant is compiled once, and its seeds run in turn."""

import functools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from vwjax.baselines.settings import BaselineConfig
from vwjax.baselines.trainer import Record, Trainer
from vwjax.sweep.sweep_file import Table
from vwjax.utils.digests import Inputs
from vwjax.utils.files import JsonObject
from vwjax.utils.plugins import plugin_inputs
from vwjax.utils.settings import load_preset, with_overrides


def resolve(base: str | None, settings: Table) -> BaselineConfig:
    config = load_preset(BaselineConfig(), Path(base)) if base else BaselineConfig()
    config = with_overrides(config, settings)
    _check(config.model_dump_json(exclude={"seed"}), tuple(inputs_of(config).values()))
    return config


@functools.cache
def _check(settings: str, digests: tuple[str, ...]) -> None:
    """Opens a variant's trainer, once for all of its seeds."""
    Trainer(BaselineConfig.model_validate_json(settings))


def inputs_of(config: BaselineConfig) -> Inputs:
    return plugin_inputs([("loss", config.loss), ("advantage", config.advantage)])


def train_seeds(config: BaselineConfig, runs: Sequence[tuple[int, Path]]) -> Iterator[JsonObject]:
    """Trains each seed, writes its curves and weights in its folder, and yields its summary."""
    trainer = Trainer(config)
    for seed, out in runs:
        out.mkdir(parents=True, exist_ok=True)
        with (out / "metrics.jsonl").open("w", buffering=1) as file:

            def log(record: Record) -> None:
                print(json.dumps({"stage": "baseline", **record}), file=file)

            weights, summary = trainer.train(seed, log)
        trainer.agent.save(weights, out / "weights.safetensors")
        yield summary
