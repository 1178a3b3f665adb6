"""A glTF file's header and arrays. trimesh reads the arrays, and DracoPy and meshopt unpack them.

trimesh's own scene is not used, since it has no skins, instances, fans or second uv set.
"""

import io
import json
import struct
import urllib.request
from urllib.parse import unquote

import meshopt
import numpy as np
from trimesh.exchange.gltf import load_gltf

from vwjax.data.importing.links import Links
from vwjax.data.importing.parts import MAX_FACES
from vwjax.utils.errors import InputError
from vwjax.utils.files import JsonObject, parse_json

_GLB_START = struct.Struct("<4sIII4s")  # magic, version, length; the first chunk's length and type
_CHUNK_START = 8
_DRACO = "KHR_draco_mesh_compression"
_MESHOPT = ("EXT_meshopt_compression", "KHR_meshopt_compression")
# Of the extensions that a file may require, those that are read or that change only the lighting.
_SUPPORTED = (
    _DRACO,
    *_MESHOPT,
    "EXT_mesh_gpu_instancing",
    "EXT_texture_avif",
    "EXT_texture_webp",
    "KHR_lights_punctual",
    "KHR_materials_",
    "KHR_mesh_quantization",
    "KHR_node_visibility",
    "KHR_texture_transform",
)
_MOST_ELEMENTS = 3 * MAX_FACES


def extension(holder: JsonObject, name: str) -> JsonObject:
    return holder.get("extensions", {}).get(name, {})


class GltfFile:
    def __init__(self, data: bytes, is_binary: bool, links: Links) -> None:
        text, self._binary_chunk = _split_glb(data) if is_binary else (data, b"")
        self.header: JsonObject = parse_json(text.decode("utf-8-sig"))
        self.links = links
        if not str(version := self.header["asset"]["version"]).startswith("2"):
            raise InputError(f"is glTF {version}; only 2 is read")
        for name in self.header.get("extensionsRequired", ()):
            if not name.startswith(_SUPPORTED):
                raise InputError(f"needs {name}, which is not supported; export it without that")
        self._buffers: dict[int, bytes] = {}

    def view(self, index: int) -> bytes:
        view = self.header["bufferViews"][index]
        if not (packed := extension(view, _MESHOPT[0]) or extension(view, _MESHOPT[1])):
            return self._slice(view)
        count, stride = _counted(packed), packed["byteStride"]
        mode, method = packed["mode"], packed.get("filter", "NONE")
        rows = meshopt.decode_gltf_buffer(self._slice(packed), count, stride, mode, method)
        return rows.tobytes()

    def array(self, index: int) -> np.ndarray:
        """Returns an accessor's values [count, ...], as fractions if they are normalised."""
        accessor = self.header["accessors"][index]
        values = self._stored(accessor)
        if sparse := accessor.get("sparse"):
            count, values = {"count": sparse["count"]}, values.copy()
            places = self._stored(sparse["indices"] | count | {"type": "SCALAR"})
            form = {key: accessor[key] for key in ("componentType", "type")}
            values[places[:, 0]] = self._stored(sparse["values"] | count | form)
        return _normalised(values, accessor)

    def primitive(self, primitive: JsonObject) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Returns a primitive's attributes by name, and the index of each of its corners."""
        accessors = primitive["attributes"]
        attributes = {name: self.array(index) for name, index in accessors.items()}
        if draco := extension(primitive, _DRACO):
            import DracoPy  # only here, so that the GPU kit can leave it out

            mesh = DracoPy.decode(self.view(draco["bufferView"]))
            for name, number in draco["attributes"].items():
                values = mesh.get_attribute_by_unique_id(number)["data"]
                attributes[name] = _normalised(values, self.header["accessors"][accessors[name]])
            return attributes, np.ravel(mesh.faces)
        if "indices" in primitive:
            return attributes, self.array(primitive["indices"]).ravel()
        return attributes, np.arange(len(attributes["POSITION"]))

    def _slice(self, view: JsonObject) -> bytes:
        if (index := view["buffer"]) not in self._buffers:
            uri = self.header["buffers"][index].get("uri")
            self._buffers[index] = (
                self._binary_chunk
                if uri is None
                else embedded(uri) or self.links.required(unquote(uri))
            )
        start, length = view.get("byteOffset", 0), view["byteLength"]
        if start + length > len(self._buffers[index]):
            raise InputError(f"buffer {index} is cut short")
        return self._buffers[index][start : start + length]

    def _stored(self, accessor: JsonObject) -> np.ndarray:
        """Decodes an accessor's values through trimesh, which leaves unchanged any attribute whose
        name starts with `_`."""
        _counted(accessor)
        view, data = {}, b""
        if "bufferView" in accessor:
            index, accessor = accessor["bufferView"], accessor | {"bufferView": 0}
            view, data = self.header["bufferViews"][index], self.view(index)
        corners = {"componentType": 5126, "count": 3, "type": "VEC3"}
        document = {
            "buffers": [{"uri": "data"}],
            "bufferViews": [view | {"buffer": 0, "byteOffset": 0, "byteLength": len(data)}],
            "accessors": [accessor, corners],
            "meshes": [{"primitives": [{"attributes": {"_wanted": 0, "POSITION": 1}}]}],
        }
        loaded = load_gltf(io.StringIO(json.dumps(document)), {"data": data}, skip_materials=True)
        (mesh,) = loaded["geometry"].values()
        return mesh["vertex_attributes"]["_wanted"]


def embedded(uri: str) -> bytes | None:
    """Returns the contents of a `data:` URI, or None for any other."""
    return urllib.request.urlopen(uri).read() if uri.startswith("data:") else None


def _counted(array: JsonObject) -> int:
    if array["count"] > _MOST_ELEMENTS:
        raise InputError(f"has an array of {array['count']:,}; the limit is {_MOST_ELEMENTS:,}")
    return array["count"]


def _normalised(values: np.ndarray, accessor: JsonObject) -> np.ndarray:
    if accessor.get("normalized") and values.dtype.kind in "iu":
        return np.maximum(values / np.iinfo(values.dtype).max, -1)
    return values


def _split_glb(data: bytes) -> tuple[bytes, bytes]:
    if len(data) < _GLB_START.size or not data.startswith(b"glTF"):
        raise InputError("is not a GLB")
    _, version, length, text_length, _ = _GLB_START.unpack_from(data)
    if version != 2:
        raise InputError(f"is glTF {version}; only 2 is read")
    if length > len(data):
        raise InputError(f"is cut short: {len(data)} of {length} bytes")
    end = _GLB_START.size + text_length
    return data[_GLB_START.size : end], data[end + _CHUNK_START : length]
