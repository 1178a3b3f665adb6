"""Writes a model as transformers and vLLM load it."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import jax.numpy as jnp
import numpy as np

from vwjax.models.execution import DtypeName
from vwjax.models.families import processor_options
from vwjax.models.hf_folder import copy_description, set_processor_options
from vwjax.models.hf_weights import Place, Save, save_to_disk, write_adapter, write_weights
from vwjax.models.linear import ADAPTER_LEAVES
from vwjax.rl.assembly import Assembly
from vwjax.rl.learning.network import flat
from vwjax.rl.learning.placement import Placement
from vwjax.rl.run.checkpoints import is_run, saved_weights, split_step
from vwjax.rl.run.folder import stored_config
from vwjax.rl.run.inputs import check_base_model
from vwjax.utils.errors import InputError
from vwjax.utils.files import check_unused, new_folder
from vwjax.utils.settings import with_overrides

Tensors = Iterable[tuple[Place, np.ndarray]]


def write_model(
    folder: Path, assembly: Assembly, weights: Tensors, dtype: DtypeName, save: Save = save_to_disk
) -> None:
    copy_description(assembly.description, folder, dtype)
    if as_trained := processor_options(assembly.network.config):
        set_processor_options(folder, as_trained)
    cast = ((place, array.astype(jnp.dtype(dtype), copy=False)) for place, array in weights)
    write_weights(folder, assembly.network.config, cast, save)


def export(named: Path, out: Path, *, adapter: bool, dtype: DtypeName | None) -> None:
    """Exports `RUN` or `RUN@STEP`. `out` appears only when it is whole."""
    run, step = split_step(named)
    if not is_run(run):
        raise InputError(f"{run}: not the folder of a training run")
    check_unused(out)
    config = stored_config(run)
    if adapter and not config.model.lora_rank:
        raise InputError(f"--adapter: {run} was not trained with LoRA")
    if not adapter:
        check_base_model(run, config)
    # Weights need none of the code or prompts that the run's episodes name.
    bare = with_overrides(config, {"episode": {"tools": (), "templates": None}})
    assembly = Assembly(run / "model", bare, Placement())
    model, trained = assembly.network.config, flat(saved_weights(run, assembly.network, step))
    with new_folder(out) as partial:
        frozen = assembly.read(trained=False)
        if adapter:
            write_adapter(partial, model, trained.items(), config.model.pretrained)
        elif model.lora:
            whole = merged(frozen, trained, model.lora.scale)
            write_model(partial, assembly, whole, dtype or config.learner.dtype)
        else:
            everything = itertools.chain(trained.items(), frozen)
            write_model(partial, assembly, everything, dtype or config.learner.dtype)


def merged(
    frozen: Tensors, adapters: dict[Place, np.ndarray], scale: float
) -> Iterator[tuple[Place, np.ndarray]]:
    for place, array in frozen:
        down, up = (adapters.get((*place[:-1], leaf)) for leaf in ADAPTER_LEAVES)
        yield place, array if down is None else array.astype(np.float32) + scale * (down @ up)
