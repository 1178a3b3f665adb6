"""Commands that take the folders of `vwjax eval`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import tyro

from vwjax.evaluation.folder import Finished
from vwjax.reports.html import pictures_beside
from vwjax.utils.errors import InputError
from vwjax.utils.outputs import check_own_page

Folders = Annotated[
    tyro.conf.Positional[tuple[Path, ...]],
    tyro.conf.arg(metavar="DIR...", help="Folders that `vwjax eval` wrote."),
]


def opened(folders: Sequence[Path]) -> list[Finished]:
    if not folders:
        raise InputError("give one or more folders that `vwjax eval` wrote")
    return list(map(Finished, {folder.resolve(): folder for folder in folders}.values()))


def page_for(out: Path | None, name: str, title: str) -> Path:
    """Returns the file that `--out` names. If it names a folder or nothing, the file has the
    default name, and replaces only a page of ours with this title."""
    if out and not out.is_dir():
        return out
    check_own_page(path := (out or Path()) / name, title)
    return path


def written(page: Path) -> str:
    """Names a page, and the folder of its pictures if it has one."""
    folder = pictures_beside(page)
    return f"Wrote {page}" + f" and its pictures in {folder}" * folder.is_dir()
