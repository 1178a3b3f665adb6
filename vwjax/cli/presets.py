"""Commands that take `[PRESET or FILE.toml] [--dotted.overrides]`."""

from collections.abc import Callable
from typing import Annotated, TypeVar

import tyro
from pydantic import ValidationError

from vwjax.errors import InputError, describe
from vwjax.rl.config import TrainConfig, load_config, preset_names

Options = TypeVar("Options")
Overrides = Annotated[TrainConfig, tyro.conf.arg(name="")]


def parse_with_preset(
    options: Callable[[TrainConfig], Options],
    arguments: list[str],
    command: str,
    usage: str,
    preset: str = "demo",
) -> Options:
    # The preset is the first argument, or the first after `--out DIR`.
    at = 2 if arguments[:1] == ["--out"] else 0
    named = at < len(arguments) and not arguments[at].startswith("-")
    default = options(load_config(arguments.pop(at) if named else preset))
    description = (
        f"vwjax {command} [PRESET or FILE.toml] [--dotted.overrides] {usage}\n\n"
        f"Presets: {', '.join(preset_names())}. The default is {preset}."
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
