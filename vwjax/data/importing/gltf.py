"""What trimesh does not read from a glTF file: it gets a prepared copy, and we keep the header."""

import json
import struct
from typing import Any
from urllib.parse import unquote

import numpy as np

from vwjax.errors import InputError
from vwjax.files import parse_json

Header = dict[str, Any]

_GLB_START = struct.Struct("<4sIII4s")  # magic, version, length; the first chunk's length and type
_COMPRESSIONS = {
    "KHR_draco_mesh_compression": "Draco-compressed geometry",
    "EXT_meshopt_compression": "meshopt-compressed geometry",
    "KHR_meshopt_compression": "meshopt-compressed geometry",
    "KHR_texture_basisu": "Basis-compressed textures",
    "KHR_mesh_quantization": "quantised geometry",
}


def prepare(data: bytes, binary: bool) -> tuple[bytes, Header]:
    """The file with every primitive given a material, and every material its index for a name."""
    text, rest = _split_glb(data) if binary else (data, b"")
    header = parse_json(text.decode("utf-8-sig"))
    for extension in header.get("extensionsRequired", ()):
        if extension in _COMPRESSIONS:
            what = _COMPRESSIONS[extension]
            raise InputError(f"has {what} ({extension}); export it without compression")
    header["materials"] = [*header.get("materials", ()), {}]
    materials = header["materials"]
    for index, material in enumerate(materials):
        material["name"] = str(index)
    for mesh in header.get("meshes", ()):
        for primitive in mesh["primitives"]:
            primitive.setdefault("material", len(materials) - 1)
    for linked in (*header.get("buffers", ()), *header.get("images", ())):
        if "uri" in linked:
            linked["uri"] = unquote(linked["uri"])

    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 4)
    length = _GLB_START.size + len(text) + len(rest)
    return _GLB_START.pack(b"glTF", 2, length, len(text), b"JSON") * binary + text + rest, header


def _split_glb(data: bytes) -> tuple[bytes, bytes]:
    if len(data) < _GLB_START.size or not data.startswith(b"glTF"):
        pointer = data.startswith(b"version https://git-lfs")
        raise InputError("is a Git LFS pointer; run `git lfs pull`" if pointer else "is not a GLB")
    _, version, length, text_length, _ = _GLB_START.unpack_from(data)
    if version != 2:
        raise InputError(f"is glTF {version}; only 2 is read")
    if length > len(data):
        raise InputError(f"is cut short: {len(data)} of {length} bytes")
    end = _GLB_START.size + text_length
    return data[_GLB_START.size : end], data[end:length]


def base_colour(header: Header, material_name: str) -> dict[str, Any]:
    return header["materials"][int(material_name)].get("pbrMetallicRoughness", {})


def transformed(uv: np.ndarray, texture: dict[str, Any]) -> np.ndarray:
    """Applies KHR_texture_transform to [..., 2], with v down the image."""
    given = texture.get("extensions", {}).get("KHR_texture_transform", {})
    cos, sin = np.cos(given.get("rotation", 0)), np.sin(given.get("rotation", 0))
    return (uv * given.get("scale", 1)) @ np.array([[cos, -sin], [sin, cos]]) + given.get(
        "offset", 0
    )


def to_srgb(linear: np.ndarray) -> np.ndarray:
    linear = np.clip(linear, 0, 1)
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
