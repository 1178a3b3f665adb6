"""Writes a world as binary glTF: one mesh for each asset, and one node for each object.

glTF is right-handed with y up. Swapping the world's y and z gives both, so a picture from the
front camera is the same in either.
"""

import colorsys
import io
import json
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
import trimesh
from PIL import Image
from scipy.spatial.transform import Rotation

from vwjax.data.case import Case
from vwjax.render.meshes import NO_TEXTURE, Mesh, Surface, fit_to_unit_box
from vwjax.render.scene import GROUND, GROUND_Z
from vwjax.sim.world import World, drawn_assets
from vwjax.utils.files import JsonObject

SWAP = [0, 2, 1]
_FLOAT, _UNSIGNED_INT, _VERTICES, _INDICES = 5126, 5125, 34962, 34963
_GOLDEN_TURN = 0.381966

_FLAT_SCALE = 1e-3  # along a side of no length, since importers invert a node's matrix


class _Document:
    def __init__(self) -> None:
        self.lists: dict[str, list[object]] = {}
        self._binary = bytearray()
        self._textures: dict[bytes, int] = {}

    def add(self, kind: str, **entry: object) -> int:
        self.lists.setdefault(kind, []).append(entry)
        return len(self.lists[kind]) - 1

    def mesh(self, name: str, mesh: Mesh) -> int:
        surface, primitives = mesh.levels[0], []
        for texture in np.unique(surface.texture).tolist():
            faces = np.s_[surface.texture == texture, ::-1]  # a mirror turns them inside out
            columns = {
                "POSITION": surface.triangles[faces][..., SWAP],
                "COLOR_0": linear_colour(surface.colours[faces] / 255),
            }
            paint: JsonObject = {"metallicFactor": 0}
            if texture != NO_TEXTURE:
                columns["TEXCOORD_0"] = surface.uv[faces]
                paint["baseColorTexture"] = {"index": self._texture(mesh.textures[texture])}
            material = self.add(
                "materials", pbrMetallicRoughness=paint, doubleSided=not surface.closed
            )
            primitives.append(self._primitive(columns) | {"material": material})
        return self.add("meshes", name=name, primitives=primitives)

    def _primitive(self, columns: dict[str, np.ndarray]) -> JsonObject:
        """Adds a primitive whose columns are each [T, 3 corners, n]. With no normals, a viewer
        shades faces flat."""
        corners = np.concatenate(list(columns.values()), axis=-1).astype("<f4")
        vertices, indices = np.unique(
            corners.reshape(-1, corners.shape[-1]), axis=0, return_inverse=True
        )
        ends = np.cumsum([column.shape[-1] for column in columns.values()])
        attributes = {
            name: self.add(
                "accessors",
                bufferView=self._view(part.tobytes(), target=_VERTICES),
                componentType=_FLOAT,
                count=len(part),
                type=f"VEC{part.shape[1]}",
                min=part.min(0).tolist(),
                max=part.max(0).tolist(),
            )
            for name, part in zip(columns, np.split(vertices, ends[:-1], axis=1), strict=True)
        }
        view = self._view(indices.astype("<u4").tobytes(), target=_INDICES)
        listed = {"componentType": _UNSIGNED_INT, "count": indices.size, "type": "SCALAR"}
        return {
            "attributes": attributes,
            "indices": self.add("accessors", bufferView=view, **listed),
        }

    def _texture(self, pixels: np.ndarray) -> int:
        Image.fromarray(pixels).save(file := io.BytesIO(), "png")
        if (png := file.getvalue()) not in self._textures:
            image = self.add("images", bufferView=self._view(png), mimeType="image/png")
            self._textures[png] = self.add("textures", source=image)
        return self._textures[png]

    def _view(self, data: bytes, **target: int) -> int:
        start = len(self._binary)
        self._binary += data + bytes(-len(data) % 4)
        return self.add("bufferViews", buffer=0, byteOffset=start, byteLength=len(data), **target)

    def packed(self) -> bytes:
        nodes = list(range(len(self.lists.get("nodes", ()))))
        header = {"asset": {"version": "2.0", "generator": "vwjax"}, "scene": 0, **self.lists}
        header["scenes"] = [{"nodes": nodes} if nodes else {}]
        if self._binary:
            header["buffers"] = [{"byteLength": len(self._binary)}]
        text = json.dumps(header).encode()
        chunks = {b"JSON": text + b" " * (-len(text) % 4), b"BIN\0": bytes(self._binary)}
        body = b"".join(struct.pack("<I", len(c)) + kind + c for kind, c in chunks.items() if c)
        return b"glTF" + struct.pack("<II", 2, 12 + len(body)) + body


def world_glb(case: Case) -> bytes:
    """Returns a GLB file of a case's world, with its scatters' instances, and its ground if the map
    has a size."""
    document, meshes = _Document(), dict[int, int]()
    world: Any = case.drawn(case.world)
    keys, turns = mesh_keys(case, world), quaternions(world.rotation, np.eye(3)[SWAP])
    for slot in np.flatnonzero(world.active & (world.scatter == 0)).tolist():
        if (key := int(keys[slot])) not in meshes:
            meshes[key] = document.mesh(*mesh_of(case, key))
        document.add(
            "nodes",
            name=f"{case.catalog.name(int(world.name[slot]))} {world.instance_id[slot]}",
            mesh=meshes[key],
            translation=world.position[slot, SWAP].tolist(),
            rotation=turns[slot].tolist(),
            scale=[length or _FLAT_SCALE for length in world.size[slot, SWAP].tolist()],
        )
    if np.isfinite(world.bounds[:, :2]).all():
        (x0, y0), (x1, y1) = world.bounds[:, :2]
        corners = np.array([(*at, GROUND_Z) for at in ((x0, y0), (x1, y0), (x1, y1), (x0, y1))])
        ground = _plain(corners[[[0, 1, 2], [0, 2, 3]]], GROUND)
        document.add("nodes", name="ground", mesh=document.mesh("ground", ground))
    return document.packed()


def mesh_glb(name: str, mesh: Mesh) -> bytes:
    document = _Document()
    document.add("nodes", mesh=document.mesh(name, mesh))
    return document.packed()


def mesh_keys(case: Case, world: World) -> np.ndarray:
    """Returns a key [N] for each object's mesh: its asset's number, or for a stand-in box, -1 minus
    its name's number."""
    return np.where(case.library.lacks_mesh(world), -1 - world.name, drawn_assets(world))


def mesh_of(case: Case, key: int) -> tuple[str, Mesh]:
    if key >= 0:
        asset: Any = case.library.assets[key]
        return asset.name, asset.read_mesh()
    colour = 255 * np.array(colorsys.hsv_to_rgb(key * _GOLDEN_TURN % 1, 0.4, 0.85))
    box = fit_to_unit_box(trimesh.creation.box().triangles)
    return case.catalog.name(-1 - key), _plain(box, colour)


def quaternions(degrees: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """Converts Euler angles [N, 3] to quaternions x, y, z, w in another frame, which may be
    mirrored."""
    if not len(degrees):
        return np.zeros((0, 4))
    matrices = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    return Rotation.from_matrix(frame @ matrices @ frame.T).as_quat()


def _plain(triangles: np.ndarray, colour: Sequence[float] | np.ndarray) -> Mesh:
    return Mesh((Surface.plain(triangles, np.tile(colour, (len(triangles), 1))),))


def linear_colour(srgb: np.ndarray) -> np.ndarray:
    return np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4).clip(0, 1)
