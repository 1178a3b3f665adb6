"""An OBJ file and its materials, through tinyobjloader."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mapbox_earcut
import numpy as np
import tinyobjloader
from PIL import Image

from vwjax.data.importing.links import Links, read_bytes
from vwjax.data.importing.parts import (
    Material,
    MeshPart,
    Wrap,
    check_face_count,
    corners_of,
    has_clear_texels,
    read_image,
)
from vwjax.utils.errors import InputError

_UNPAINTED = 0.78
_NUMBER = r"[ \t]+([-+]?[\d.]+(?:e[-+]?\d+)?)(?=\s)"


@dataclass(frozen=True)
class _Definition:
    """A material's lines, for what tinyobjloader reads and does not hand to Python."""

    file: Path
    text: str

    def has(self, pattern: str) -> bool:
        return bool(re.search(f"^{pattern}", self.text, re.MULTILINE))

    def texture_file(self, key: str) -> str:
        """Returns the name of a texture's file. It is read here, since tinyobjloader takes the name
        for a number after an option that has fewer than three."""
        options = r"(?:[ \t]+-[a-z]+(?:[ \t]+(?:[-+.\de]+|on|off|[rgbmlz])(?=[ \t]))+)*"
        found = re.search(rf"^{key}{options}[ \t]+(.+)", self.text, re.MULTILINE | re.IGNORECASE)
        return found[1] if found else ""

    def texture_option(self, flag: str, default: float) -> np.ndarray:
        """Returns a texture option's values along u and v."""
        found = re.search(rf"^map_Kd.*\s{flag}{_NUMBER}(?:{_NUMBER})?", self.text, re.MULTILINE)
        return np.array([float(n or default) for n in (found.groups() if found else (None, None))])


def obj_parts(data: bytes, links: Links) -> list[MeshPart]:
    text = _lines_of(data)
    named = _definitions(text, links)
    definitions, names = list(named.values()), {name: at for at, name in enumerate(named)}
    # tinyobjloader ends a name at its first space, so materials go by number.
    text = re.sub(r"(?m)^usemtl[ \t]+(.*)", lambda line: f"usemtl {names.get(line[1])}", text)
    library = "".join(f"newmtl {at}\n{each.text}" for at, each in enumerate(definitions))
    reader, config = tinyobjloader.ObjReader(), tinyobjloader.ObjReaderConfig()
    config.triangulate = False  # it would fill the notch of a concave quadrilateral
    if not reader.ParseFromString(text, library, config):
        raise InputError(f"is damaged: {' '.join(reader.Error().split())}")
    meshes, arrays = [shape.mesh for shape in reader.GetShapes()], reader.GetAttrib()
    if not meshes:
        return []
    sides, numbers, vertex, uv_index = (
        np.concatenate([np.array(column(mesh), int) for mesh in meshes])
        for column in (
            lambda mesh: mesh.num_face_vertices,
            lambda mesh: mesh.material_ids,
            lambda mesh: mesh.vertex_indices(),
            lambda mesh: mesh.texcoord_indices(),
        )
    )
    check_face_count(int((sides - 2).sum()))
    positions, colours = (np.reshape(x, (-1, 3))[vertex] for x in (arrays.vertices, arrays.colors))
    uv = np.reshape([*arrays.texcoords, 0, 0], (-1, 2))[uv_index]  # a corner with none has -1
    faces, polygons = _triangulated(positions, sides)

    parts, materials = [], reader.GetMaterials()
    for number in np.unique(numbers[polygons]):
        chosen = faces[numbers[polygons] == number]
        is_painted = (colours[chosen] != 1).any()
        colour = colours[chosen] / (255 if colours.max() > 2 else 1)
        material, alpha, own_uv = Material(), 1.0, uv[chosen]
        if number >= 0:
            read, definition = materials[number], definitions[number]
            material, alpha = _material(read, definition, links), read.dissolve
            own_uv = own_uv * definition.texture_option("-s", 1)
            own_uv += definition.texture_option("-o", 0)
        if material.image and definition.texture_file("map_Kd"):
            colour = 1
        elif not is_painted:
            colour = read.diffuse if number >= 0 and definition.has("Kd") else _UNPAINTED
        corners = corners_of(positions[chosen], own_uv * (1, -1) + (0, 1), colour, alpha)
        parts.append(MeshPart(corners, material))
    return parts


