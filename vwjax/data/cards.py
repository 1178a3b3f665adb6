"""Asset cards, which describe each asset in words."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from PIL import ImageColor
from pydantic import BaseModel, ConfigDict, Field

from vwjax.data.names import parse_name
from vwjax.render.meshes import Mesh

SizeClass = Literal["tiny", "small", "medium", "large"]

COLOURS = {
    "red": "#d6362f",
    "orange": "#f28a22",
    "yellow": "#f2d13b",
    "green": "#3f9e4a",
    "blue": "#3578d4",
    "purple": "#8a4bc2",
    "pink": "#f29ac1",
    "brown": "#8a5a34",
    "white": "#f5f5f2",
    "grey": "#8f9399",
    "black": "#33353b",
}
_LONGEST_SIDES: dict[SizeClass, float] = {"tiny": 0.4, "small": 1.5, "medium": 4.0}
SHADE = 0.72
VWE_SIZE_CLASSES: dict[SizeClass, str] = {
    "tiny": "小尺寸物体",
    "small": "小尺寸物体",
    "medium": "中尺寸物体",
    "large": "大尺寸物体",
}


class Card(BaseModel):
    """The description of an asset in words. Requests name assets by it, and the retriever searches
    it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    entity: str = Field(min_length=1)  # the kind of object, as its head noun
    attributes: dict[str, tuple[str, ...]] = {}
    caption: str = ""
    size_class: SizeClass = "medium"
    aliases: tuple[str, ...] = ()  # of the entity, for the retriever's training queries
    synonyms: tuple[str, ...] = ()  # the same, for its held-out ones
    document: str = ""  # what the retriever reads, if not the name, category and caption
    subcategory: str = ""
    written_by: str | None = None  # the model that wrote the caption

    @property
    def colour(self) -> str | None:
        """The asset's main colour, if it has one."""
        return next(iter(self.attributes.get("colour", ())), None)


def size_class(size: Sequence[float]) -> SizeClass:
    return next((name for name, side in _LONGEST_SIDES.items() if max(size) < side), "large")


def plain_card(name: str, size: Sequence[float], colour: str | None = None) -> Card:
    """Makes a card for an asset that has only a name, such as `tree_single_A` or `书架01`."""
    named = parse_name(name, COLOURS)
    if named.colour not in (None, colour):  # a stone `tower_blue` is blue to its maker
        colour = None
    said_size = named.size or size_class(size)
    attributes: dict[str, tuple[str, ...]] = {"size": (said_size,)}
    attributes |= {"colour": (colour,)} if colour else {}
    caption = " ".join(filter(None, ["A", said_size, colour, f"{named.entity}."]))
    return Card(
        entity=named.entity, attributes=attributes, caption=caption, size_class=size_class(size)
    )


def colour_shares(mesh: Mesh, size: Sequence[float]) -> dict[str, float]:
    """Returns the share of a mesh's area that is nearest to each named colour, or to a shade of
    it."""
    surface = mesh.levels[0]
    sides = (surface.triangles[:, 1:] - surface.triangles[:, :1]) * np.array(size)
    areas = np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=-1)
    named = np.array([ImageColor.getrgb(code) for code in COLOURS.values()])
    shades = np.concatenate([named, SHADE * named])
    nearest = np.linalg.norm(surface.mean_colours[:, None] - shades, axis=-1).argmin(-1)
    covered = np.bincount(nearest % len(named), areas, len(named))
    return dict(zip(COLOURS, (covered / max(covered.sum(), 1e-12)).tolist(), strict=True))
