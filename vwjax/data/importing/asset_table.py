"""The CSV table that gives imported assets their names, categories and sizes."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vwjax.data.value_types import padded_id
from vwjax.sim.world import MAX_MAGNITUDE
from vwjax.utils.errors import InputError, located
from vwjax.utils.tables import CsvLine, read_csv

_COLUMNS = ("id", "name", "category", "x", "y", "z")
_UNITS = {"mm": 0.001, "cm": 0.01, "km": 1000, "in": 0.0254, "ft": 0.3048}
_UNITS |= dict.fromkeys(("", "m", "metre", "metres", "meter", "meters"), 1)


@dataclass(frozen=True)
class AssetRow:
    name: str = ""
    category: str = ""
    size: tuple[float, ...] = (np.nan,) * 3  # metres; NaN where it is not given

    def sized(self, natural: np.ndarray) -> np.ndarray:
        """Returns the asset's size [3], from the row and the mesh's natural size. A length that is
        not given keeps its proportion to those that are."""
        size = np.array(self.size)
        scalable = ~np.isnan(size) & (natural > 0)
        scale = (size[scalable] / natural[scalable]).mean() if scalable.any() else 1
        return np.where(np.isnan(size), natural * scale, size)


def read_table(path: Path) -> dict[str, AssetRow]:
    """Returns the rows by id."""
    rows: dict[str, AssetRow] = {}
    for line in read_csv(path, _COLUMNS, least_columns=2):
        with located(line.place):
            if not (asset_id := padded_id(line.cells.get("id", ""))):
                raise InputError("id is missing")
            if asset_id in rows:
                raise InputError(f"id: {asset_id} is listed twice")
            rows[asset_id] = asset_row(line)
    return rows


def asset_row(line: CsvLine) -> AssetRow:
    size = tuple(length_in(line, axis) for axis in "xyz")
    return AssetRow(line.cells.get("name", ""), line.cells.get("category", ""), size)


def length_in(line: CsvLine, column: str) -> float:
    """Returns a cell's metres, or NaN if it is empty."""
    if column not in line.cells:
        return np.nan
    # A spreadsheet separates with semicolons where the comma is its decimal mark.
    cell = line.cells[column]
    written = cell.replace(",", ".") if line.delimiter == ";" else cell
    found = re.fullmatch(r"([0-9]*\.?[0-9]+(?:e[-+]?[0-9]+)?)\s*([a-z]*)", written.lower())
    metres = float(found[1]) * _UNITS.get(found[2], 0) if found else 0
    if not 0 < metres <= MAX_MAGNITUDE:
        raise InputError(f"{column}: expected metres above 0, not {cell!r}")
    return metres