def _lines_of(data: bytes) -> str:
    """Decodes a file, and removes indents, comments and line continuations. Names may be in any
    encoding."""
    lines = (line.strip() for line in data.decode("utf-8-sig", "replace").splitlines())
    text = re.sub(r"\\\n", " ", "\n".join(lines) + "\n")
    return re.sub(r"(?m)(^|[ \t]+)#([ \t].*)?$", "", text)


def _definitions(text: str, links: Links) -> dict[str, _Definition]:
    """Returns the materials of every MTL file that the model lists, by name."""
    definitions: dict[str, _Definition] = {}
    for line in dict.fromkeys(re.findall(r"(?m)^mtllib[ \t]+(.+)", text)):
        # A line lists several files, unless it is one name that has spaces.
        is_one = links.find(line) or not all(n.endswith(".mtl") for n in line.lower().split())
        for path in filter(None, map(links.optional, [line] if is_one else line.split())):
            for block in re.split(r"(?m)^(?=newmtl[ \t])", _lines_of(read_bytes(path)))[1:]:
                name, _, lines = block.removeprefix("newmtl").partition("\n")
                definitions.setdefault(name.strip(), _Definition(path, lines))
    return definitions


def _material(read: Any, definition: _Definition, links: Links) -> Material:
    def image_of(key: str) -> Image.Image | None:
        name = definition.texture_file(key)
        path = links.texture(name, definition.file) if name else None
        return read_image(read_bytes(path), links) if path else None

    image, mask = image_of("map_Kd"), image_of("map_d")
    if image:
        image = image.convert("RGB").convert("RGBA")  # only `map_d` makes it clear
    if mask:
        alpha = mask.getchannel("A") if has_clear_texels(mask) else mask.convert("L")
        image = image or Image.new("RGBA", mask.size, "white")
        image.putalpha(alpha.resize(image.size))
    wrap: Wrap = "clamp" if definition.has(r"map_Kd.*\s-clamp\s+on\s") else "repeat"
    is_blended = bool(mask) or read.dissolve < 1
    return Material(image, (wrap, wrap), 0.5 * is_blended, is_blended)


def _triangulated(positions: np.ndarray, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Takes every polygon's corners in turn [C, 3] and each polygon's number of corners [P].
    Returns triangles as indices of corners [T, 3], and the polygon of each [T]."""
    starts, faces, polygons = np.cumsum(sides) - sides, [np.zeros((0, 3), int)], [np.zeros(0, int)]
    for count in np.unique(sides[sides >= 3]):
        (chosen,) = np.nonzero(sides == count)
        rings = positions[starts[chosen, None] + np.arange(count)]
        rings = rings - rings[:, :1]
        fans = np.cross(rings[:, 1:-1], rings[:, 2:])
        normals = fans.sum(1)
        is_fan = (np.einsum("pfk,pk->pf", fans, normals) >= 0).all(1)  # no triangle folds back
        fan = np.stack([np.zeros(count - 2, int), np.arange(1, count - 1), np.arange(2, count)], -1)
        faces.append((starts[chosen[is_fan], None, None] + fan).reshape(-1, 3))
        polygons.append(chosen[is_fan].repeat(count - 2))
        for at in np.flatnonzero(~is_fan):
            ears = _ears(rings[at], normals[at])
            faces.append(starts[chosen[at]] + ears)
            polygons.append(np.full(len(ears), chosen[at]))
    return np.concatenate(faces), np.concatenate(polygons)


def _ears(ring: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Cuts a concave polygon [C, 3] into triangles [T, 3] that face the way that it does."""
    flat = np.ascontiguousarray(np.delete(ring, np.abs(normal).argmax(), axis=1))
    ears = mapbox_earcut.triangulate_float64(flat, np.array([len(ring)], np.uint32))
    ears = ears.reshape(-1, 3).astype(int)
    first, second, third = ring[ears].swapaxes(0, 1)
    is_backward = np.cross(second - first, third - first) @ normal < 0
    return np.where(is_backward[:, None], ears[:, ::-1], ears)
