"""A task of small constructions, in which all that the model learns of places comes from GRPO.

    vwjax train examples/small_places.toml --out runs/places

Its solutions teach only the tool. They put anything anywhere, whatever the theme.
"""

import random

import jax

from vwjax.data import Step, make_place

THEMES, SIDE = ("camp", "forest", "village", "park"), 18


def place(key, library, objects):
    draw = random.Random(bytes(jax.device_get(jax.random.key_data(key))))
    names = [asset.name for asset in library.assets if not asset.exempt]
    spots = range(2, SIDE - 1, 2)
    solution = [
        Step("add", draw.choice(names), None, (draw.choice(spots), draw.choice(spots)), thought="")
        for _ in range(objects)
    ]
    return make_place(draw.choice(THEMES), SIDE, solution=solution, library=library)
