"""The settings that an evaluation takes from its policy's run, its preset and its scaffold."""

from collections.abc import Sequence
from pathlib import Path

from vwjax.agent.policies.cheats import CHEATS
from vwjax.agent.policies.scaffolds import SCAFFOLDS, ScaffoldName
from vwjax.agent.toolboxes import untrusted_tools
from vwjax.data.opening import GENERATED
from vwjax.evaluation.settings import EvalConfig
from vwjax.rl.config.train import TrainConfig, load_config
from vwjax.rl.run.folder import stored_config
from vwjax.utils.errors import InputError
from vwjax.utils.files import JsonObject
from vwjax.utils.settings import with_overrides

SCRIPTED = ("oracle", "flawed", "noop", "random", *CHEATS)
_SERVICES = ("gemini:", "openai:", "vllm:")


def run_of(policy: str) -> TrainConfig | None:
    """The settings of the training run that it names, if it names one."""
    if policy in SCRIPTED or policy.startswith(_SERVICES):
        return None
    if not (Path(policy) / "checkpoints").is_dir():
        raise InputError(
            f"--policy: {policy} is not {', '.join(SCRIPTED)}, a training run's folder, "
            "gemini:MODEL, openai:MODEL[@URL] or vllm:MODEL@URL"
        )
    return stored_config(Path(policy))


def defaults_for(
    config: EvalConfig,
    policy: str,
    scaffold: ScaffoldName | None,
    preset: str | None,
    tools: Sequence[str] | None = None,
) -> EvalConfig:
    """A run is evaluated as it was trained, a preset gives other data and episodes, and a scaffold
    gets its own number of turns. `tools` are those that the user has named, if any."""
    config = with_overrides(config, {"policy": policy, "scaffold": scaffold})
    if run := run_of(policy):
        sampling = {"temperature": run.eval.temperature, "max_tokens": run.max_reply_tokens}
        config = with_overrides(config, _as_trained(run, config) | {"sampling": sampling})
    if preset:
        config = with_overrides(config, _as_trained(load_config(preset), config))
    if tools is not None:
        config = with_overrides(config, {"episode": {"tools": tools}})
    elif run and not preset and (untrusted := untrusted_tools(run.episode)):
        raise InputError(
            f"{policy}: its settings name the Python code {untrusted[0]}, which you have not run "
            "as it now is. Read it, and then name the run's tools yourself, with "
            f"--episode.tools {' '.join(run.episode.tools)}"
        )
    if policy in CHEATS:
        config = with_overrides(config, {"episode": {"dialect": "vwe"}})
    if config.scaffold:
        turns = SCAFFOLDS[config.scaffold].max_turns
        config = with_overrides(config, {"episode": {"max_turns": turns}})
    return config


def _as_trained(trained: TrainConfig, config: EvalConfig) -> JsonObject:
    data = trained.data
    shape = data.model_dump(include={"task", "objects", "edits"})
    return {
        "episode": trained.episode.model_dump(),
        "data": data.source or GENERATED,
        # A teacher's trajectories must never be of the split that is reported.
        "split": config.split if config.split == "sft" else trained.eval.split,
        "types": ",".join(data.types) or "all",
        "max_objects": data.max_objects,
        "max_edits": data.max_edits,
        "generator": shape | {"assets": trained.assets, "cases": trained.eval.cases},
    }
