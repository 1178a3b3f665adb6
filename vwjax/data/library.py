"""Asset libraries."""

import copy
import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import AliasPath, Field

from vwjax.data.cards import Card, plain_card
from vwjax.data.procedural.kinds import kinds, mesh_and_size
from vwjax.data.shape_files import stored_shape
from vwjax.data.value_types import AssetId, Number
from vwjax.render.meshes import Mesh, MeshTable, mesh_table
from vwjax.sim.shapes import Shape, ShapeStore
from vwjax.sim.world import Exempt, World, drawn_assets
from vwjax.utils.digests import digest_of
from vwjax.utils.records import Lenient, read_model

_EXEMPT_CATEGORIES: dict[str, int] = {
    "terrain": Exempt.COLLISION,
    "山石": Exempt.COLLISION,
    "effect": Exempt.COLLISION | Exempt.SUPPORT,
    "特效": Exempt.COLLISION | Exempt.SUPPORT,
    "flying": Exempt.COLLISION | Exempt.SUPPORT,
}
# The assets of `builtin_library`, by category.
_PLAIN_KINDS = {
    "tree": "pine oak birch palm stump",
    "plant": "bush cactus mushroom sunflower",
    "rock": "boulder rock",
    "building": "cottage barn tower windmill tent well",
    "prop": "barrel crate bench table lamp fence cart signpost campfire statue",
    "terrain": "pond",
    "effect": "cloud",
}
GENERATED = "generated"  # as `--data` names `builtin_library`
_FACES_READ_AT_ONCE = 100_000  # a library this small is read whole
_FACES_KEPT = 4_000_000  # past this, a table drops the meshes that are not in use


@dataclass(frozen=True, kw_only=True)
class Asset:
    """One model in a library: its names, its size, and a way to read its mesh."""

    id: str
    name: str
    category: str  # one word, or VWE-Bench's `major.minor`
    size: tuple[float, ...]  # x, y, z in metres
    faces: int = 0  # of the finest level of detail
    read_mesh: Callable[[], Mesh] | None = field(default=None, repr=False, compare=False)
    card: Card | None = field(default=None, repr=False, compare=False)
    mesh_digest: str = field(default="", compare=False)  # of a stored mesh and its textures
    folder: Path | None = field(default=None, repr=False, compare=False)  # of its stored library

    @property
    def exempt(self) -> int:
        """The checks that its category is spared, as the bits of `World.exempt`."""
        return max(int(_EXEMPT_CATEGORIES.get(part, 0)) for part in self.category.split("."))


