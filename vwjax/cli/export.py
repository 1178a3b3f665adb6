"""`vwjax export`"""

from dataclasses import dataclass
from pathlib import Path

import tyro

from vwjax.cli.flags import FolderAssets
from vwjax.data.opening import library_named
from vwjax.evaluation.opening import origin_of, read_states
from vwjax.integrations.viewing.glb import world_glb
from vwjax.models.execution import DtypeName
from vwjax.rl.run.export import export
from vwjax.utils.errors import InputError
from vwjax.utils.files import write_bytes


@dataclass(frozen=True)
class ExportOptions:
    """Export a run's checkpoint as a Hugging Face folder, for transformers and vLLM. With
    `--out FILE.glb`, export a world's latest map as glTF."""

    run: tyro.conf.Positional[Path]
    """Folder of a training run for its latest checkpoint, or RUN@STEP. For glTF: a saved world, a
    case or episode folder, or a map's JSON file."""
    out: Path
    """New or empty folder for the model, or FILE.glb for a world."""
    adapter: tyro.conf.FlagCreatePairsOff[bool] = False
    """Export only a LoRA run's adapter, in PEFT's format. By default, the adapter is merged into
    the model."""
    dtype: DtypeName | None = None
    """Precision of the exported model's weights. By default, it is the run's learner.dtype."""
    data: FolderAssets = None


def main(arguments: list[str]) -> int:
    options = tyro.cli(ExportOptions, args=arguments, prog="vwjax export")
    is_world = options.run.is_file() or (options.run / "query.json").is_file()
    if options.out.suffix.lower() == ".glb" and not (options.run / "checkpoints").is_dir():
        library = library_named(options.data or origin_of(options.run).data)
        write_bytes(options.out, world_glb(read_states(options.run, library)[-1].case))
    elif is_world:
        raise InputError(f"--out: {options.run} is a world, so give a name that ends in .glb")
    else:
        export(options.run, options.out, adapter=options.adapter, dtype=options.dtype)
    print(f"Wrote {options.out}")
    return 0
