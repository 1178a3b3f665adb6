"""Kinds of object, read from `categories/*.toml`. Each faces +y, or has its length along x.

A part's paint is a colour's name or code. In a variant, a paint that ends in `*` takes the
variant's colour, `**` a darker shade of it, and `+` the colour of its material.
"""

import functools
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources

import numpy as np
from PIL import ImageColor

from vwjax.data.procedural.shapes import PaintedSolid, read_part
from vwjax.render.meshes import Mesh, Surface, fit_to_unit_box

_PAINTS = {
    "wood": "#a9713f",
    "darkwood": "#69452a",
    "palewood": "#d2a76c",
    "leaf": "#62b148",
    "needle": "#2c7d4b",
    "stone": "#94979e",
    "palestone": "#d3d0c7",
    "plaster": "#f4e8cd",
    "tile": "#c9513b",
    "iron": "#3d424c",
    "glass": "#79bfe6",
    "water": "#4d9fdb",
    "flame": "#ff7b24",
    "gold": "#ffd84d",
    "white": "#fafafa",
}


@dataclass(frozen=True, eq=False)
class AssetKind:
    name: str
    category: str
    aliases: tuple[str, ...]  # other names, which the retriever is tuned on
    synonyms: tuple[str, ...]  # and those that it is tested on
    materials: tuple[str, ...]  # none for what grows or lies in nature
    colours: tuple[str, ...]  # none for what may be painted any colour
    lines: str

    @functools.cached_property
    def parts(self) -> list[PaintedSolid]:
        return [read_part(line) for line in self.lines.splitlines()]

    @functools.cached_property
    def extent(self) -> np.ndarray:
        """The kind's length [3] along each axis, in metres."""
        return np.ptp(np.concatenate([part.triangles for part in self.parts]), axis=(0, 1))

    def painted(self, marks: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Returns triangles [T, 3, 3] and their colours [T, 3]. `marks` gives the colour for each
        ending of a paint's name."""
        colours = []
        for triangles, paint in self.parts:
            name = paint.rstrip("*+")
            colour = marks.get(paint[len(name) :])
            if colour is None:
                colour = np.array(ImageColor.getrgb(_PAINTS.get(name, name)))
            colours.append(np.tile(colour, (len(triangles), 1)))
        return np.concatenate([part.triangles for part in self.parts]), np.concatenate(colours)


@functools.cache
def kinds() -> dict[str, AssetKind]:
    files = resources.files("vwjax.data.procedural").joinpath("categories").iterdir()
    return {
        name: AssetKind(
            name=name,
            category=file.name.removesuffix(".toml"),
            aliases=tuple(table["aliases"].split(", ")),
            synonyms=tuple(table["held_out"].split(", ")),
            materials=tuple(table.get("made_of", "").split()),
            colours=tuple(table.get("colours", "").split()),
            lines=table["parts"],
        )
        for file in sorted(files, key=lambda file: file.name)
        for name, table in tomllib.loads(file.read_text("utf-8")).items()
    }


def mesh_and_size(triangles: np.ndarray, colours: np.ndarray) -> tuple[Mesh, tuple[float, ...]]:
    size = tuple(np.ptp(triangles, axis=(0, 1)).round(2).tolist())
    return Mesh((Surface.plain(fit_to_unit_box(triangles), colours),)), size
