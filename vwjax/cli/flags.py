"""Flags that several commands take."""

import re
from contextlib import suppress
from typing import Annotated, TypeVar

import tyro
from pydantic import ValidationError

from vwjax.render.draw import check_size
from vwjax.utils.errors import InputError, describe
from vwjax.utils.settings import Config, nested, parse_toml, with_overrides

Size = Annotated[str, tyro.conf.arg(metavar="WxH")]
Json = Annotated[
    tyro.conf.FlagCreatePairsOff[bool], tyro.conf.arg(help="Print the result as JSON.")
]
DataSource = Annotated[
    str,
    tyro.conf.arg(metavar="DATA", help="Dataset: builtin, vwe-bench, hf://OWNER/NAME or a folder."),
]
_LIBRARIES = "builtin, generated, vwe-bench, hf://OWNER/NAME, or a dataset's or library's folder"
Assets = Annotated[str, tyro.conf.arg(metavar="DATA", help=f"Source of the assets: {_LIBRARIES}.")]
FolderAssets = Annotated[
    str | None,
    tyro.conf.arg(
        metavar="DATA",
        help=f"Source of the assets: {_LIBRARIES}. By default, it is the world's own.",
    ),
]

Trust = Annotated[
    tuple[str, ...],
    tyro.conf.arg(
        metavar="FILE.py",
        help="Python files that the policy's run names, and that you have read and agree to run.",
    ),
]

Options = TypeVar("Options")


def parse(
    options: type[Options], arguments: list[str], command: str, default: Options | None = None
) -> Options:
    try:
        return tyro.cli(
            options,
            args=arguments,
            default=default or tyro.MISSING_NONPROP,
            prog=f"vwjax {command}",
        )
    except ValidationError as error:
        raise InputError(describe(error)) from None


def with_part_options(config: Config, arguments: list[str]) -> tuple[Config, list[str]]:
    """Applies flags such as `--grpo.loss-options.clip 0.1`, and returns the other arguments. A
    value is read as in a TOML file, or else as text."""
    options, rest, words = {}, [], iter(arguments)
    for word in words:
        if not (flag := re.fullmatch(r"--([\w.-]+[-_]options\.[\w.-]+)(?:=(.*))?", word, re.S)):
            rest.append(word)
            continue
        text = next(words, None) if flag[2] is None else flag[2]
        if text is None or text.startswith("--"):
            raise InputError(f"{word}: expected a value")
        value: object = {"True": True, "False": False}.get(text, text)
        with suppress(InputError):
            value = parse_toml(f"value = {text}")["value"]
        options[flag[1].replace("-", "_")] = value
    return with_overrides(config, nested(options)) if options else config, rest


def words_of(arguments: list[str]) -> list[str]:
    """Returns the arguments, with `--flag=value` as two."""
    return [
        part for word in arguments for part in (word.split("=", 1) if word[:2] == "--" else [word])
    ]


def parse_size(text: str) -> tuple[int, int]:
    sides = re.fullmatch(r"\s*([0-9]{1,9})\s*[xX\u00d7]\s*([0-9]{1,9})\s*", text)
    if sides is None:
        raise InputError(f"--size: expected WIDTHxHEIGHT, such as 1280x720, not {text!r}")
    return check_size((int(sides[1]), int(sides[2])))
