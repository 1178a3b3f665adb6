"""The same pictures from Mesa's software OpenGL, instanced and indexed, as a baseline.

Matrices, buffers and textures are made before timing starts. Pixels are read as RGBA, which is
Mesa's fastest format, into memory that is reused.
"""

import os
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from vwjax.native import usable_cores
from vwjax.render.meshes import MeshTable, unpack
from vwjax.render.scene import CASTS, GROUND, GROUND_Z, NEAR, SHADOW, SKY, Scene
from vwjax.utils.files import JsonObject

_FAR = 5000.0
_SHADOW_DEPTH = 0.999999  # behind any ground, and before the sky
_LIT_VERTEX = """#version 330
uniform mat4 to_clip; uniform vec3 sky, sun, eye; uniform float ambient;
in vec3 position, normal, colour; in vec2 uv;
in mat3x4 model; in mat3 normal_matrix;
out vec3 lit; out vec2 at;
void main() {
  vec3 world = vec4(position, 1) * model, facing = normalize(normal_matrix * normal);
  facing *= sign(dot(facing, eye - world));
  lit = colour * (ambient + dot(facing, sky) + max(dot(facing, sun), 0));
  at = uv;
  gl_Position = to_clip * vec4(world, 1);
}"""
_PLAIN_FRAGMENT = """#version 330
in vec3 lit; out vec4 pixel;
void main() { pixel = vec4(lit, 1); }"""
_TEXTURED_FRAGMENT = """#version 330
uniform sampler2D image; in vec3 lit; in vec2 at; out vec4 pixel;
void main() { pixel = vec4(lit * texture(image, at).rgb, 1); }"""
_FLAT_VERTEX = """#version 330
uniform mat4 to_clip; in vec3 position; in mat3x4 model;
void main() { gl_Position = to_clip * vec4(vec4(position, 1) * model, 1); }"""
_FLAT_FRAGMENT = """#version 330
uniform vec3 colour; out vec4 pixel;
void main() { pixel = vec4(colour, 1); }"""
_UNIT_SQUARE = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 0, 0], [1, 1, 0], [0, 1, 0]], "f4")


class NoOpenGlError(Exception):
    pass


def open_context() -> Any:
    os.environ.update(LIBGL_ALWAYS_SOFTWARE="1", LP_NUM_THREADS=str(usable_cores()))
    try:
        import moderngl

        context = moderngl.create_standalone_context(backend="egl")  # type: ignore[arg-type]
    except Exception as error:  # glcontext raises nothing more specific
        raise NoOpenGlError(str(error)) from None
    if "llvmpipe" not in context.info["GL_RENDERER"]:
        raise NoOpenGlError(f"OpenGL is {context.info['GL_RENDERER']}")
    return context


@dataclass(frozen=True)
class _Draw:
    array: Any
    instances: int
    closed: bool
    texture: Any = None


