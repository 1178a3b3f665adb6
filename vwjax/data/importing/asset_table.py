"""The CSV table that gives imported assets their names, categories and sizes."""

import csv
import io
import logging
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vwjax.data import fields
from vwjax.utils.errors import InputError, located
from vwjax.utils.files import read_text

_COLUMNS = ("id", "name", "category", "x", "y", "z")


@dataclass(frozen=True)
class Row:
    name: str = ""
    category: str = ""
    size: tuple[float, ...] = (np.nan,) * 3  # metres; NaN where it is not given

    def sized(self, natural: np.ndarray) -> np.ndarray:
        """A length that is not given keeps its proportion to those that are."""
        size = np.array(self.size)
        scalable = ~np.isnan(size) & (natural > 0)
        scale = (size[scalable] / natural[scalable]).mean() if scalable.any() else 1
        return np.where(np.isnan(size), natural * scale, size)


def read_table(path: Path) -> dict[str, Row]:
    """By id. Cells are separated by whichever of comma, semicolon and tab the header has."""
    text = read_text(path)
    delimiter = (re.findall("[,;\t]", text.lstrip().partition("\n")[0]) or ",")[0]
    text = re.sub(r"\Asep=[,;\t]\n", "\n", text)  # Excel's hint
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    header: list[str] = []
    rows: dict[str, Row] = {}
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            with located(f"{path}:{reader.line_num}"):
                if any(cells) and not header:
                    header = _read_header(cells, path)
                elif any(cells):
                    _add_row(rows, header, cells, delimiter)
    except csv.Error as error:
        raise InputError(f"{path}:{reader.line_num}: not valid CSV: {error}") from None
    if not rows:
        raise InputError(f"{path}: has no rows")
    return rows


def _read_header(cells: list[str], path: Path) -> list[str]:
    header = [cell.lower() for cell in cells]
    known = [column for column in header if column in _COLUMNS]
    if "id" not in known or len(known) < 2 or len(set(known)) < len(known):
        raise InputError(
            f"the columns are {header}; expected id and any of {', '.join(_COLUMNS[1:])}, once each"
        )
    if others := [column for column in header if column and column not in known]:
        logging.getLogger(__name__).warning("%s: these columns are not read: %s", path, others)
    return header


def _add_row(rows: dict[str, Row], header: list[str], cells: list[str], delimiter: str) -> None:
    if any(cell for at, cell in enumerate(cells) if at >= len(header) or not header[at]):
        raise InputError("has more cells than the header has columns")
    record = {column: cell for column, cell in zip(header, cells, strict=False) if cell}
    asset_id = fields.get(record, "id", fields.asset_id)
    if asset_id in rows:
        raise InputError(f"id: {asset_id} is listed twice")

    def length(cell: str) -> float:
        # A spreadsheet separates with semicolons where the comma is its decimal mark.
        written = cell.replace(",", ".") if delimiter == ";" else cell
        if not re.fullmatch(r"[0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?", written) or not float(written):
            raise InputError(f"expected metres above 0, not {cell!r}")
        return fields.number(float(written))

    size = tuple(fields.get(record, axis, length, np.nan) for axis in "xyz")
    rows[asset_id] = Row(record.get("name", ""), record.get("category", ""), size)
