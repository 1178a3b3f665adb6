"""A glTF file's default scene, in the pose that a viewer shows before any animation plays."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.transform import Rotation

from vwjax.data.importing.gltf_file import GltfFile, extension
from vwjax.data.importing.gltf_materials import GltfMaterials
from vwjax.data.importing.parts import POSITION, MeshPart, check_face_count
from vwjax.utils.errors import InputError
from vwjax.utils.files import JsonObject

_TRIANGLES, _STRIP, _FAN = 4, 5, 6


def gltf_parts(file: GltfFile) -> list[MeshPart]:
    header, materials = file.header, GltfMaterials(file)
    matrices, parts, faces_so_far = _world_matrices(header), [], 0
    for index in _shown_nodes(header):
        node = header["nodes"][index]
        mesh = header["meshes"][node["mesh"]] if "mesh" in node else {"primitives": []}
        for primitive in mesh["primitives"]:
            mode = primitive.get("mode", _TRIANGLES)
            if mode < _TRIANGLES or "POSITION" not in primitive["attributes"]:
                continue  # points and lines have no surface
            attributes, indices = file.primitive(primitive)
            vertices, material = materials.paint(primitive.get("material"), attributes)
            weights = node.get("weights", mesh.get("weights", ()))
            for weight, target in zip(weights, primitive.get("targets", ()), strict=False):
                if weight and "POSITION" in target:
                    vertices[POSITION] += weight * file.array(target["POSITION"])
            if "skin" in node and "JOINTS_0" in attributes:
                skin = header["skins"][node["skin"]]
                vertices[POSITION] = _skinned(file, skin, matrices, attributes, vertices[POSITION])
                places = np.eye(4)[None]  # the joints place it, and its own node does not
            else:
                places = matrices[index] @ _instances(file, node)
            faces = _faces(indices.astype(int), mode)
            check_face_count(faces_so_far := faces_so_far + len(places) * len(faces))
            parts.append(MeshPart(_placed(vertices[faces], places), material))
    return parts


def _roots(header: JsonObject) -> list[int]:
    nodes = header.get("nodes", ())
    children = [child for node in nodes for child in node.get("children", ())]
    if len(set(children)) < len(children):
        raise InputError("has a node with two parents")
    return sorted(set(range(len(nodes))) - set(children))


def _shown_nodes(header: JsonObject) -> Iterator[int]:
    scenes = header.get("scenes") or [{"nodes": _roots(header)}]
    waiting, seen = list(scenes[header.get("scene", 0)].get("nodes", ()))[::-1], set()
    while waiting:
        node = header["nodes"][index := waiting.pop()]
        if index not in seen and extension(node, "KHR_node_visibility").get("visible", True):
            seen.add(index)
            waiting += node.get("children", [])[::-1]
            yield index


def _world_matrices(header: JsonObject) -> dict[int, np.ndarray]:
    """Returns each node's matrix [4, 4] in the scene."""
    matrices, waiting = {}, [(index, np.eye(4)) for index in _roots(header)]
    while waiting:
        index, parent = waiting.pop()
        node = header["nodes"][index]
        own = np.reshape(node["matrix"], (4, 4)).T if "matrix" in node else _matrices(node)[0]
        matrices[index] = parent @ own
        waiting += [(child, matrices[index]) for child in node.get("children", ())]
    return matrices


def _matrices(given: JsonObject) -> np.ndarray:
    """Returns matrices [N, 4, 4] from any of `translation`, `rotation` and `scale`, each of which
    has one value or N."""
    turn = Rotation.from_quat(np.array(given.get("rotation", (0, 0, 0, 1)), float, ndmin=2))
    scale, shift = (
        np.atleast_2d(given.get(key, [unit] * 3))
        for key, unit in (("scale", 1), ("translation", 0))
    )
    linear = turn.as_matrix() * scale[:, None, :]
    matrices = np.tile(np.eye(4), (max(len(linear), len(shift)), 1, 1))
    matrices[:, :3, :3], matrices[:, :3, 3] = linear, shift
    return matrices


def _instances(file: GltfFile, node: JsonObject) -> np.ndarray:
    accessors = extension(node, "EXT_mesh_gpu_instancing").get("attributes", {})
    return _matrices({name.lower(): file.array(index) for name, index in accessors.items()})


def _skinned(
    file: GltfFile,
    skin: JsonObject,
    matrices: dict[int, np.ndarray],
    attributes: dict[str, np.ndarray],
    positions: np.ndarray,
) -> np.ndarray:
    joints = np.stack([matrices[joint] for joint in skin["joints"]])
    if "inverseBindMatrices" in skin:
        joints = joints @ file.array(skin["inverseBindMatrices"])[: len(joints)].swapaxes(1, 2)
    blend, total = np.zeros((len(positions), 3, 4)), np.zeros(len(positions))
    for name in (name for name in attributes if name.startswith("JOINTS_")):
        weights = attributes[name.replace("JOINTS", "WEIGHTS")]
        for joint, weight in zip(attributes[name].T.astype(int), weights.T, strict=True):
            blend += weight[:, None, None] * joints[joint, :3]
            total += weight
    blend[total == 0], total[total == 0] = joints[0, :3], 1
    return (np.einsum("vij,vj->vi", blend[..., :3], positions) + blend[..., 3]) / total[:, None]


def _faces(indices: np.ndarray, mode: int) -> np.ndarray:
    """Returns the triangles [T, 3] of a list, strip or fan of indices."""
    if mode == _TRIANGLES:
        return indices[: len(indices) // 3 * 3].reshape(-1, 3)
    faces = np.stack([indices[:-2], indices[1:-1], indices[2:]], -1)
    if mode == _FAN:
        faces[:, 0] = indices[:1]
    else:
        faces[1::2] = faces[1::2, ::-1].copy()
    return faces


def _placed(corners: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Copies corners [T, 3, 9] to places [N, 4, 4], giving [N * T, 3, 9]. A mirrored copy's faces
    still point outward."""
    copies = np.tile(corners, (len(places), 1, 1, 1))
    turned = np.einsum("nij,tcj->ntci", places[:, :3, :3], corners[POSITION], optimize=True)
    copies[POSITION] = turned + places[:, None, None, :3, 3]
    is_mirrored = np.linalg.det(places) < 0
    copies[is_mirrored] = copies[is_mirrored][:, :, ::-1]
    return copies.reshape(-1, *corners.shape[1:])
