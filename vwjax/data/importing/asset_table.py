"""The CSV table that gives imported assets their names, categories and sizes."""

import csv
import io
import logging
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vwjax.data.value_types import padded_id
from vwjax.sim.world import MAX_MAGNITUDE
from vwjax.utils.errors import InputError, located
from vwjax.utils.files import read_text

_COLUMNS = ("id", "name", "category", "x", "y", "z")


@dataclass(frozen=True)
class AssetRow:
    name: str = ""
    category: str = ""
    size: tuple[float, ...] = (np.nan,) * 3  # metres; NaN where it is not given

    def sized(self, natural: np.ndarray) -> np.ndarray:
        """A length that is not given keeps its proportion to those that are."""
        size = np.array(self.size)
        scalable = ~np.isnan(size) & (natural > 0)
        scale = (size[scalable] / natural[scalable]).mean() if scalable.any() else 1
        return np.where(np.isnan(size), natural * scale, size)


def read_table(path: Path) -> dict[str, AssetRow]:
    """Returns the rows by id. Cells are separated by whichever of comma, semicolon and tab the
    header has."""
    text = read_text(path)
    delimiter = (re.findall("[,;\t]", text.lstrip().partition("\n")[0]) or ",")[0]
    text = re.sub(r"\Asep=[,;\t]\n", "\n", text)  # Excel's hint
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    header: list[str] = []
    rows: dict[str, AssetRow] = {}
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


def _add_row(
    rows: dict[str, AssetRow], header: list[str], cells: list[str], delimiter: str
) -> None:
    if any(cell for at, cell in enumerate(cells) if at >= len(header) or not header[at]):
        raise InputError("has more cells than the header has columns")
    record = {column: cell for column, cell in zip(header, cells, strict=False) if cell}
    if not (asset_id := padded_id(record.get("id", ""))):
        raise InputError("id is missing")
    if asset_id in rows:
        raise InputError(f"id: {asset_id} is listed twice")

    def length(axis: str) -> float:
        # A spreadsheet separates with semicolons where the comma is its decimal mark.
        written = record[axis].replace(",", ".") if delimiter == ";" else record[axis]
        is_number = re.fullmatch(r"[0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?", written)
        if not (is_number and 0 < float(written) <= MAX_MAGNITUDE):
            raise InputError(f"{axis}: expected metres above 0, not {record[axis]!r}")
        return float(written)

    size = tuple(length(axis) if axis in record else np.nan for axis in "xyz")
    rows[asset_id] = AssetRow(record.get("name", ""), record.get("category", ""), size)
