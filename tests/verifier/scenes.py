"""Seeded scenes of a few close objects, which may be tilted and resized."""

import itertools
import sys

import numpy as np

from tests.helpers import STRICT, map_of, thing
from tests.verifier.fcl_judge import Body, bodies_of
from vwjax.data import builtin_library, maps
from vwjax.data.catalog import Catalog
from vwjax.data.opening import library_named
from vwjax.verifier.criteria import criteria_from_rows
from vwjax.verifier.pairs import verify_pairs


def placed(name, x, y, z=0.0, yaw=0, size=None, tilt=(0, 0), library=None):
    library = library or builtin_library()
    asset = library.assets[library.index_of_name[name]]
    rotate = [float(each) for each in (*tilt, yaw)]
    size = [float(each) for each in (asset.size if size is None else size)]
    return thing(name, float(x), float(y), float(z), size, typeId=asset.id, rotate=rotate)


def world_of(elements, library=None):
    return maps.read_world(map_of(elements), Catalog(library or builtin_library(), {}, True), 1.0)


def verdicts_of(worlds):
    empty = [world.replace(active=world.active & False) for world in worlds]
    return verify_pairs(empty, worlds, [criteria_from_rows([])] * len(worlds), STRICT).verdicts


def solid_names(library):
    return [asset.name for asset in library.assets if not asset.exempt]


def random_object(library, draw, x, y, z=0.0, tilts=False, resizes=False):
    name = str(draw.choice(solid_names(library)))
    size = library.assets[library.index_of_name[name]].size
    size = size * 2 ** (resizes * draw.uniform(-1, 1, 3))
    tilt = tilts * draw.choice([0, 1, 1], 2) * draw.uniform(-90, 90, 2)
    return placed(name, x, y, z, draw.uniform(0, 360), size, tilt, library)


def huddle(library, seed, **options):
    """Three objects that stand so close that their boxes mostly overlap."""
    draw = np.random.default_rng(seed)
    heights = draw.choice([0, 0, 1], 3) * draw.uniform(0, 2, 3)
    objects = [random_object(library, draw, 20, 20, z, **options) for z in heights]
    reach = 0.6 * max(max(each["Extend"][:2]) for each in objects)
    for each in objects:
        each["pos"][:2] = (20 + draw.uniform(-reach, reach, 2)).tolist()
    return world_of(objects, library)


def collision_answers(library, worlds):
    """Returns our answers for the objects that FCL finds stuck in another by 20 cm, and for those
    that it finds 5 cm clear of all. Grazes between the two are left out."""
    stuck, clear = [], []
    for world, verdict in zip(worlds, verdicts_of(worlds), strict=True):
        bodies = bodies_of(library, world)
        is_stuck, is_near = np.zeros((2, len(bodies)), bool)
        for (i, a), (j, b) in itertools.combinations(enumerate(bodies), 2):
            is_stuck[[i, j]] |= a.is_stuck_in(b, 0.2)
            is_near[[i, j]] |= a.overlaps(b) or a.distance(b) < 0.05
        stuck += verdict.colliding[: len(bodies)][is_stuck].tolist()
        clear += verdict.colliding[: len(bodies)][~is_near].tolist()
    return np.array(stuck), np.array(clear)


def dropped(library, element, others):
    """Returns the element at the height where FCL finds that it first touches one of the others."""

    def body(each):
        return Body(
            library,
            library.index_of_name[each["name"]],
            each["pos"],
            each["rotate"],
            each["Extend"],
        )

    x, y, z = element["pos"]
    return element | {"pos": [x, y, z - float(body(element).fall(list(map(body, others)))) + 0.005]}


def crossing(seed, lean=0):
    """Two fences or walls, 2 to 12 cm thick, that cross near their middles."""
    draw = np.random.default_rng(seed)
    first, walls = draw.uniform(0, 360), []
    for yaw in (first, first + draw.uniform(30, 150)):
        name, size = (
            draw.choice(["fence", "crate"]).item(),
            draw.uniform((2, 0.02, 1), (6, 0.12, 2)),
        )
        tilt = (draw.uniform(-lean, lean), 0)
        walls.append(placed(name, *draw.uniform(19.7, 20.3, 2), 0, yaw, size, tilt))
    return world_of(walls)


def main(data):
    """Prints the manual's table of agreement with FCL, on seeds that no test or tuning uses."""
    library, seeds = library_named(data), range(10_000, 10_300)
    kinds = {
        "upright": (library, [huddle(library, n) for n in seeds]),
        "tilted and resized": (
            library,
            [huddle(library, n, tilts=True, resizes=True) for n in seeds],
        ),
        "thin crossings": (builtin_library(), [crossing(n) for n in seeds]),
    }
    for name, scenes in kinds.items():
        stuck, clear = collision_answers(*scenes)
        alarms = f"false alarms {int(clear.sum())} of {len(clear)}"
        print(f"{name}: found {stuck.sum()} of {len(stuck)}, {alarms}")


if __name__ == "__main__":
    main(sys.argv[1])
