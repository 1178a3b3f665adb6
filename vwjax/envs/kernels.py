"""The verifier and the rasteriser as functions of one world.

Their C++ kernels take whole batches, and `vmap` would call them once for each world. So each
function here has a batching rule that folds every mapped axis into the kernel's own.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from vwjax.data.library import Library
from vwjax.data.traits import traits_of
from vwjax.native.batching import for_one
from vwjax.render import draw, native_call
from vwjax.render.backends import jittable_backend
from vwjax.render.cameras import Cameras
from vwjax.render.look import Look
from vwjax.render.meshes import MeshTable
from vwjax.render.scene import scenes_of
from vwjax.sim.shapes import ShapeTable
from vwjax.sim.world import World
from vwjax.verifier.criteria import Criteria
from vwjax.verifier.matching import Hidden, match_hidden, match_reward
from vwjax.verifier.rules import StrictRules
from vwjax.verifier.shape_tables import without_shapes
from vwjax.verifier.siting import real_clashes
from vwjax.verifier.traits import Traits
from vwjax.verifier.verdict import Height, Verdict
from vwjax.verifier.verify import Backend, resolve_backend, verify_on_device


def verifier(
    shapes: ShapeTable, rules: StrictRules, backend: Backend
) -> Callable[[World, World, Criteria], Verdict]:
    chosen = resolve_backend(backend)
    return for_one(lambda shapes, *batch: verify_on_device(*batch, shapes, rules, chosen), shapes)


def f_score(
    library: Library, rules: StrictRules
) -> Callable[[World, World, Verdict, Hidden], jax.Array]:
    """Returns a reconstruction's reward, as a function of its two worlds, its verdict and the
    hidden objects. The matching loops over a batch, and so skips the search where it can."""

    def of_a_batch(
        traits: Traits, initial: World, final: World, verdict: Verdict, hidden: Hidden
    ) -> Any:
        initial, final = without_shapes(initial, final)
        at_fault = real_clashes(final, traits, verdict.colliding) | (
            verdict.height == Height.FLAGGED
        )
        counts: Any = match_hidden(initial, final, at_fault, hidden, traits, rules)[0]
        return match_reward(counts)

    return for_one(of_a_batch, jax.tree.map(jnp.asarray, traits_of(library)))


class Painter:
    """Draws one world's views, under `jit`."""

    def __init__(
        self, meshes: MeshTable, size: tuple[int, int], look: Look, backend: Backend
    ) -> None:
        self._meshes, self._size, self._look = meshes, draw.check_size(size), look
        self._backend = jittable_backend(backend)

    def first(self, world: World, cameras: Cameras) -> jax.Array:
        return for_one(self._draw)(world, cameras)

    def next(self, views: jax.Array, before: World, after: World, cameras: Cameras) -> jax.Array:
        if draw.can_repaint(self._backend, self._look):
            return for_one(self._repaint)(views, before, after, cameras)
        return self.first(after, cameras)

    def _draw(self, worlds: World, cameras: Cameras) -> jax.Array:
        how: dict[str, Any] = {"size": self._size, "look": self._look, "backend": self._backend}
        return draw.render(worlds, cameras, self._meshes, **how)

    def _repaint(
        self, views: jax.Array, before: World, after: World, cameras: Cameras
    ) -> jax.Array:
        meshes, look = self._meshes, self._look
        old, new = (
            scenes_of(each, cameras, meshes, self._size[0], look) for each in (before, after)
        )
        rectangles = native_call.changed_rectangles(old, new, meshes, *self._size)
        return native_call.repaint(views, new, meshes.styled(look), rectangles, native_call.WIDEST)