class Library:
    """A fixed list of assets. `World.asset` is an index into `assets`, and `index_of_id` and
    `index_of_name` find one."""

    def __init__(self, assets: Iterable[Asset], source: str | None = None) -> None:
        """Makes a library. `source` is what `--data` takes to open it again, if anything does."""
        self.assets, self.source = tuple(assets), source
        self.query_prefix: str | None = None  # for encoders that take an instruction
        self.prefetch: Callable[[list[int]], None] | None = None  # downloads these assets' meshes
        backwards = list(enumerate(self.assets))[::-1]  # so that the first of twins is found
        self.index_of_id = {asset.id: index for index, asset in backwards}
        self.index_of_name = {asset.name: index for index, asset in backwards}
        self._faces = np.array([asset.faces for asset in self.assets], int)
        # One more entry stands for every asset that the library does not know.
        self._has_mesh = np.array([*(asset.read_mesh is not None for asset in self.assets), False])
        self._read: dict[int, Mesh] = {}
        self._table: MeshTable | None = None

    @functools.cached_property
    def cards(self) -> tuple[Card, ...]:
        """A card for each asset: its own, or else one made from its name and size."""
        return tuple(asset.card or plain_card(asset.name, asset.size) for asset in self.assets)

    def card_of(self, asset: Asset) -> Card:
        """Returns the card of one of its assets."""
        return self.cards[self.index_of_id[asset.id]]

    @functools.cached_property
    def sizes(self) -> np.ndarray:
        """Each asset's size in metres [assets + 1, 3]. The last row is zeros, for unknown ones."""
        return np.array([*(asset.size for asset in self.assets), (0, 0, 0)], float)

    @functools.cached_property
    def digest(self) -> str:
        """A short hash that changes when any asset, card or stored mesh does. It reads no mesh."""
        return digest_of([self.assets, self.cards])

    @functools.cached_property
    def shapes(self) -> ShapeStore:
        """The solids from which `strict` judges its assets' collisions and support."""
        meshes = [a.read_mesh and (a.mesh_digest or a.read_mesh, a.size) for a in self.assets]
        make = functools.partial(_shapes_of, self.assets, self.prefetch)
        return ShapeStore(meshes, make, is_remote=self.prefetch is not None)

    @property
    def meshes(self) -> MeshTable:
        """The meshes of all its assets, in the form that `render` takes."""
        return self._table_with(self._has_mesh[:-1])

    def meshes_for(self, worlds: World) -> MeshTable:
        """Returns a mesh table that can draw these worlds. A large library reads only the meshes
        that they use."""
        if self._faces.sum() <= _FACES_READ_AT_ONCE:
            return self.meshes
        used = np.zeros_like(self._has_mesh)
        used[self._entries(worlds)[np.asarray(worlds.active)]] = True
        return self._table_with(used & self._has_mesh)

    def read_small_meshes(self) -> None:
        """Reads every mesh now if all can be kept, so that the table never has to grow."""
        if self._faces.sum() <= _FACES_KEPT / 4:
            self._table_with(self._has_mesh[:-1])

    def lacks_mesh(self, worlds: World) -> np.ndarray:
        """Returns a mask [..., N] of the objects that have no mesh, and so are drawn as boxes."""
        return np.asarray(worlds.active) & ~self._has_mesh[self._entries(worlds)]

    def _entries(self, worlds: World) -> np.ndarray:
        return np.clip(np.asarray(drawn_assets(worlds)), -1, len(self.assets))

    def _table_with(self, wanted: np.ndarray) -> MeshTable:
        needed = set(np.flatnonzero(wanted).tolist())
        if self._table is None or not needed <= self._read.keys():
            if self._faces[list(needed | self._read.keys())].sum() <= _FACES_KEPT:
                needed |= self._read.keys()
            if self.prefetch:
                self.prefetch(sorted(needed - self._read.keys()))
            readers: list[Any] = [asset.read_mesh for asset in self.assets]
            self._read = {index: self._read.get(index) or readers[index]() for index in needed}
            for index, mesh in self._read.items():  # a download's count was only a guess
                self._faces[index] = len(mesh.levels[0].triangles)
            self._table = mesh_table([self._read.get(index) for index in range(len(readers))])
        return self._table


def _shapes_of(
    assets: Sequence[Any], prefetch: Callable[[list[int]], None] | None, wanted: list[int]
) -> list[Shape]:
    if prefetch:
        prefetch(wanted)
    return [stored_shape(assets[n].read_mesh(), assets[n].size, assets[n].folder) for n in wanted]


def asset_with_mesh(mesh: Mesh, **description: Any) -> Asset:
    # Unlike a lambda, a partial lets the asset, and so a case, be pickled.
    return Asset(
        **description,
        faces=len(mesh.levels[0].triangles),
        read_mesh=functools.partial(copy.copy, mesh),
    )


@functools.cache
def builtin_library() -> Library:
    """Returns the small library that generated cases use: 29 low-poly trees, plants, rocks,
    buildings and props. It needs no file."""
    assets = []
    for category, names in _PLAIN_KINDS.items():
        for name in names.split():
            mesh, size = mesh_and_size(*kinds()[name].painted({}))
            assets.append(
                asset_with_mesh(mesh, id=f"{name}-01", name=name, category=category, size=size)
            )
    return Library(assets, GENERATED)


class _ItemInfo(Lenient):
    name: str = Field(alias="NameChinese")
    category: str = Field(alias="Category")
    # Half of each side, in centimetres.
    x: Number = Field(validation_alias=AliasPath("BoundingBox", "Extend", "X"))
    y: Number = Field(validation_alias=AliasPath("BoundingBox", "Extend", "Y"))
    z: Number = Field(validation_alias=AliasPath("BoundingBox", "Extend", "Z"))


def read_item_infos(path: Path) -> list[Asset]:
    """Reads the assets in VWE-Bench's `item_infos.json`. They have no meshes."""
    return [
        Asset(id=key, name=i.name, category=i.category, size=(i.x / 50, i.y / 50, i.z / 50))
        for key, i in read_model(path, dict[AssetId, _ItemInfo]).items()
    ]
