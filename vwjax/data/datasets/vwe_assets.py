"""VWE-Bench's library: its cards and item infos joined by id, and its meshes as they are needed."""

import functools
import hashlib
import logging
import urllib.request
from dataclasses import replace
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from typing import Annotated

import platformdirs
import yaml
from pydantic import AliasPath, BeforeValidator, ConfigDict, Field

from vwjax.data.cards import VWE_SIZE_CLASSES, Card, size_class
from vwjax.data.datasets.locations import Folder, Hub
from vwjax.data.importing.conversion import IMPORTER, convert_model
from vwjax.data.library import Asset, Library, read_item_infos
from vwjax.data.library_files import Source, has_mesh, read_mesh
from vwjax.data.value_types import AssetId, padded_id
from vwjax.render.meshes import Mesh
from vwjax.utils.errors import InputError, ServiceError, located
from vwjax.utils.files import read_text, write_bytes, write_text
from vwjax.utils.records import Lenient, OnError, read_lines, validated

CARDS, ITEM_INFOS, PREFIXES = "asset_cards.jsonl", "item_infos.json", "view_prefixes.yaml"
CORRECTIONS = "glb_corrections.json"

# The authors publish the tables with their code, and the Hub's copy of the data may lack them.
AUTHORS_DATASET = "hf://usail-hkust/VWE-Bench"
AUTHORS_FILES = "https://raw.githubusercontent.com/usail-hkust/VibeWorlding-Gym/main"
_FOLDERS = {
    CARDS: "assets_retrieval/data",
    PREFIXES: "assets_retrieval/data",
    ITEM_INFOS: "render_in_blender/assets",
}
_TIMEOUT_S = 60
_FACES_BOOKED = 50_000  # for a mesh that has not been read
_SIZE_CLASSES = {label: name for name, label in VWE_SIZE_CLASSES.items() if name != "tiny"}


def locate(files: Folder, name: str) -> Path | None:
    """Fetches the file of this name that is nearest to the top, and returns its path."""
    found = [path for path in files.paths if PurePosixPath(path).name == name]
    if not found:
        return _from_authors(name) if files.name == AUTHORS_DATASET and name in _FOLDERS else None
    files.fetch([path := min(found, key=lambda each: each.count("/"))])
    return files.root / path


def _from_authors(name: str) -> Path:
    path, url = (
        platformdirs.user_cache_path("vwjax") / "vwe-bench" / name,
        f"{AUTHORS_FILES}/{_FOLDERS[name]}/{name}",
    )
    if not path.exists():
        logging.getLogger(__name__).warning("Downloading %s", url)
        try:
            with urllib.request.urlopen(url, timeout=_TIMEOUT_S) as answer:
                write_bytes(path, answer.read())
        except (OSError, HTTPException) as error:
            raise ServiceError(f"{url}: {error}. Copy that file from a clone to {path}") from None
    return path


def read_vwe_library(files: Folder, on_error: OnError = None) -> Library:
    """Joins the cards, item infos and meshes by id. Where their names differ, the card's is kept,
    since the cases use it."""
    assets: dict[str, Asset] = {}
    if path := locate(files, ITEM_INFOS):
        assets = {asset.id: asset for asset in read_item_infos(path)}
    if path := locate(files, CARDS):
        for asset in read_lines(path, _read_card, on_error):
            info = assets.get(asset.id, asset)
            assets[asset.id] = replace(asset, size=info.size, category=info.category)
    if not assets and _needs_assets(files):
        raise InputError(
            f"{files.name}: it has no assets, so everything would be drawn as a box. Copy "
            f"{_FOLDERS[CARDS]}/{CARDS} and {_FOLDERS[ITEM_INFOS]}/{ITEM_INFOS} into it, from a "
            "clone of usail-hkust/VibeWorlding-Gym"
        )
    models = {padded_id(PurePosixPath(p).stem): p for p in files.paths if p.endswith(".glb")}
    for asset_id in models.keys() & assets.keys():
        reader = functools.partial(_imported, files, models[asset_id])
        assets[asset_id] = replace(assets[asset_id], read_mesh=reader, faces=_FACES_BOOKED)
    library = Library(
        (assets[key] for key in sorted(assets)),
        files.name if isinstance(files, Hub) else str(files.root.resolve()),
    )
    library.prefetch = functools.partial(
        _fetch, files, [models.get(key, "") for key in sorted(assets)]
    )
    if path := locate(files, PREFIXES):
        library.query_prefix = _read_prefix(path)
    return library