class Llvmpipe:
    def __init__(
        self, context: Any, scenes: Scene, bounds: Any, meshes: MeshTable, size: tuple[int, int]
    ) -> None:
        self._gl, self._size = context, size
        self._scenes, self._meshes = jax.device_get((scenes, meshes))
        self._flat = context.program(_FLAT_VERTEX, _FLAT_FRAGMENT)
        self._lit = [context.program(_LIT_VERTEX, f) for f in (_PLAIN_FRAGMENT, _TEXTURED_FRAGMENT)]
        self._target = context.simple_framebuffer(size)
        self._textures: dict[int, Any] = {}
        self._worlds = [self._prepare(index, box) for index, box in enumerate(bounds)]
        self._pixels = np.zeros((*scenes.view.shape[:2], size[1], size[0], 4), np.uint8)

    def draw(self) -> np.ndarray:
        """Draws every view, as [B, V, H, W, 3]."""
        self._target.use()
        for (ground, shadows, objects, views), images in zip(
            self._worlds, self._pixels, strict=True
        ):
            for (to_clip, shadow_to_clip, lights), image in zip(views, images, strict=True):
                self._target.clear(*np.divide(SKY, 255), 1.0)
                self._flat["to_clip"].write(to_clip)
                self._flat["colour"].value = tuple(np.divide(GROUND, 255))
                self._run([ground], depth_test="<")
                self._flat["to_clip"].write(shadow_to_clip)
                self._flat["colour"].value = tuple(np.divide(SHADOW, 255))
                self._target.depth_mask = False
                self._run(shadows, depth_test=">")
                self._target.depth_mask = True
                for program in self._lit:
                    program["to_clip"].write(to_clip)
                    for name, value in lights.items():
                        program[name].value = value
                self._run(objects, depth_test="<")
                self._target.read_into(image, components=4)
        return self._pixels[..., :3]

    def _run(self, draws: list[_Draw], depth_test: str) -> None:
        self._gl.depth_func = depth_test
        for draw in draws:
            self._gl.enable_only(self._gl.DEPTH_TEST | self._gl.CULL_FACE * draw.closed)
            if draw.texture:
                draw.texture.use()
            draw.array.render(instances=draw.instances)

    def _prepare(self, index: int, bounds: np.ndarray) -> tuple[Any, ...]:
        parts, models = self._scenes.parts[index], self._scenes.model[index]
        shadows, objects = [], []
        for first, count, closed, shadow in np.unique(parts[parts[:, 1] > 0], axis=0).tolist():
            placed = models[(parts == (first, count, closed, shadow)).all(-1)]
            faces = np.arange(first, first + count)
            corners = np.moveaxis(self._meshes.corners[..., faces], -1, 0)
            if shadow == CASTS:
                shadows.append(self._flat_draw(corners, placed, bool(closed)))
            for texture in np.unique(self._meshes.texture[faces]).tolist():
                chosen = self._meshes.texture[faces] == texture
                objects.append(
                    self._lit_draw(faces[chosen], corners[chosen], placed, texture, closed)
                )
        objects.sort(key=lambda draw: draw.closed)
        ground = np.column_stack([np.diag([*bounds[1, :2], 1]), (0, 0, GROUND_Z)])
        views = [self._view(index, view) for view in range(self._scenes.view.shape[1])]
        return self._flat_draw(_UNIT_SQUARE, ground[None], False), shadows, objects, views

    def _view(self, index: int, view: int) -> tuple[bytes, bytes, JsonObject]:
        scale_x, scale_y = 2 * self._scenes.focal[index] / np.array(self._size)
        depth = [0, 0, (_FAR + NEAR) / (_FAR - NEAR), -2 * _FAR * NEAR / (_FAR - NEAR)]
        projection = np.array([[scale_x, 0, 0, 0], [0, scale_y, 0, 0], depth, [0, 0, 1, 0]])
        camera, pressed = (np.vstack([m, (0, 0, 0, 1)]) for m in self._scenes.view[index, view])
        shadow = projection @ pressed
        shadow[2] = _SHADOW_DEPTH * shadow[3]
        sky, sun = self._scenes.lights[index, view] @ camera[:3, :3]
        lights = {"sky": sky, "sun": sun, "eye": np.linalg.inv(camera)[:3, 3]}
        uniforms = {name: tuple(value) for name, value in lights.items()}
        matrices = [m.T.astype("f4").tobytes() for m in (projection @ camera, shadow)]
        return matrices[0], matrices[1], {**uniforms, "ambient": self._scenes.ambient[index]}

    def _flat_draw(self, corners: np.ndarray, models: np.ndarray, closed: bool) -> _Draw:
        layouts = (("3f", "position"), ("12f/i", "model"))
        return _Draw(self._array(self._flat, corners, models, *layouts), len(models), closed)

    def _lit_draw(
        self, faces: np.ndarray, corners: np.ndarray, models: np.ndarray, texture: int, closed: int
    ) -> _Draw:
        normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        normals = (normals / (np.linalg.norm(normals, axis=-1, keepdims=True) + 1e-20)).round(3)
        columns = [
            corners,
            normals[:, None].repeat(3, 1),
            unpack(self._meshes.colours[:, faces].T) / 255,
        ]
        layout: tuple[str, ...] = ("3f 3f 3f", "position", "normal", "colour")
        if texture >= 0:
            columns.append(np.moveaxis(self._meshes.uv[..., faces], -1, 0))
            layout = ("3f 3f 3f 2f", *layout[1:], "uv")
        axes = models[..., :3].mT
        cofactors = np.cross(np.roll(axes, -1, axis=1), np.roll(axes, -2, axis=1))
        instances = np.hstack([models.reshape(-1, 12), cofactors.reshape(-1, 9)])
        per_instance = ("12f 9f/i", "model", "normal_matrix")
        vertices = np.concatenate(columns, axis=-1)
        array = self._array(self._lit[texture >= 0], vertices, instances, layout, per_instance)
        return _Draw(
            array, len(models), bool(closed), self._texture(texture) if texture >= 0 else None
        )

    def _array(
        self, program: Any, corners: np.ndarray, instances: np.ndarray, *layouts: tuple[str, ...]
    ) -> Any:
        rows = corners.reshape(-1, corners.shape[-1]) + 0.0
        vertices, indices = np.unique(rows, axis=0, return_inverse=True)
        buffers = [self._gl.buffer(each.astype("f4").tobytes()) for each in (vertices, instances)]
        content = [(buffer, *layout) for buffer, layout in zip(buffers, layouts, strict=True)]
        return self._gl.vertex_array(
            program, content, self._gl.buffer(indices.astype("i4").tobytes())
        )

    def _texture(self, number: int) -> Any:
        if number not in self._textures:
            first, width, height = self._meshes.textures[number].tolist()
            texels = self._meshes.texels[first : first + width * height].tobytes()
            self._textures[number] = self._gl.texture((width, height), 4, texels)
            self._textures[number].filter = (self._gl.NEAREST, self._gl.NEAREST)
        return self._textures[number]
