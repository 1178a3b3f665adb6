"""The settings that an evaluation takes from its policy's run, its preset and its scaffold."""

from collections.abc import Collection

from vwjax.agent.camera import Camera
from vwjax.agent.policies.cheats import CHEATS
from vwjax.agent.policies.scaffolds import SCAFFOLDS, ScaffoldName
from vwjax.clients.connect import FORMS
from vwjax.data.opening import GENERATED
from vwjax.data.queries import HARD
from vwjax.data.sources.settings import TaskSettings
from vwjax.evaluation.settings import SERVICES, EvalConfig, is_users_policy
from vwjax.rl.config.train import TrainConfig, load_config
from vwjax.rl.run.checkpoints import is_run, split_step
from vwjax.rl.run.folder import stored_config
from vwjax.utils.errors import InputError
from vwjax.utils.files import JsonObject
from vwjax.utils.plugins import is_trusted
from vwjax.utils.settings import with_overrides

SCRIPTED = ("oracle", "worked", "flawed", "noop", "random", *CHEATS)


def run_of(policy: str) -> TrainConfig | None:
    """Returns the settings of the training run that a policy names, if it names one."""
    if policy in SCRIPTED or policy.startswith(SERVICES) or is_users_policy(policy):
        return None
    if not is_run(run := split_step(policy)[0]):
        raise InputError(
            f"--policy: {policy} is not {', '.join(SCRIPTED)}, a training run's folder, "
            f"pretrained:NAME, FILE.py:CLASS, {FORMS}"
        )
    return stored_config(run)


def defaults_for(
    config: EvalConfig,
    policy: str,
    scaffold: ScaffoldName | None,
    preset: str | None,
    split: str | None = None,
) -> EvalConfig:
    """Returns an evaluation's defaults. A run is evaluated as it was trained, a preset gives other
    data and episodes, and a scaffold gets its own number of turns. On the hard split, any other
    policy gets the free camera."""
    config = with_overrides(config, {"policy": policy, "scaffold": scaffold})
    if run := run_of(policy):
        sampling = {"temperature": run.eval.temperature, "max_tokens": run.max_reply_tokens}
        config = with_overrides(config, _as_trained(run, config) | {"sampling": sampling})
    if preset:
        config = with_overrides(config, _as_trained(load_config(preset), config))
        # The leaderboard comes from the released sampler, whatever a model was trained on.
        config = with_overrides(config, {"episode": {"released_as": "sampler", "turns_by_tag": ()}})
    if split == HARD and not (run or preset):
        config = with_overrides(config, {"episode": {"tools": [Camera.name]}})
    if policy in CHEATS:
        config = with_overrides(config, {"episode": {"dialect": "vwe"}})
    if config.scaffold:
        turns = SCAFFOLDS[config.scaffold].max_turns
        config = with_overrides(config, {"episode": {"max_turns": turns}})
    return config


def check_trusted(config: EvalConfig, typed: Collection[str]) -> None:
    """Refuses code that only the settings of the policy's run name, unless this user has run it as
    it now is. `typed` has the words that the user gave, which may name the code or its file."""
    run = run_of(config.policy)
    stored = {address for _, address in run.addresses} if run else ()
    for setting, address in config.addresses:
        source = address.rpartition(":")[0]
        if (
            source
            and address in stored
            and not ({address, source} & set(typed) or is_trusted(address))
        ):
            raise InputError(
                f"{config.policy}: its settings name the Python code {address}, which you have not "
                f"run as it now is. Read it, and then name it yourself, with --{setting} or with "
                f"--trust {source}"
            )


def _as_trained(trained: TrainConfig, config: EvalConfig) -> JsonObject:
    data = trained.data
    shape = data.model_dump(include=set(TaskSettings.model_fields))
    return {
        "episode": trained.episode.model_dump(),
        "data": data.source or GENERATED,
        # A teacher's trajectories must never be of the split that is reported.
        "split": config.split if config.split == "sft" else trained.eval.split,
        "types": ",".join(data.types) or "all",
        "levels": ",".join(map(str, data.levels)) or None,
        "referents": ",".join(data.referents) or None,
        "min_objects": data.min_objects,
        "max_objects": data.max_objects,
        "max_edits": data.max_edits,
        "generator": shape | {"assets": trained.assets, "cases": trained.eval.cases},
    }
