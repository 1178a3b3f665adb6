"""The CSV file that lists the assets to make."""

import math
import re
import unicodedata
from dataclasses import dataclass, replace
from pathlib import Path

from vwjax.data.importing.asset_table import AssetRow, asset_row, length_in
from vwjax.data.value_types import padded_id
from vwjax.utils.errors import InputError, located
from vwjax.utils.tables import CsvLine, read_csv

_COLUMNS = ("name", "id", "category", "description", "size", "x", "y", "z", "image", "mesh")
_LONGEST_NAME, _LONGEST_DESCRIPTION = 100, 2000


@dataclass(frozen=True)
class Wish:
    id: str
    has_own_id: bool  # and not one that was made from its name
    place: str  # its file and line
    row: AssetRow
    description: str
    longest_side: float  # metres, or NaN
    image: Path | None
    mesh: Path | None

    @property
    def has_size(self) -> bool:
        return not all(map(math.isnan, (self.longest_side, *self.row.size)))


def read_wishes(path: Path) -> list[Wish]:
    wishes: dict[str, Wish] = {}
    for line in read_csv(path, _COLUMNS):
        with located(line.place):
            wish = _wish(line, path.parent)
            if wish.id in wishes:
                raise InputError(
                    f"{wish.id} is listed twice. Give each its own value in the column id"
                )
            wishes[wish.id] = wish
    return list(wishes.values())


def _wish(line: CsvLine, folder: Path) -> Wish:
    cells = line.cells
    name = " ".join(unicodedata.normalize("NFC", cells.get("name", "")).split())
    row = replace(asset_row(line), name=name)
    for column, most in (
        ("name", _LONGEST_NAME),
        ("id", _LONGEST_NAME),
        ("description", _LONGEST_DESCRIPTION),
    ):
        if len(cells.get(column, "")) > most:
            raise InputError(f"{column}: it may have at most {most} characters")
    if not re.search(r"\w", row.name):
        raise InputError("name is missing")
    if "size" in cells and cells.keys() & set("xyz"):
        raise InputError("give either size, or any of x, y and z")
    files = {
        key: folder / Path(cells[key]).expanduser() for key in ("image", "mesh") if key in cells
    }
    if absent := [
        f"{key}: {file}: no such file" for key, file in files.items() if not file.is_file()
    ]:
        raise InputError(absent[0])
    return Wish(
        id=padded_id(cells.get("id") or re.sub(r"\W+", "-", row.name.lower()).strip("-")),
        has_own_id="id" in cells,
        place=line.place,
        row=row,
        description=cells.get("description", ""),
        longest_side=length_in(line, "size"),
        image=files.get("image"),
        mesh=files.get("mesh"),
    )
