"""Flags that several commands take."""

import re
from typing import Annotated, TypeVar

import tyro
from pydantic import ValidationError

from vwjax.render.draw import check_size
from vwjax.utils.errors import InputError, describe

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


def parse_size(text: str) -> tuple[int, int]:
    sides = re.fullmatch(r"\s*([0-9]{1,9})\s*[xX\u00d7]\s*([0-9]{1,9})\s*", text)
    if sides is None:
        raise InputError(f"--size: expected WIDTHxHEIGHT, such as 1280x720, not {text!r}")
    return check_size((int(sides[1]), int(sides[2])))
