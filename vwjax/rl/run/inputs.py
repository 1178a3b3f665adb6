"""What a run reads from outside its folder. `inputs.json` keeps a digest of each, so that a run
never goes on, or is exported, with others under the same names."""

from pathlib import Path

from vwjax.agent.toolboxes import episode_inputs
from vwjax.data import fields
from vwjax.models import hf_folder
from vwjax.models.hf_config import read_config
from vwjax.rl.config.train import TrainConfig
from vwjax.rl.tasks import Tasks
from vwjax.utils.digests import Inputs, changed_inputs, digest_of_path
from vwjax.utils.errors import InputError, located
from vwjax.utils.files import read_json
from vwjax.utils.plugins import plugin_inputs

INPUTS = "inputs.json"


def inputs_of(tasks: Tasks) -> Inputs:
    config = tasks.config
    files = {"assets": config.assets, "sft.trajectories": config.sft.trajectories}
    inputs = {f"{key} {path}": digest_of_path(path) for key, path in files.items() if path}
    if tasks.dataset:
        inputs[f"data.source {config.data.source}"] = tasks.dataset._digest()
    if config.grpo.reward:
        inputs |= plugin_inputs("grpo.reward", config.grpo.reward)
    return inputs | episode_inputs(config.episode) | _base_model(config)


def stored_inputs(run: Path) -> Inputs:
    """A run of the first release has none."""
    written = read_json(run / INPUTS) if (run / INPUTS).exists() else {}
    with located(run / INPUTS):
        return fields.mapping(written)


def check_base_model(run: Path, config: TrainConfig) -> None:
    """For a run whose checkpoints lack the frozen weights."""
    if not (config.model.lora_rank or config.model.freeze_vision):
        return
    if changed := changed_inputs(stored_inputs(run), _base_model(config)):
        raise InputError(f"{run}: its frozen weights are lost, since {changed[0]}")


def _base_model(config: TrainConfig) -> Inputs:
    if not (name := config.model.pretrained):
        return {}
    folder = hf_folder.locate(name, weights=True)
    read_config(folder)  # a model that cannot be used says why, before its weights are read
    return {f"model.pretrained {name}": hf_folder.digest_of_model(folder)}
