"""Finds the finished cases in result folders and JSON Lines files."""

from collections.abc import Iterator
from pathlib import Path

from vwjax.data.case_files import FINAL_MAP, INIT_MAP, QUERY, read_unrendered_case
from vwjax.data.library import Library
from vwjax.data.opening import library_named
from vwjax.evaluation.opening import origin_of
from vwjax.scoring.result_files import FinishedCase, Unreadable, as_place, read_line, with_final
from vwjax.utils.errors import InputError
from vwjax.utils.files import read_json, read_text


def read_results(
    path: Path, library: Library | None = None, theme: str | None = None
) -> Iterator[FinishedCase | Unreadable]:
    """Yields the lines of a file, or the case folders under a folder in the order of their names.
    Without a `library`, each case uses the one that it names, or else the built-in assets. With a
    `theme`, each is to be scored as that kind of place."""
    if not path.is_dir():
        for number, line in enumerate(read_text(path).split("\n"), start=1):
            if line.strip():
                yield read_line(line, number, f"{path}:{number}", library, theme)
        return
    markers = (QUERY, INIT_MAP, FINAL_MAP)
    for folder in sorted({file.parent for name in markers for file in path.rglob(name)}):
        name = folder.relative_to(path).as_posix() if folder != path else path.resolve().name
        try:
            case = read_unrendered_case(folder, library or library_named(origin_of(folder).data))
            result = with_final(name, case, read_json(folder / FINAL_MAP), folder / FINAL_MAP)
            yield as_place(result, theme)
        except InputError as error:
            yield Unreadable(name, error)
