"""What a sweep can run: how each command's settings are resolved, run and summed up."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vwjax.agent.toolboxes import check_episode_settings, episode_inputs
from vwjax.data.opening import GENERATED, open_dataset, open_library
from vwjax.evaluation.defaults import defaults_for, run_of
from vwjax.evaluation.running import open_evaluation
from vwjax.evaluation.settings import EvalConfig
from vwjax.reports.training_run import write_report
from vwjax.retriever.index import Retriever
from vwjax.retriever.metrics import evaluate
from vwjax.retriever.settings import RECORD, TuningConfig
from vwjax.rl.config.train import TrainConfig, load_config
from vwjax.rl.run.checkpoints import saved_steps
from vwjax.rl.run.inputs import inputs_of
from vwjax.rl.tasks import Tasks, check_settings
from vwjax.rl.training import STAGES, run_stages
from vwjax.scoring.judge.settings import JudgeSettings
from vwjax.sweep.starts import copy_start
from vwjax.sweep.sweep_file import Command, Table
from vwjax.utils.digests import Inputs, digest_of, digest_of_path
from vwjax.utils.errors import InputError
from vwjax.utils.extras import check_installed
from vwjax.utils.files import JsonObject
from vwjax.utils.settings import Settings, load_preset, with_overrides

Summary = JsonObject

_LINE_EVERY = 10  # steps, in a run's log


class JudgedEvalConfig(EvalConfig):
    judge: JudgeSettings = JudgeSettings()


def _training(base: str | None, settings: Table) -> TrainConfig:
    config = with_overrides(load_config(base or "demo"), settings)
    check_settings(config)
    return config


def _evaluation(base: str | None, settings: Table) -> JudgedEvalConfig:
    if not isinstance(policy := settings.get("policy"), str):
        raise InputError(
            "policy: this setting is required, in the form that `vwjax eval --policy` takes"
        )
    policy = policy.replace("{seed}", str(settings["seed"]))
    episode = settings.get("episode")
    tools = episode.get("tools") if isinstance(episode, dict) else None
    defaults = defaults_for(JudgedEvalConfig(), policy, settings.get("scaffold"), base, tools)
    config: Any = with_overrides(defaults, settings | {"policy": policy})
    check_episode_settings(config.episode)
    return config


def _tuning(base: str | None, settings: Table) -> TuningConfig:
    check_installed("sentence_transformers", "retriever")
    return with_overrides(load_preset(TuningConfig(), base or "minilm", "retriever"), settings)


def _training_inputs(config: TrainConfig) -> Inputs:
    return inputs_of(Tasks(config))


def _evaluation_inputs(config: JudgedEvalConfig) -> Inputs:
    inputs = episode_inputs(config.episode)
    if config.data != GENERATED:
        inputs[f"data {config.data}"] = open_dataset(config.data)._digest()
    elif assets := config.generator.assets:
        inputs[f"generator.assets {assets}"] = digest_of_path(assets)
    if run_of(config.policy):
        # A checkpoint's own record has the time at which it was saved.
        latest = [
            Path(config.policy, "checkpoints", str(n)) for n in saved_steps(Path(config.policy))
        ]
        inputs[f"policy {config.policy}"] = digest_of(list(map(digest_of_path, latest[:1])))
    return inputs


def _tuning_inputs(config: TuningConfig) -> Inputs:
    return {f"data {config.data}": open_library(config.data).digest}


def train(
    config: TrainConfig, out: Path, start: Path | None = None, stages: int = len(STAGES)
) -> Summary:
    def log(record: JsonObject) -> None:
        if not record.get("step", 0) % _LINE_EVERY:
            keys = ("stage", "of", "step", "loss", "reward", "pass_at_1", "wall_s")
            print(*(f"{key}={record[key]}" for key in keys if key in record), flush=True)

    if start:
        copy_start(start, out, config)
    outcome = run_stages(config, out, log, time.monotonic(), stages)
    if stages == len(STAGES):
        write_report(outcome, config, out / "report.html")
    return outcome.summary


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
    run: Callable[..., Summary]
    table: dict[str, str]
    curves: tuple[str, ...] = ()


KINDS: dict[Command, SweptCommand] = {
    "train": SweptCommand(
        TrainConfig(),
        _training,
        _training_inputs,
        train,
        {"Pass@1 after SFT": "pass_at_1.sft", "Pass@1": "pass_at_1.grpo", "Seconds": "wall_s"},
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
}
