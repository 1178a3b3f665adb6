"""Flags that several commands take."""

import re
from typing import Annotated

import tyro

from vwjax.errors import InputError
from vwjax.render.draw import check_size

Size = Annotated[str, tyro.conf.arg(metavar="WxH")]
Json = Annotated[tyro.conf.FlagCreatePairsOff[bool], tyro.conf.arg(help="Print JSON.")]
DataSource = Annotated[
    str, tyro.conf.arg(metavar="DATA", help="builtin, vwe-bench, hf://OWNER/NAME or a folder.")
]


def parse_size(text: str) -> tuple[int, int]:
    sides = re.fullmatch(r"\s*([0-9]{1,9})\s*[xX\u00d7]\s*([0-9]{1,9})\s*", text)
    if sides is None:
        raise InputError(f"--size: expected WIDTHxHEIGHT, such as 1280x720, not {text!r}")
    return check_size((int(sides[1]), int(sides[2])))
