"""What a sweep can run: how each command's settings are resolved, run and summed up."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vwjax.agent.toolboxes import check_episode_settings, episode_inputs
from vwjax.baselines.settings import BaselineConfig
from vwjax.data.opening import open_library
from vwjax.evaluation.defaults import check_trusted, defaults_for, run_of
from vwjax.evaluation.running import open_evaluation
from vwjax.evaluation.selection import source_of
from vwjax.evaluation.settings import EvalConfig, is_users_policy
from vwjax.reports.training_run import LiveReport
from vwjax.retriever.index import Retriever
from vwjax.retriever.metrics import evaluate
from vwjax.retriever.settings import RECORD, TuningConfig
from vwjax.rl.checks import check_settings
from vwjax.rl.config.train import TrainConfig, load_config
from vwjax.rl.run.checkpoints import STAGES, find_checkpoint, split_step
from vwjax.rl.run.folder import starting_run
from vwjax.rl.run.inputs import inputs_of
from vwjax.rl.tasks import Tasks
from vwjax.rl.training import run_stages
from vwjax.scoring.judge.settings import JudgeSettings
from vwjax.sweep import baseline_runs, jit_trainers
from vwjax.sweep.starts import copy_start
from vwjax.sweep.sweep_file import Command, Table
from vwjax.utils.digests import Inputs, digest_of, digest_of_path
from vwjax.utils.errors import InputError
from vwjax.utils.extras import check_installed
from vwjax.utils.files import JsonObject
from vwjax.utils.parts import open_part
from vwjax.utils.plugins import plugin_inputs
from vwjax.utils.settings import Settings, flattened, load_preset, with_overrides

Summary = JsonObject

_LINE_EVERY = 10  # steps, in a run's log


class JudgedEvalConfig(EvalConfig):
    judge: JudgeSettings = JudgeSettings()


def _training(base: str | None, settings: Table) -> TrainConfig:
    config = with_overrides(load_config(base or "demo"), settings)
    if config.start_from:
        own = config.start_from.replace("{seed}", str(config.seed))
        starting_run(config := with_overrides(config, {"start_from": own}))
    check_settings(config)
    return config


def _evaluation(base: str | None, settings: Table) -> JudgedEvalConfig:
    if not isinstance(policy := settings.get("policy"), str):
        raise InputError(
            "policy: this setting is required, in the form that `vwjax eval --policy` takes"
        )
    policy = policy.replace("{seed}", str(settings["seed"]))
    defaults = defaults_for(JudgedEvalConfig(), policy, settings.get("scaffold"), base)
    config: Any = with_overrides(defaults, settings | {"policy": policy})
    if not base:
        listed = (value if isinstance(value, list) else [value] for _, value in flattened(settings))
        check_trusted(config, [str(each) for values in listed for each in values])
    check_episode_settings(config.episode)
    if is_users_policy(policy):
        open_part("policy", policy, config.policy_options, {}, ())
    return config


def _tuning(base: str | None, settings: Table) -> TuningConfig:
    check_installed("sentence_transformers", "retriever")
    return with_overrides(load_preset(TuningConfig(), base or "minilm", "retriever"), settings)


def _training_inputs(config: TrainConfig) -> Inputs:
    return inputs_of(Tasks(config)) | _checkpoint_input("start_from", config.start_from)


def _checkpoint_input(setting: str, named: str | None) -> Inputs:
    """Returns a digest of the checkpoint that a setting names. It covers the checkpoint's metadata,
    which has the time at which it was saved."""
    if not named:
        return {}
    return {f"{setting} {named}": digest_of([digest_of_path(find_checkpoint(*split_step(named)))])}


def _evaluation_inputs(config: JudgedEvalConfig) -> Inputs:
    inputs = episode_inputs(config.episode) | plugin_inputs(config.addresses)
    inputs |= source_of(config)._inputs("data", "generator.assets")
    return inputs | _checkpoint_input("policy", config.policy if run_of(config.policy) else None)


def _tuning_inputs(config: TuningConfig) -> Inputs:
    return {f"data {config.data}": open_library(config.data).digest}


def train(
    config: TrainConfig, out: Path, start: Path | None = None, stages: int = len(STAGES)
) -> Summary:
    report = LiveReport(out)

    def log(record: JsonObject) -> None:
        report.refresh()
        if not record.get("step", 0) % _LINE_EVERY:
            keys = ("stage", "of", "step", "loss", "reward", "pass_at_1", "wall_s")
            print(*(f"{key}={record[key]}" for key in keys if key in record), flush=True)

    if start:
        copy_start(start, out, config)
    summary = run_stages(config, out, log, time.monotonic(), stages)
    if stages == len(STAGES):
        report.write()
    return summary


def _evaluate(config: JudgedEvalConfig, out: Path) -> Summary:
    plain = with_overrides(EvalConfig(), config.model_dump(exclude={"judge"}))
    with open_evaluation(plain, config.judge, out) as evaluation:
        return evaluation.run(lambda done, total: print(f"{done}/{total}", flush=True))


def _tune(config: TuningConfig, out: Path) -> Summary:
    from vwjax.retriever.tuning import tune  # it imports PyTorch

    library = open_library(config.data)
    if not (out / RECORD).exists():
        tune(config, library, out, lambda step: print(f"step={step}", flush=True))
    return evaluate(Retriever(library, str(out)))


@dataclass(frozen=True)
class SweptCommand:
    defaults: Settings
    resolve: Callable[[str | None, Table], Settings]
    inputs: Callable[[Any], Inputs]
    run: Callable[..., Any]
    table: dict[str, str]
    curves: tuple[str, ...] = ()
    batches_seeds: bool = False  # then `run` takes each seed with its folder, and sums up each


KINDS: dict[Command, SweptCommand] = {
    "train": SweptCommand(
        TrainConfig(),
        _training,
        _training_inputs,
        train,
        {"Pass@1 after SFT": "pass_at_1.sft", "Pass@1": "pass_at_1.grpo", "Seconds": "work_s"},
        ("val.pass_at_1", "test.pass_at_1", "sft.loss", "grpo.reward"),
    ),
    "eval": SweptCommand(
        JudgedEvalConfig(),
        _evaluation,
        _evaluation_inputs,
        _evaluate,
        {"Pass@1": "pass_at_1", "Perfect": "perfect", "Scored": "scored", "Unknown": "unknown"},
    ),
    "retriever": SweptCommand(
        TuningConfig(),
        _tuning,
        _tuning_inputs,
        _tune,
        {"hit@1": "multi_positive.hit_at_1", "G2 over G1": "g2_over_g1"},
    ),
    "baseline": SweptCommand(
        BaselineConfig(),
        baseline_runs.resolve,
        baseline_runs.inputs_of,
        baseline_runs.train_seeds,
        {"Pass@1": "pass_at_1", "Seconds": "work_s"},
        ("baseline.reward", "baseline.entropy"),
        batches_seeds=True,
    ),
    "jit": SweptCommand(
        jit_trainers.JitTrainerConfig(),
        jit_trainers.resolve,
        jit_trainers.inputs_of,
        jit_trainers.train_seeds,
        {"Pass@1": "pass_at_1", "Seconds": "work_s"},
        ("grpo.reward",),
        batches_seeds=True,
    ),
}
