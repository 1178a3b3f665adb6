"""Judges worlds from their triangles with FCL. It shares no code or data with the shape kernels.

`python -m tests.verifier.fcl_judge EVALUATION ...` compares the two on the results of evaluations.
"""

import itertools
import sys
from pathlib import Path

import fcl
import numpy as np
import trimesh

WAYS = np.array([way for way in itertools.product((-1, 0, 1), repeat=3) if any(way)])
WAYS = WAYS / np.linalg.norm(WAYS, axis=1, keepdims=True)


class Body:
    def __init__(self, library, asset, position, rotation, size):
        turn = trimesh.transformations.euler_matrix(*np.radians(rotation))[:3, :3]
        unit = library.assets[asset].read_mesh().levels[0].triangles
        self.triangles = (unit * np.array(size, float)) @ turn.T + np.array(position, float)
        points = self.triangles.reshape(-1, 3)
        self.low, self.high = points.min(0), points.max(0)
        model = fcl.BVHModel()
        model.beginModel(len(points), len(unit))
        model.addSubModel(points, np.arange(len(points)).reshape(-1, 3))
        model.endModel()
        self.object = fcl.CollisionObject(model)

    def holds(self, point):
        """Whether the point's winding number says that it is inside."""
        a, b, c = np.moveaxis(self.triangles - point, 1, 0)
        la, lb, lc = (np.linalg.norm(each, axis=-1) for each in (a, b, c))
        across = la * lb * lc + (a * b).sum(-1) * lc + (b * c).sum(-1) * la + (c * a).sum(-1) * lb
        return abs(np.arctan2((a * np.cross(b, c)).sum(-1), across).sum()) > np.pi

    def touches(self, other, shift=(0, 0, 0)):
        self.object.setTranslation(np.array(shift, float))
        found = fcl.collide(
            self.object, other.object, fcl.CollisionRequest(), fcl.CollisionResult()
        )
        self.object.setTranslation(np.zeros(3))
        return bool(found)

    def overlaps(self, other, shift=(0, 0, 0)):
        """Whether their surfaces cross, or one lies inside the other."""
        if (self.low + shift > other.high).any() or (self.high + shift < other.low).any():
            return False
        inside = other.holds(self.triangles.mean(1)[0] + shift)
        return (
            self.touches(other, shift) or inside or self.holds(other.triangles.mean(1)[0] - shift)
        )

    def is_stuck_in(self, other, depth):
        """Whether they still overlap after a shift of `depth` in each of 26 directions."""
        return self.overlaps(other) and all(self.overlaps(other, depth * way) for way in WAYS)

    def distance(self, other):
        return fcl.distance(self.object, other.object, fcl.DistanceRequest(), fcl.DistanceResult())

    def fall(self, others):
        """How far it would fall before it touched one of the others or the ground."""
        falls = np.append(np.arange(0, self.low[2], 0.005), self.low[2])
        return next(
            (f for f in falls if any(self.touches(o, (0, 0, -f)) for o in others)), falls[-1]
        )


def bodies_of(library, world):
    fields = (world.asset, world.position, world.rotation, world.size)
    return [Body(library, *(each[n] for each in fields)) for n in np.flatnonzero(world.active)]


def new_objects_are_clear(library, state, depth):
    """Whether no object that was added in a jitted environment's state is stuck in another."""
    world = state.world
    is_new = world.active & (world.instance_id >= state.problem.world.next_id)
    reach = np.linalg.norm(world.size, axis=-1) / 2
    is_near = (
        np.linalg.norm(world.position[:, None] - world.position, axis=-1) < reach[:, None] + reach
    )
    for slot in np.flatnonzero(is_new):
        is_own = np.arange(world.capacity) == slot
        (body,) = bodies_of(library, world.replace(active=is_own))
        others = bodies_of(library, world.replace(active=world.active & is_near[slot] & ~is_own))
        if any(body.is_stuck_in(other, depth) for other in others):
            return False
    return True


def main(evaluations):
    from vwjax.evaluation.result_folders import read_results
    from vwjax.scoring.score_files import score_results
    from vwjax.verifier import StrictRules

    print("Free of collisions: evaluation, results, ours, FCL at 10 cm, FCL at any contact, alike")
    for folder in evaluations:
        results = list(read_results(Path(folder, "episodes")))
        ours = [record["collision_pass"] for record in score_results(results, StrictRules())]
        deep, touching = [], []
        for result in results:
            pairs = list(itertools.combinations(bodies_of(result.case.library, result.final), 2))
            deep.append(not any(a.is_stuck_in(b, 0.1) for a, b in pairs))
            touching.append(not any(a.overlaps(b) for a, b in pairs))
        shares = map(np.mean, (ours, deep, touching, np.equal(ours, deep)))
        print(folder, len(results), *(f"{share:.1%}" for share in shares))


if __name__ == "__main__":
    main(sys.argv[1:])
