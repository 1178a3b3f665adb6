"""Turns one case's names and asset ids into the numbers that kernels compare."""

import functools
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import trimesh
from pydantic import AliasChoices, Field

from vwjax.data.everyday import everyday_asset
from vwjax.data.library import Library
from vwjax.data.value_types import AssetId, Point, Quaternion, padded_id
from vwjax.sim.world import NO_ASSET, Mark
from vwjax.utils.records import Lenient, validated

# The released scorer exempts a name that contains any of these.
_KEYWORDS = {
    Mark.EFFECT: "粒子光束 辉光 拖尾星星 流萤 环形光束 金币雨 香炉烟雾 炊烟 光芒球 火焰 泡泡 气泡 "
    "涟漪 金币堆 光柱 烟雾 火山爆发 瀑布水花 蝴蝶",
    Mark.FLYING: "飞鸟 蝙蝠",
    Mark.AQUATIC: "鱼群 水草 夏日水草 水母 海星 大海草",
    Mark.TERRAIN: "岩石山体 天然石块 灰岩 沙地地块 长条地块 天然礁石 夏日礁石 冬日石块 礁石 大石头",
    Mark.EXTRA_TERRAIN: "岛屿石 草地 地块 国风云纹 假山",
    Mark.HANGING: "巨型藤蔓 藤蔓树枝 藤蔓 苔藓球 转角屋檐",
}


@functools.lru_cache(maxsize=8192)
def keyword_marks(name: str) -> int:
    return sum(mark for mark, words in _KEYWORDS.items() if any(w in name for w in words.split()))


@dataclass(frozen=True)
class Offer:
    """The asset, size and rotation that a name stands for when an element does not give them."""

    asset_id: str
    size: tuple[float, ...]
    rotation: tuple[float, ...] = (0.0, 0.0, 0.0)


class _Component(Lenient):
    asset_id: AssetId = Field(validation_alias=AliasChoices("type_id", "typeId"))
    box: Point = [0, 0, 0]  # centimetres
    rot: Quaternion = [0, 0, 0, 1]


def read_offers(components: object) -> dict[str, Offer]:
    """Reads the whitelist in `component_info.json`."""
    return {
        name: Offer(each.asset_id, tuple(abs(cm) / 100 for cm in each.box), euler_angles(*each.rot))
        for name, each in validated(dict[str, _Component], components).items()
    }


@functools.lru_cache(maxsize=1024)
def euler_angles(x: float, y: float, z: float, w: float) -> tuple[float, ...]:
    return tuple(np.degrees(trimesh.transformations.euler_from_quaternion([w, x, y, z])).tolist())


class Catalog:
    """Numbers a case's names and asset ids. Those in the library get their index there, and others
    get numbers past its end, in the order that they are met."""

    def __init__(self, library: Library, whitelist: dict[str, Offer], open_library: bool) -> None:
        self.library = library
        self.whitelist = whitelist
        self.open_library = open_library  # every library asset is on offer, by its name
        self.withheld: Collection[int] = ()  # but for the assets at these indices
        self._numbers: dict[str, int] = {}
        self._texts: list[str] = []

    def number(self, text: str) -> int:
        if text not in self._numbers:
            self._numbers[text] = len(self.library.assets) + len(self._texts)
            self._texts.append(text)
        return self._numbers[text]

    def name_number(self, name: str) -> int:
        index = self.library.index_of_name.get(name)
        return self.number(name) if index is None else index

    def asset_number(self, asset_id: str | None) -> int:
        if not asset_id:
            return NO_ASSET
        index = self.library.index_of_id.get(asset_id)
        return self.number(asset_id) if index is None else index

    def name(self, number: int) -> str:
        assets = self.library.assets
        return assets[number].name if number < len(assets) else self._texts[number - len(assets)]

    def asset_id(self, number: int) -> str:
        assets = self.library.assets
        return assets[number].id if number < len(assets) else self._texts[number - len(assets)]

    def offer(self, name: str) -> Offer | None:
        if self.open_library and name in self.library.index_of_name:
            asset = self.library.assets[self.library.index_of_name[name]]
            return Offer(asset.id, asset.size)
        return self.whitelist.get(name)

    def wanted(self, name_or_id: str) -> tuple[str, Offer] | None:
        """Returns the name and offer that an agent means by a name or id, if it is on offer. Where
        the whole library is, an everyday name will do."""
        found = self._meant(name_or_id)
        return None if found and self.asset_number(found[1].asset_id) in self.withheld else found

    def _meant(self, name_or_id: str) -> tuple[str, Offer] | None:
        if offer := self.offer(name_or_id):
            return name_or_id, offer
        index = self.library.index_of_name.get(name_or_id)
        asset_id = padded_id(name_or_id) if index is None else self.library.assets[index].id
        if self.open_library and asset_id in self.library.index_of_id:
            asset = self.library.assets[self.library.index_of_id[asset_id]]
            return asset.name, Offer(asset.id, asset.size)
        if self.open_library and (everyday := everyday_asset(self.library, name_or_id)):
            return everyday.name, Offer(everyday.id, everyday.size)
        return next((each for each in self.whitelist.items() if each[1].asset_id == asset_id), None)

    def exempt(self, name: str, asset_id: str | None) -> int:
        """Returns an object's `Exempt` bits. An unknown asset has none, and nor does an id that
        contradicts its element's name."""
        index, offer = self.library.index_of_id.get(asset_id or ""), self.offer(name)
        if index is None:
            return 0
        asset = self.library.assets[index]
        is_its_own = self.open_library and asset.name == name
        return 0 if offer and offer.asset_id != asset_id and not is_its_own else asset.exempt
