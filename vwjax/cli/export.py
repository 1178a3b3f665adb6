"""`vwjax export`"""

from dataclasses import dataclass
from pathlib import Path

import tyro

from vwjax.cli.flags import FolderAssets
from vwjax.data.case import Case
from vwjax.data.opening import library_named
from vwjax.evaluation.opening import origin_of, read_states
from vwjax.integrations.simulators.mjcf import write_mjcf
from vwjax.integrations.viewing.glb import world_glb
from vwjax.models.execution import DtypeName
from vwjax.rl.run.export import export
from vwjax.utils.errors import InputError
from vwjax.utils.files import write_bytes

_WORLD_SUFFIXES = (".glb", ".xml", ".usdz")


@dataclass(frozen=True)
class ExportOptions:
    """Export a run's checkpoint as a Hugging Face folder, for transformers and vLLM. Or export
    a world's latest map as glTF, or with physics for MuJoCo or as USD."""

    run: tyro.conf.Positional[Path]
    """Folder of a training run for its latest checkpoint, or RUN@STEP. For a world: a saved world,
    a case or episode folder, or a map's JSON file."""
    out: Path
    """New or empty folder for the model, or FILE.glb, FILE.xml or FILE.usdz for a world."""
    adapter: tyro.conf.FlagCreatePairsOff[bool] = False
    """Export only a LoRA run's adapter, in PEFT's format. By default, the adapter is merged into
    the model."""
    dtype: DtypeName | None = None
    """Precision of the exported model's weights. By default, it is the run's learner.dtype."""
    data: FolderAssets = None


def main(arguments: list[str]) -> int:
    options = tyro.cli(ExportOptions, args=arguments, prog="vwjax export")
    is_world = options.run.is_file() or (options.run / "query.json").is_file()
    if options.out.suffix.lower() in _WORLD_SUFFIXES and not (options.run / "checkpoints").is_dir():
        library = library_named(options.data or origin_of(options.run).data)
        _write_world(read_states(options.run, library)[-1].case, options.out)
    elif is_world:
        endings = " or ".join(_WORLD_SUFFIXES)
        raise InputError(f"--out: {options.run} is a world, so give a name that ends in {endings}")
    else:
        export(options.run, options.out, adapter=options.adapter, dtype=options.dtype)
    print(f"Wrote {options.out}")
    return 0


def _write_world(case: Case, path: Path) -> None:
    if path.suffix.lower() == ".xml":
        write_mjcf(case, path)
    elif path.suffix.lower() == ".usdz":
        from vwjax.integrations.simulators.usd import write_usdz  # it needs its extra

        write_usdz(case, path)
    else:
        write_bytes(path, world_glb(case))
