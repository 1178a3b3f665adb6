"""VWE-Bench's library: its cards and item infos joined by id, and its meshes as they are needed."""

import functools
import hashlib
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import platformdirs
import yaml

from vwjax.data import fields
from vwjax.data.cards import VWE_SIZE_CLASSES, Card, size_class
from vwjax.data.datasets.sources import Folder
from vwjax.data.importing.conversion import IMPORTER, convert_model
from vwjax.data.library import Asset, Library, read_item_infos
from vwjax.data.library_files import Source, has_mesh, read_mesh
from vwjax.render.meshes import Mesh
from vwjax.utils.errors import InputError, located
from vwjax.utils.files import read_text, write_text
from vwjax.utils.records import OnError, read_lines

CARDS, ITEM_INFOS, PREFIXES = "asset_cards.jsonl", "item_infos.json", "view_prefixes.yaml"
CORRECTIONS = "glb_corrections.json"

# Its meshes come from an image-to-3D model, and a world of them at full detail would fill memory.
_MOST_FACES = 50_000
_SIZE_CLASSES = {label: name for name, label in VWE_SIZE_CLASSES.items() if name != "tiny"}


def locate(files: Folder, name: str) -> Path | None:
    """The file of that name nearest to the top, fetched."""
    found = [path for path in files.paths if PurePosixPath(path).name == name]
    if not found:
        return None
    files.fetch([path := min(found, key=lambda each: each.count("/"))])
    return files.root / path


def read_vwe_library(files: Folder, on_error: OnError = None) -> Library:
    """Names differ between the files. The cases use the cards'."""
    assets: dict[str, Asset] = {}
    if path := locate(files, ITEM_INFOS):
        assets = {asset.id: asset for asset in read_item_infos(path)}
    if path := locate(files, CARDS):
        for asset in read_lines(path, _read_card, on_error):
            info = assets.get(asset.id, asset)
            assets[asset.id] = replace(asset, size=info.size, category=info.category)
    for model in map(PurePosixPath, files.paths):
        if model.suffix == ".glb" and (asset_id := fields.asset_id(model.stem)) in assets:
            reader = functools.partial(_imported, files, model.as_posix())
            assets[asset_id] = replace(assets[asset_id], read_mesh=reader, faces=_MOST_FACES)
    library = Library(assets[key] for key in sorted(assets))
    if path := locate(files, PREFIXES):
        library.query_prefix = _read_prefix(path)
    return library


def _read_card(written: Any) -> Asset:
    meta, semantic = (
        fields.get(fields.mapping(written), k, fields.mapping) for k in ("meta", "semantic")
    )
    style = fields.get(written, "style", fields.mapping, {})

    def text(part: dict[str, Any], key: str) -> str:
        return fields.get(part, key, fields.text, "").strip()

    def texts(part: dict[str, Any], key: str) -> tuple[str, ...]:
        return fields.get(
            part, key, lambda each: tuple(map(fields.text, fields.sequence(each))), ()
        )

    name = fields.get(meta, "ori_name", fields.text).strip()
    size = tuple(fields.get(meta, f"collision_{axis}", _metres, 0.0) for axis in "xyz")
    labelled = {
        "资产名称": name,
        "一级类别": text(semantic, "category"),
        "二级类别": text(semantic, "secondary_category"),
        "基础信息": text(meta, "caption_basic"),
        "视觉描述": text(meta, "caption_visual"),
        "场景描述": text(meta, "caption_scene"),
    }
    label = text(meta, "size_class")
    attributes = {
        "style": texts(style, "style"),
        "colour": texts(style, "colors"),
        "size": (label,),
    }
    card = Card(
        entity=text(semantic, "canonical_name") or name or "?",
        attributes={key: values for key, values in attributes.items() if any(values)},
        caption=labelled["视觉描述"],
        size_class=_SIZE_CLASSES.get(label) or size_class(size),
        synonyms=texts(semantic, "aliases"),
        document="\n".join(f"{key}:{value}" for key, value in labelled.items()),
        subcategory=text(meta, "type_label"),
    )
    return Asset(
        id=fields.get(written, "asset_id", fields.asset_id),
        name=name,
        category=f"{text(meta, 'category_major')}.{text(meta, 'category_minor')}",
        size=size,
        card=card,
    )


def _metres(centimetres: Any) -> float:
    try:
        return abs(fields.number(float(centimetres or 0))) / 100
    except (TypeError, ValueError):
        raise InputError(f"expected centimetres, not {centimetres!r}") from None


def _read_prefix(path: Path) -> str:
    """What the released encoder was trained to find before an entity's name."""
    text = read_text(path)
    with located(path):
        try:
            written = fields.mapping(yaml.safe_load(text))
        except yaml.YAMLError as error:
            raise InputError(f"not valid YAML: {error}") from None
        instructions = fields.get(written, "view_instructions", fields.mapping)
        return f"Instruct: {fields.get(instructions, 'baseline.entity_only', fields.text)}\n[实体] "


def _imported(files: Folder, model: str) -> Mesh:
    """Through the importer, once. The result is kept in the user's cache."""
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
    mesh = read_mesh(cache, source)
    light = tuple(level for level in mesh.levels if len(level.triangles) <= _MOST_FACES)
    return replace(mesh, levels=light or mesh.levels[-1:])
