"""A task on a pack of your own meshes: add an object to a crowded plot without a collision.

    vwjax assets import MODELS --out runs/meshes --scale 5
    vwjax train examples/crowded_meshes.toml --assets runs/meshes --out runs/crowded

Its solutions teach only the tools. They add the object at the named spot, and sometimes move it on,
whatever is there. So all that the model learns about collisions comes from GRPO's fault penalty.
"""

import math
import random

import jax

from vwjax.data import Added, Step, make_case

SIDE, STEP, MOST_MOVES = 32, 4, 3
WAYS = {"right": (1, 0), "left": (-1, 0), "forward": (0, 1), "back": (0, -1)}


def crowded(key, library, objects):
    """Returns a case whose objects stand as close as the circles around their footprints allow."""
    draw = random.Random(bytes(jax.device_get(jax.random.key_data(key))))
    solid = [each for each in library.assets if not each.exempt and each.size[2] > 0.6]
    placed = []
    for _ in range(100 * objects):
        asset, x, y = draw.choice(solid), draw.randint(6, SIDE - 6), draw.randint(6, SIDE - 6)
        is_clear = all(math.dist((x, y), at) > radius(asset) + radius(a) for a, *at in placed)
        if is_clear and len(placed) < objects and 2 < radius(asset) < 8:
            placed.append((asset, x, y))
    first = 10 + objects - len(placed)  # so that the added object always gets the same id
    world = {
        n: (a.name, x, y, draw.randrange(0, 360, 45)) for n, (a, x, y) in enumerate(placed, first)
    }

    name = draw.choice([each for each in solid if radius(each) < 3]).name
    x, y, within = draw.randint(12, SIDE - 12), draw.randint(12, SIDE - 12), STEP * MOST_MOVES
    way, (dx, dy) = draw.choice(list(WAYS.items()))
    solution = [Step("add", name, None, (x, y), f"x {x}, y {y}")]
    while len(solution) <= MOST_MOVES and draw.random() < 0.5:
        offset = (STEP * dx, STEP * dy)
        solution.append(Step("translate", name, max(world) + 1, offset, way, waits=True))
    return make_case(
        f"Add a {name} within {within} m of x {x}, y {y}, clear of everything else.",
        world,
        [Added(expected_element_name=name, expected_pos=[x, y, 0], acceptance_radius=within)],
        solution=solution,
        side=SIDE,
        library=library,
    )


def radius(asset):
    return math.hypot(*asset.size[:2]) / 2
