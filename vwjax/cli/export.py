"""`vwjax export`"""

from dataclasses import dataclass
from pathlib import Path

import tyro

from vwjax.models.execution import DtypeName
from vwjax.rl.export import export


@dataclass(frozen=True)
class Options:
    """Write a run's latest checkpoint as a Hugging Face folder, for transformers and vLLM."""

    run: tyro.conf.Positional[Path]
    out: Path
    """A new or empty folder."""
    adapter: tyro.conf.FlagCreatePairsOff[bool] = False
    """Write a LoRA run's adapter alone, in PEFT's format. Otherwise it is merged in."""
    dtype: DtypeName | None = None
    """Of a whole model. By default, the run's learner.dtype."""


def main(arguments: list[str]) -> int:
    options = tyro.cli(Options, args=arguments, prog="vwjax export")
    export(options.run, options.out, adapter=options.adapter, dtype=options.dtype)
    print(f"Wrote {options.out}")
    return 0
