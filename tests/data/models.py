"""Small model files, written byte by byte so that they owe nothing to the reader's library."""

import io
import json
import struct

import numpy as np
from PIL import Image

# Red and green above, blue and yellow below.
QUARTERS = np.array([[[250, 0, 0], [0, 250, 0]], [[0, 0, 250], [250, 250, 0]]], np.uint8)
# It faces +z, which is glTF's front, and is 2 wide and 3 tall.
FLAG = np.array([[0, 0, 0], [2, 0, 0], [2, 3, 0], [0, 0, 0], [2, 3, 0], [0, 3, 0]], "f4")
FLAG_UV = (FLAG[:, :2] / (2, -3) + (0, 1)).astype("f4")
_TYPES = {"float32": 5126, "uint16": 5123, "int16": 5122, "uint8": 5121}
_SHAPES = {1: "SCALAR", 16: "MAT4"}


def png(texels=QUARTERS):
    Image.fromarray(texels).save(data := io.BytesIO(), "png")
    return data.getvalue()


def document(positions=FLAG, nodes=({"mesh": 0},), material=None, image=None, **attributes):
    """A glTF header, and its buffer."""
    arrays = {"POSITION": positions, **attributes}
    header = {"asset": {"version": "2.0"}, "scenes": [{"nodes": [0]}], "nodes": list(nodes)}
    primitive = {"attributes": {name: index for index, name in enumerate(arrays)}}
    chunks = [array.tobytes() for array in arrays.values()]
    if material:
        primitive["material"], header["materials"] = 0, [{"pbrMetallicRoughness": material}]
    if image:
        header["textures"] = [{"source": 0}]
        embedded = {"bufferView": len(chunks), "mimeType": "image/png"}
        header["images"] = [embedded if isinstance(image, bytes) else {"uri": image}]
        chunks += [image] * isinstance(image, bytes)
    starts = np.cumsum([0, *map(len, chunks)]).tolist()
    return header | {
        "meshes": [{"primitives": [primitive]}],
        "buffers": [{"byteLength": starts[-1]}],
        "bufferViews": [
            {"buffer": 0, "byteOffset": start, "byteLength": len(chunk)}
            for start, chunk in zip(starts, chunks, strict=False)
        ],
        "accessors": [
            {
                "bufferView": i,
                "componentType": _TYPES[a.dtype.name],
                "count": len(a),
                "type": _SHAPES.get(a.shape[1], f"VEC{a.shape[1]}"),
            }
            for i, a in enumerate(arrays.values())
        ],
    }, b"".join(chunks)


def flag(image=None, uv=FLAG_UV, **texture):
    material = {"baseColorTexture": {"index": 0, **texture}}
    return document(material=material, image=image or png(), TEXCOORD_0=uv)


def glb(header, buffer):
    text = json.dumps(header).encode()
    text, buffer = text + b" " * (-len(text) % 4), buffer + b"\0" * (-len(buffer) % 4)
    chunks = (
        struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(buffer), b"BIN\0")
    )
    return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks) + len(buffer)) + chunks + buffer
