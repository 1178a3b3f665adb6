"""A task of small constructions, with a weak teacher that leaves most of the work to GRPO.

    vwjax train examples/small_places.toml --out runs/places

The teacher puts one thing somewhere in each cell of a grid. One in three suits the theme, and the
others are any asset at all.
"""

import itertools
import random

import jax

from vwjax.data import Step, make_place

SIDE, CELLS = 18, (3, 7, 11, 15)
SUITED = {
    "camp": ("tent", "campfire", "pine", "stump"),
    "forest": ("pine", "oak", "birch", "mushroom"),
    "village": ("cottage", "well", "oak", "bush"),
    "park": ("oak", "birch", "bench", "lamp"),
}


def place(key, library):
    draw = random.Random(bytes(jax.device_get(jax.random.key_data(key))))
    theme, solution = draw.choice(list(SUITED)), []
    anything = [asset.name for asset in library.assets if not asset.exempt]
    for y, x in itertools.product(CELLS, CELLS):
        name = draw.choice(SUITED[theme] if draw.random() < 1 / 3 else anything)
        spot = (x + draw.randint(-1, 1), y + draw.randint(-1, 1))
        solution.append(Step("add", name, None, spot, thought="" if solution else theme))
    return make_place(theme, SIDE, solution=solution, library=library)
