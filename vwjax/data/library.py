"""Asset libraries."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from vwjax.data import fields
from vwjax.data.kinds import KINDS
from vwjax.data.shapes import assemble
from vwjax.errors import located
from vwjax.files import read_json
from vwjax.render.meshes import Mesh, MeshTable, mesh_table
from vwjax.sim.world import Exempt

_EXEMPT_CATEGORIES: dict[str, int] = {
    "terrain": Exempt.COLLISION,
    "山石": Exempt.COLLISION,
    "effect": Exempt.COLLISION | Exempt.SUPPORT,
    "特效": Exempt.COLLISION | Exempt.SUPPORT,
    "flying": Exempt.COLLISION | Exempt.SUPPORT,
}


@dataclass(frozen=True, kw_only=True)
class Asset:
    id: str
    name: str
    category: str  # one word, or VWE-Bench's `major.minor`
    size: tuple[float, ...]  # x, y, z in metres
    mesh: Mesh | None = field(default=None, repr=False, compare=False)

    @property
    def exempt(self) -> int:
        return max(int(_EXEMPT_CATEGORIES.get(part, 0)) for part in self.category.split("."))


class Library:
    """Assets in a fixed order. `World.asset` is an index into `assets`."""

    def __init__(self, assets: Iterable[Asset]) -> None:
        self.assets = tuple(assets)
        self.index_of_id = {asset.id: index for index, asset in enumerate(self.assets)}
        self.index_of_name = {a.name: i for i, a in reversed(list(enumerate(self.assets)))}

    @functools.cached_property
    def meshes(self) -> MeshTable:
        return mesh_table([asset.mesh for asset in self.assets])


@functools.cache
def builtin_library() -> Library:
    """Low-poly trees, plants, rocks, buildings and props, made on the spot."""
    assets = []
    for name, (category, parts) in KINDS.items():
        mesh, size = assemble(parts)
        assets.append(Asset(id=f"{name}-01", name=name, category=category, size=size, mesh=mesh))
    return Library(assets)


def read_item_infos(path: Path) -> list[Asset]:
    """The assets of VWE-Bench's `item_infos.json`, without meshes."""
    items, assets = read_json(path), []
    with located(path):
        for key, item in fields.mapping(items).items():
            with located(key):
                box = fields.get(fields.mapping(item), "BoundingBox", fields.mapping)
                half_cm = fields.get(box, "Extend", fields.mapping)
                asset = Asset(
                    id=fields.asset_id(key),
                    name=fields.get(item, "NameChinese", fields.text),
                    category=fields.get(item, "Category", fields.text),
                    size=tuple(fields.get(half_cm, axis, fields.number) / 50 for axis in "XYZ"),
                )
            assets.append(asset)
    return assets
