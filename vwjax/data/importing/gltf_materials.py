"""The colour and alpha that a glTF viewer gives each corner of a primitive."""

from urllib.parse import unquote

import numpy as np
from PIL import Image

from vwjax.data.importing.gltf_file import GltfFile, embedded, extension
from vwjax.data.importing.links import read_bytes
from vwjax.data.importing.parts import Material, Wrap, corners_of, has_clear_texels, read_image
from vwjax.utils.files import JsonObject

_WRAPS: dict[int, Wrap] = {33071: "clamp", 33648: "mirror", 10497: "repeat"}
_WHITE = (1, 1, 1, 1)


class GltfMaterials:
    def __init__(self, file: GltfFile) -> None:
        self._file = file
        self._images: dict[int, Image.Image | None] = {}
        self._materials: dict[int | None, Material] = {}

    def paint(
        self, index: int | None, attributes: dict[str, np.ndarray]
    ) -> tuple[np.ndarray, Material]:
        """Returns the corners [V, 9] of a primitive's vertices, and its material."""
        written = {} if index is None else self._file.header["materials"][index]
        factor, texture = _colour_of(written)
        if index not in self._materials:
            self._materials[index] = self._material(written, texture)
        material = self._materials[index]
        painted = np.asarray(attributes.get("COLOR_0", np.ones((1, 3))))
        painted = painted / (np.iinfo(painted.dtype).max if painted.dtype.kind == "u" else 1)
        alpha = factor[3] * (painted[:, 3] if painted.shape[1] == 4 else 1)
        if written.get("alphaMode", "OPAQUE") == "OPAQUE":
            alpha = 1
        transform = extension(texture, "KHR_texture_transform")
        uv = attributes.get(f"TEXCOORD_{transform.get('texCoord', texture.get('texCoord', 0))}")
        uv = _transformed(np.zeros(2) if uv is None else uv, transform)
        colours = _to_srgb(painted[:, :3] * factor[:3])
        alpha = alpha * (1 - _transmission(written))
        return corners_of(attributes["POSITION"], uv, colours, alpha), material

    def _material(self, written: JsonObject, texture: JsonObject) -> Material:
        header, mode = self._file.header, written.get("alphaMode", "OPAQUE")
        image, sampler = None, JsonObject()
        if texture:
            entry = header["textures"][texture["index"]]
            sampler = header["samplers"][entry["sampler"]] if "sampler" in entry else {}
            sources = (entry, *(extension(entry, f"EXT_texture_{x}") for x in ("webp", "avif")))
            image = next((self._image(x["source"]) for x in sources if "source" in x), None)
        if image and mode == "OPAQUE" and has_clear_texels(image):
            image = image.convert("RGB").convert("RGBA")
        is_blended = mode == "BLEND" or _transmission(written) > 0
        cutoff = written.get("alphaCutoff", 0.5) if mode == "MASK" else 0.5 * is_blended
        along_u, along_v = (_WRAPS[sampler.get(key, 10497)] for key in ("wrapS", "wrapT"))
        return Material(image, (along_u, along_v), cutoff, is_blended)

    def _image(self, index: int) -> Image.Image | None:
        if index not in self._images:
            entry, links = self._file.header["images"][index], self._file.links
            data: bytes | None
            if "bufferView" in entry:
                data = self._file.view(entry["bufferView"])
            elif not (data := embedded(entry["uri"])):
                path = links.texture(unquote(entry["uri"]))
                data = read_bytes(path) if path else None
            self._images[index] = None if data is None else read_image(data, links)
        return self._images[index]


def _colour_of(material: JsonObject) -> tuple[np.ndarray, JsonObject]:
    """Returns a material's linear RGBA factor, and its reference to a texture."""
    if glossy := extension(material, "KHR_materials_pbrSpecularGlossiness"):
        factor, texture = glossy.get("diffuseFactor", _WHITE), glossy.get("diffuseTexture", {})
    else:
        base = material.get("pbrMetallicRoughness", {})
        factor, texture = base.get("baseColorFactor", _WHITE), base.get("baseColorTexture", {})
    # Scans and unlit models are often black, and shine with their own colours.
    if not any(factor[:3]) and any(glow := material.get("emissiveFactor", ())):
        factor, texture = (*glow, factor[3]), material.get("emissiveTexture", {})
    return np.array(factor, float), texture


def _transmission(material: JsonObject) -> float:
    """Returns how clear a material is. If a texture says which parts are clear, the surface is kept
    whole."""
    glass = extension(material, "KHR_materials_transmission")
    return 0 if "transmissionTexture" in glass else glass.get("transmissionFactor", 0)


def _transformed(uv: np.ndarray, transform: JsonObject) -> np.ndarray:
    cos, sin = np.cos(transform.get("rotation", 0)), np.sin(transform.get("rotation", 0))
    scaled = uv * np.array(transform.get("scale", 1), float)
    return scaled @ np.array([[cos, -sin], [sin, cos]]) + transform.get("offset", 0)


def _to_srgb(linear: np.ndarray) -> np.ndarray:
    linear = np.clip(linear, 0, 1)
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
