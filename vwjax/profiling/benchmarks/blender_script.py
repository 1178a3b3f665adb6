"""Run by `blender.py` in a Python that has `bpy`: draws FOLDER/scene.npz and times the renders."""

import sys
import time
from pathlib import Path

import bpy
import numpy as np
from mathutils import Matrix

MIRROR = np.diag([1.0, -1.0, 1.0, 1.0])  # Blender's frame is right-handed
SAMPLES = 8
SKY_COLOUR, SKY_STRENGTH = (0.6, 0.7, 0.9, 1), 1.2
# Strength, colour, and the angle and rotation in degrees, of the released sun and fill.
SUNS = ((3.0, (1, 0.95, 0.85), 5, (55, 0, 45)), (0.8, (0.7, 0.85, 1), 30, (30, 0, 225)))


def linear(srgb: np.ndarray) -> np.ndarray:
    """Converts sRGB colours to linear RGBA, with an alpha of 1."""
    return np.concatenate([srgb**2.2, np.ones_like(srgb[..., :1])], axis=-1)


def place(data: bpy.types.ID, matrix: np.ndarray) -> bpy.types.Object:
    placed = bpy.data.objects.new("placed", data)
    placed.matrix_world = Matrix(matrix.tolist())
    bpy.context.scene.collection.objects.link(placed)
    return placed


def painted_mesh(
    corners: np.ndarray, colours: np.ndarray, material: bpy.types.Material
) -> bpy.types.Mesh:
    mesh = bpy.data.meshes.new("mesh")
    faces = np.arange(corners.size // 3).reshape(corners.shape[:2])
    mesh.from_pydata(corners.reshape(-1, 3).tolist(), [], faces.tolist())
    mesh.attributes.new("paint", "FLOAT_COLOR", "FACE").data.foreach_set(
        "color", linear(colours).ravel()
    )
    mesh.materials.append(material)
    return mesh


def build(given: dict[str, np.ndarray]) -> None:
    material = bpy.data.materials.new("paint")
    material.use_nodes = True
    nodes = material.node_tree.nodes
    paint = nodes.new("ShaderNodeAttribute")
    paint.attribute_name = "paint"
    material.node_tree.links.new(
        paint.outputs["Color"], nodes["Principled BSDF"].inputs["Base Color"]
    )

    meshes = {}
    for (first, count, *_), model in zip(given["parts"], given["model"], strict=True):
        if count and first not in meshes:
            faces = np.s_[first : first + count]
            meshes[first] = painted_mesh(given["corners"][faces], given["colours"][faces], material)
        if count:
            place(meshes[first], MIRROR @ np.vstack([model, (0, 0, 0, 1)]))
    square = np.array([[[0, 0, 1], [1, 0, 1], [1, 1, 1], [0, 1, 1]]]) * given["ground"]
    place(painted_mesh(square, given["ground_colour"], material), MIRROR)

    for strength, colour, angle, rotation in SUNS:
        sun = bpy.data.lights.new("sun", "SUN")
        sun.energy, sun.color, sun.angle = strength, colour, np.radians(angle)
        place(sun, np.eye(4)).rotation_euler = np.radians(rotation).tolist()
    world = bpy.context.scene.world = bpy.data.worlds.new("sky")
    world.use_nodes = True
    world.node_tree.nodes["Background"].inputs["Color"].default_value = SKY_COLOUR
    world.node_tree.nodes["Background"].inputs["Strength"].default_value = SKY_STRENGTH


def main(folder: Path) -> None:
    given = dict(np.load(folder / "scene.npz"))
    bpy.ops.wm.read_factory_settings(use_empty=True)
    build(given)
    scene = bpy.context.scene
    scene.render.engine, scene.cycles.samples, scene.cycles.use_denoising = "CYCLES", SAMPLES, True
    scene.render.resolution_x, scene.render.resolution_y = given["size"].tolist()
    scene.render.threads_mode, scene.render.threads = "FIXED", int(given["threads"])
    camera = bpy.data.cameras.new("camera")
    camera.lens, camera.clip_end = float(given["lens"]), 5000

    seconds = 0.0
    for index, view in enumerate(given["view"]):
        # Blender's camera has y up, and looks along -z.
        to_world = np.linalg.inv(np.vstack([view, (0, 0, 0, 1)])) @ np.diag([1, -1, -1, 1])
        scene.camera = place(camera, MIRROR @ to_world)
        start = time.perf_counter()
        bpy.ops.render.render()
        seconds += time.perf_counter() - start
        bpy.data.images["Render Result"].save_render(str(folder / f"{index}.png"))
    (folder / "seconds").write_text(str(seconds))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
