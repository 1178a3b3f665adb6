"""The verifier on crowded constructions, where shapes decide most of its work, beside FCL."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from scipy.spatial.transform import Rotation

from vwjax.data.library import Library
from vwjax.profiling.benchmarks.timing import BenchmarkLine, comparison, time_calls
from vwjax.profiling.benchmarks.workloads import random_constructions
from vwjax.render.meshes import weld
from vwjax.utils.extras import require
from vwjax.verifier.rules import StrictRules
from vwjax.verifier.shape_tables import shapes_for
from vwjax.verifier.verify import resolve_backend, verify_on_device

# FCL counts the lightest touch and misses a hidden object, so the two never agree on all.
_LEAST_AGREEMENT = 0.9


def run(library: Library, worlds: int, objects: int) -> Iterator[BenchmarkLine]:
    """Yields a case with the default back end, and another with `xla`. We run all four checks, and
    FCL only finds the objects that collide."""
    batch = random_constructions(library, worlds, objects)
    inputs = jax.device_put((*batch, shapes_for(batch[1])))
    backends = {
        f"verify-shapes-{objects}": resolve_backend("auto"),
        f"verify-xla-shapes-{objects}": "xla",
    }
    calls = [
        functools.partial(verify_on_device, *inputs, StrictRules(), backend)
        for backend in backends.values()
    ]
    find_with_fcl = _fcl_check(library, batch[1])
    *timings, baseline = time_calls(*calls, find_with_fcl)
    theirs = find_with_fcl()
    for (case, backend), call, ours in zip(backends.items(), calls, timings, strict=True):
        colliding = np.asarray(call().colliding)
        if (agreement := (colliding == theirs)[batch[1].active].mean()) < _LEAST_AGREEMENT:
            raise AssertionError(f"{case}: FCL agrees on only {agreement:.1%} of the objects")
        yield comparison(case, ours, baseline, f"ms per {worlds} worlds", "python-fcl") | {
            "backend": backend,
            "rules": "strict",
            "worlds_per_s": round(worlds / ours.ms * 1e3),
            "colliding": round(float(colliding[batch[1].active].mean()), 3),
            "agreement": round(float(agreement), 3),
        }


def _fcl_check(library: Library, worlds: Any) -> Callable[[], np.ndarray]:
    """Returns a call that gives a mask [B, N] of the objects that touch another. FCL's meshes and
    objects are made beforehand, so it times only the broad phase and the pairs that pass it."""
    fcl = require("fcl", "bench")

    @functools.cache
    def model(number: int) -> Any:
        asset: Any = library.assets[number]
        points, faces = weld(asset.read_mesh().levels[0].triangles)
        made = fcl.BVHModel()
        made.beginModel(len(points), len(faces))
        made.addSubModel(points * np.array(asset.size), faces)
        made.endModel()
        return made

    def objects_of(world: int) -> list[Any]:
        active = worlds.active[world]
        turns = Rotation.from_euler("xyz", worlds.rotation[world, active], degrees=True).as_matrix()
        poses = map(fcl.Transform, turns, worlds.position[world, active])
        return list(
            map(fcl.CollisionObject, map(model, worlds.asset[world, active].tolist()), poses)
        )

    scenes, request = list(map(objects_of, range(len(worlds.active)))), fcl.CollisionRequest()
    # The callback is given new wrappers, so an object is known by where it stands.
    slots = [{each.getTranslation().tobytes(): n for n, each in enumerate(s)} for s in scenes]

    def check() -> np.ndarray:
        colliding = np.zeros_like(worlds.active)

        def test(first: Any, second: Any, world: int) -> bool:
            if fcl.collide(first, second, request, fcl.CollisionResult()):
                for each in (first, second):
                    colliding[world, slots[world][each.getTranslation().tobytes()]] = True
            return False

        for world, scene in enumerate(scenes):
            manager = fcl.DynamicAABBTreeCollisionManager()
            manager.registerObjects(scene)
            manager.setup()
            manager.collide(world, test)
        return colliding

    return check