def _needs_assets(files: Folder) -> bool:
    """Whether a folder is a copy of the benchmark, which needs its assets. A plain folder of cases
    may do without."""
    signs = (".glb", "rl/train.parquet", "test/index.json", "pcg_scene.json")
    return isinstance(files, Hub) or any(path.endswith(signs) for path in files.paths)


def _fetch(files: Folder, models: list[str], wanted: list[int]) -> None:
    files.fetch(models[index] for index in wanted)


_Centimetres = Annotated[float, BeforeValidator(lambda v: v or 0), Field(allow_inf_nan=False)]


class _CardPart(Lenient):
    model_config = ConfigDict(str_strip_whitespace=True)


class _Meta(_CardPart):
    ori_name: str
    collision_x: _Centimetres = 0
    collision_y: _Centimetres = 0
    collision_z: _Centimetres = 0
    caption_basic: str = ""
    caption_visual: str = ""
    caption_scene: str = ""
    size_class: str = ""
    type_label: str = ""
    category_major: str = ""
    category_minor: str = ""


class _Semantic(_CardPart):
    canonical_name: str = ""
    category: str = ""
    secondary_category: str = ""
    aliases: tuple[str, ...] = ()


class _Style(Lenient):
    style: tuple[str, ...] = ()
    colors: tuple[str, ...] = ()


class _VweCard(Lenient):
    asset_id: AssetId
    meta: _Meta
    semantic: _Semantic
    style: _Style = _Style()


def _read_card(written: object) -> Asset:
    read = validated(_VweCard, written)
    meta, semantic = read.meta, read.semantic
    size = tuple(abs(cm) / 100 for cm in (meta.collision_x, meta.collision_y, meta.collision_z))
    labelled = {
        "资产名称": meta.ori_name,
        "一级类别": semantic.category,
        "二级类别": semantic.secondary_category,
        "基础信息": meta.caption_basic,
        "视觉描述": meta.caption_visual,
        "场景描述": meta.caption_scene,
    }
    attributes = {
        "style": read.style.style,
        "colour": read.style.colors,
        "size": (meta.size_class,),
    }
    card = Card(
        entity=semantic.canonical_name or meta.ori_name or "?",
        attributes={key: values for key, values in attributes.items() if any(values)},
        caption=meta.caption_visual,
        size_class=_SIZE_CLASSES.get(meta.size_class) or size_class(size),
        synonyms=semantic.aliases,
        document="\n".join(f"{key}:{value}" for key, value in labelled.items()),
        subcategory=meta.type_label,
    )
    category = f"{meta.category_major}.{meta.category_minor}"
    return Asset(id=read.asset_id, name=meta.ori_name, category=category, size=size, card=card)


class _Prefixes(Lenient):
    entity: str = Field(validation_alias=AliasPath("view_instructions", "baseline.entity_only"))


def _read_prefix(path: Path) -> str:
    """Reads the instruction that the released encoder was trained to find before an entity's
    name."""
    text = read_text(path)
    with located(path):
        try:
            return f"Instruct: {validated(_Prefixes, yaml.safe_load(text)).entity}\n[实体] "
        except yaml.YAMLError as error:
            raise InputError(f"not valid YAML: {error}") from None


def _imported(files: Folder, model: str) -> Mesh:
    """Converts a mesh with the importer, and keeps the result in the user's cache."""
    files.fetch([model])
    path, cache = files.root / model, platformdirs.user_cache_path("vwjax") / "meshes"
    stamp = repr((path.resolve(), path.stat().st_size, path.stat().st_mtime_ns))
    record = cache / f"{hashlib.sha256(stamp.encode()).hexdigest()[:24]}.json"
    source = Source.model_validate_json(read_text(record)) if record.is_file() else None
    if source is None or source.importer != IMPORTER or not has_mesh(cache, source):
        converted = convert_model(path.absolute(), path.absolute().parent, cache, "y")
        if isinstance(converted, str):
            raise InputError(f"{path}: {converted}")
        write_text(record, (source := converted).model_dump_json())
    return read_mesh(cache, source)
