"""Measures the filter of `vwjax assets generate` on a library of real meshes:

    python -m tests.synthesis.measure_likeness LIBRARY

No image model runs here, so a mesh's picture is a render unlike the filter's own: from a random
side and height, through another lens, recoloured, tilted and saved as a JPEG. Kinds are split in
two. One half chooses the threshold, and the other is reported.
"""

import io
import random
import sys

import numpy as np
from PIL import Image, ImageEnhance

from vwjax.data import maps, read_library
from vwjax.data.catalog import Catalog
from vwjax.data.library import Library
from vwjax.render import Cameras, Look, render
from vwjax.synthesis.assets.likeness import LEAST_LIKENESS, Likeness


def picture_of(asset, draw):
    library, size = Library([asset]), np.multiply(asset.size, 10 / max(asset.size))
    element = {"name": asset.name, "pos": [0, 0, 0], "Extend": size.tolist()}
    element["rotate"] = draw.uniform(-50, 50)
    world = maps.read_world({"": {"": [element]}}, Catalog(library, {}, True), 1.0)
    height, target = np.radians(draw.uniform(12, 40)), np.array([[0, 0, size[2] / 2]])
    eye = target + 45 * np.array([0, np.cos(height), np.sin(height)])
    cameras = Cameras(eye=eye, target=target, lens=np.float64(85))
    look = Look(ground=False, antialias=True, levels_of_detail=False)
    (view,) = np.array(render(world, cameras, library.meshes, size=(384, 384), look=look))
    view[(view == view[0, 0]).all(-1)] = 255
    image = Image.fromarray(view).rotate(draw.uniform(-4, 4), Image.BICUBIC, fillcolor="white")
    for enhance in (ImageEnhance.Color, ImageEnhance.Contrast):
        image = enhance(image).enhance(draw.uniform(0.75, 1.25))
    image.save(jpeg := io.BytesIO(), "jpeg", quality=70)
    return np.asarray(Image.open(jpeg))


def main(folder):
    library, likeness, draw = read_library(folder), Likeness(), random.Random(0)
    # A pack repeats a model in several colours, of which one is enough.
    shapes = {
        (card.entity, a.size): a for a, card in zip(library.assets, library.cards, strict=True)
    }
    assets, kinds = list(shapes.values()), np.array([entity for entity, _ in shapes])
    views = np.stack(list(map(likeness.of_views, assets)))
    pictures = np.concatenate([likeness.encode([picture_of(each, draw)]) for each in assets])
    scores = np.einsum("avd,pd->apv", views, pictures).max(-1)
    halves = np.isin(kinds, draw.sample(sorted(set(kinds)), len(set(kinds)) // 2))

    def rates(half, threshold):
        own, is_swapped = scores[np.ix_(half, half)], kinds[half, None] != kinds[half]
        return (own.diagonal() >= threshold).mean(), (own[is_swapped] < threshold).mean()

    best = max(np.arange(0.3, 0.95, 0.01), key=lambda each: min(rates(halves, each)))
    print(f"The first half, of {halves.sum()} meshes, chooses {best:.2f}.")
    for threshold in (best, LEAST_LIKENESS):
        kept, refused = rates(~halves, threshold)
        print(
            f"At {threshold:.2f}, of the other {(~halves).sum()} meshes, {kept:.1%} of right pairs "
            f"are kept and {refused:.1%} of swapped pairs are refused."
        )


if __name__ == "__main__":
    main(sys.argv[1])
