"""Commands that take the folders of `vwjax eval`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import tyro

from vwjax.evaluation.folder import Finished
from vwjax.utils.errors import InputError

Folders = Annotated[
    tyro.conf.Positional[tuple[Path, ...]],
    tyro.conf.arg(metavar="DIR...", help="Folders that `vwjax eval` wrote."),
]


def opened(folders: Sequence[Path]) -> list[Finished]:
    if not folders:
        raise InputError("give one or more folders that `vwjax eval` wrote")
    return list(map(Finished, {folder.resolve(): folder for folder in folders}.values()))
