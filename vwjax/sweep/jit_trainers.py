"""Sweeps of a trainer that is one JAX function. A variant's seeds run together, under `vmap`."""

import json
import time
from collections.abc import Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from vwjax.sweep.sweep_file import Table
from vwjax.utils.digests import Inputs
from vwjax.utils.errors import InputError
from vwjax.utils.files import JsonObject, write_text
from vwjax.utils.parts import Options, Part, open_part
from vwjax.utils.plugins import plugin_inputs
from vwjax.utils.settings import Settings


class JitTrainerConfig(Settings):
    seed: int = 0
    trainer: str = ""
    trainer_options: Options = {}

    def open(self) -> Part:
        return open_part("trainer", self.trainer, self.trainer_options, {}, ("key",))


def resolve(base: str | None, settings: Table) -> JitTrainerConfig:
    if not base:
        raise InputError("base: name the trainer, as FILE.py:NAME")
    options = {key: value for key, value in settings.items() if key != "seed"}
    config = JitTrainerConfig(seed=settings["seed"], trainer=base, trainer_options=options)
    config.open()
    return config


def inputs_of(config: JitTrainerConfig) -> Inputs:
    return plugin_inputs([("trainer", config.trainer)])


def train_seeds(config: JitTrainerConfig, runs: Sequence[tuple[int, Path]]) -> list[JsonObject]:
    """Trains each seed, writes its curves in its folder, and returns the summaries."""
    part, keys = config.open(), jax.vmap(jax.random.key)(jnp.array([seed for seed, _ in runs]))
    lowered = jax.jit(jax.vmap(lambda key: _checked(part(key), part.place))).lower(keys)
    program, start = lowered.compile(), time.monotonic()
    results = jax.device_get(program(keys))
    seconds, summaries = (time.monotonic() - start) / len(runs), []
    for number, (seed, out) in enumerate(runs):
        own = {name: each[number] for name, each in results.items()}
        if wrong := [name for name, each in own.items() if not np.isfinite(each).all()]:
            raise FloatingPointError(f"{part.place}: {wrong[0]} is not finite with seed {seed}")
        curves = {name: each.tolist() for name, each in own.items() if each.ndim}
        records = (
            {"stage": "grpo", "step": step + 1}
            | {name: curve[step] for name, curve in curves.items() if step < len(curve)}
            for step in range(max(map(len, curves.values()), default=0))
        )
        write_text(out / "metrics.jsonl", "".join(f"{json.dumps(each)}\n" for each in records))
        figures = {name: each.item() for name, each in own.items() if not each.ndim}
        summaries.append(figures | {"work_s": round(seconds, 2)})
    return summaries


def _checked(result: object, place: str) -> dict[str, jax.Array]:
    if not isinstance(result, dict) or not all(
        isinstance(name, str) and isinstance(each, jax.Array | int | float) and jnp.ndim(each) <= 1
        for name, each in result.items()
    ):
        raise InputError(f"{place}: it must return a dict of numbers, and of curves [steps]")
    return result
