"""Reads a user's CSV file."""

import csv
import io
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from vwjax.utils.errors import InputError, located
from vwjax.utils.files import read_text

_LONGEST_TITLE = 2000  # characters above the header
_TOTAL = re.compile(r"(grand )?(totals?|sum|合计|总计):?", re.IGNORECASE)


@dataclass(frozen=True)
class CsvLine:
    place: str  # its file and number, for errors
    cells: dict[str, str]  # those that are not empty, by column
    delimiter: str


def read_csv(path: Path, columns: Sequence[str], least_columns: int = 1) -> list[CsvLine]:
    """Reads the rows under the header, which is the first line that names `columns[0]`. Its cells
    are separated by commas, semicolons or tabs. A title above it and a last row of totals are left
    out."""
    text = read_text(path).rstrip().removesuffix("```")  # as when it is copied from a chat
    header_line = rf'(?im)^(?:.*[,;\t])?[ "]*{columns[0]}[ "]*(?:[,;\t].*)?$'
    if found := re.search(header_line, text[:_LONGEST_TITLE]):
        text = "\n" * text.count("\n", 0, found.start()) + text[found.start() :]
    delimiter = (re.findall("[,;\t]", text.lstrip().partition("\n")[0]) or ",")[0]
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    header, lines = list[str](), list[CsvLine]()
    try:
        for cells in ([cell.strip() for cell in row] for row in reader):
            with located(place := f"{path}:{reader.line_num}"):
                if any(cells) and not header:
                    header = _read_header(cells, columns, least_columns, path)
                elif any(
                    cell for at, cell in enumerate(cells) if at >= len(header) or not header[at]
                ):
                    raise InputError("has more cells than the header has columns")
                elif any(cells):
                    named = {key: cell for key, cell in zip(header, cells, strict=False) if cell}
                    lines.append(CsvLine(place, named, delimiter))
    except csv.Error as error:
        raise InputError(f"{path}:{reader.line_num}: not valid CSV: {error}") from None
    if lines[1:] and _TOTAL.fullmatch(next(iter(lines[-1].cells.values()))):
        logging.getLogger(__name__).warning("%s: this row of totals is not read", lines.pop().place)
    if not lines:
        raise InputError(f"{path}: has no rows")
    return lines


def _read_header(cells: list[str], columns: Sequence[str], least: int, path: Path) -> list[str]:
    header = [cell.lower() for cell in cells]
    known = [column for column in header if column in columns]
    if columns[0] not in known or len(known) < least or len(set(known)) < len(known):
        raise InputError(
            f"the columns are {header}; expected {columns[0]} and any of "
            f"{', '.join(columns[1:])}, once each"
        )
    if others := [column for column in header if column and column not in known]:
        logging.getLogger(__name__).warning("%s: these columns are not read: %s", path, others)
    return header
