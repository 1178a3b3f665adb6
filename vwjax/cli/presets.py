"""Commands that take `[PRESET or FILE.toml] [--dotted.overrides]`."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypeVar

import tyro
from pydantic import ValidationError

from vwjax.cli.flags import with_part_options
from vwjax.rl.config.train import TrainConfig
from vwjax.utils.errors import InputError, describe
from vwjax.utils.settings import Settings, load_preset, presets

Options = TypeVar("Options")
Overrides = Annotated[TrainConfig, tyro.conf.arg(name="")]
_TRAINING = TrainConfig()


def parse_with_preset(
    options: Callable[[Any], Options],
    arguments: list[str],
    command: str,
    usage: str,
    preset: str = "demo",
    defaults: Settings = _TRAINING,
    folder: str = "",
    common_flags: Mapping[str, str] | None = None,
) -> Options:
    """Parses a command line. Its help opens with `common_flags`, each with what it does."""
    if common_flags and {"-h", "--help"} & set(arguments):
        width = max(map(len, common_flags)) + 2
        lines = (f"  {flag:{width}}{does}" for flag, does in common_flags.items())
        print("The flags that most runs need:", *lines, "", sep="\n")
    # The preset is the first argument, or the first after `--out DIR`.
    at = 2 if arguments[:1] == ["--out"] else 0
    named = at < len(arguments) and not arguments[at].startswith("-")
    config = load_preset(defaults, arguments.pop(at) if named else preset, folder)
    config, arguments = with_part_options(config, arguments)
    default = options(config)
    description = (
        f"vwjax {command} [PRESET or FILE.toml] [--dotted.overrides] {usage}\n\n"
        f"Presets: {', '.join(presets(folder))}. The default is {preset}."
    )
    try:
        return tyro.cli(
            type(default),
            args=arguments,
            default=default,
            prog=f"vwjax {command}",
            description=description,
        )
    except ValidationError as error:
        raise InputError(describe(error)) from None
