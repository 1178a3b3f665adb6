"""What a run reads from outside its folder. `inputs.json` keeps a digest of each, so that a run
never goes on, or is exported, with others under the same names."""

from pathlib import Path

from vwjax.agent.toolboxes import episode_inputs
from vwjax.models import hf_folder
from vwjax.models.hf_config import read_config
from vwjax.rl.config.model import ModelSettings
from vwjax.rl.config.train import TrainConfig
from vwjax.rl.tasks import Tasks
from vwjax.utils.digests import Inputs, changed_inputs, digest_of_path
from vwjax.utils.errors import InputError
from vwjax.utils.plugins import plugin_inputs
from vwjax.utils.records import read_model

INPUTS = "inputs.json"


def inputs_of(tasks: Tasks) -> Inputs:
    config = tasks.config
    inputs = tasks.source._inputs("data.source", "assets")
    if path := config.sft.trajectories:
        inputs[f"sft.trajectories {path}"] = digest_of_path(path)
    inputs |= plugin_inputs(config.addresses)
    return inputs | episode_inputs(config.episode) | _base_model(config.model)


def stored_inputs(run: Path) -> Inputs:
    """Returns the digests that a run has recorded, if it has any."""
    return read_model(run / INPUTS, Inputs) if (run / INPUTS).exists() else {}


def check_base_model(run: Path, config: TrainConfig) -> None:
    """Checks that the pretrained model is unchanged, if the run's checkpoints lack its frozen
    weights."""
    if not (config.model.lora_rank or config.model.freeze_vision):
        return
    if changed := changed_inputs(stored_inputs(run), _base_model(config.model)):
        raise InputError(f"{run}: its frozen weights cannot be read again, because {changed[0]}")


def _base_model(model: ModelSettings) -> Inputs:
    if not (name := model.pretrained):
        return {}
    folder = hf_folder.locate(name, weights=True)
    read_config(folder)  # a model that cannot be used says why, before its weights are read
    return {f"model.pretrained {name}": hf_folder.digest_of_model(folder)}
